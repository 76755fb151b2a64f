# deskfleet run examples/tasks.yaml
# These tasks need no network: each brings its own files, and a command checks the work.
max_cost_usd: 2

defaults:
  allow_hosts: []
  max_steps: 15

tasks:
  - id: welcome
    instruction: In the open editor, replace NAME with "Zoë" and save the file.
    files:
      - path: letter.txt
        text: "Dear NAME, your order has shipped.\n"
    launch: mousepad letter.txt
    check: grep -q "Dear Zoë," letter.txt
    collect: letter.txt

  - id: count
    instruction: How many of the suppliers in suppliers.csv are in the United States?
    files: [suppliers.csv]
    output_schema:
      type: object
      properties:
        count: {type: integer}
      required: [count]
