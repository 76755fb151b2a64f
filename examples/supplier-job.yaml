# deskfleet run examples/suppliers.csv --defaults examples/supplier-job.yaml --dry-run
# Each supplier is added once, whatever file it comes in. Put your own application's address in
# place of erp.example.com.
job: suppliers
key: "{id}"
instruction: |
  Add the supplier "{name}", with postcode {postcode}, country {country}
  and a credit limit of {credit limit}. Save it once.
start_url: https://erp.example.com/suppliers/new?ref={id}
allow_hosts: [erp.example.com]
# Does the list have a row for this key? If the page cannot be read, it says neither.
already_done: deskfleet-page "https://erp.example.com/suppliers?ref={id}" --has-row {id}
# Is it there once, and whole?
check: deskfleet-page "https://erp.example.com/suppliers?ref={id}" --row {id} {name} {postcode}
outcomes:
  bad_postcode: The form says that the postcode does not exist in that country.
  limit_too_high: The form says that the credit limit needs a manager's approval.
