# deskfleet run examples/suppliers.csv --defaults examples/supplier-form.yaml --dry-run
# One task for each row. Put your own application's address in place of erp.example.com.
instruction: |
  Add the supplier "{name}", with postcode {postcode}, country {country}
  and a credit limit of {credit limit}. Save it once.
start_url: https://erp.example.com/suppliers/new?ref={id}
allow_hosts: [erp.example.com]
check: deskfleet-page "https://erp.example.com/suppliers?ref={id}" --row {id} {name} {postcode}
labels:
  country: "{country}"
