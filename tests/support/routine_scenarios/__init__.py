"""What routines promise, tried with real desktops on three applications that we did not write.

Each application has a module with its owner's configuration, a seeded sheet, a job, and a policy
that does a row in a model's number of replies. Every sheet has look-alike records, a date in
another format than the application takes, a choice, and a column that is sometimes empty.

| Module | A record is found by | Toolset | Sign-in |
|---|---|---|---|
| `django_orders` | Autocomplete | Browser | `account` |
| `roundup_tickets` | A search, and a link in its row | Computer | In every row |
| `tryton_customers` | Completion, in a single-page application | Browser | `account` |

`workplace` has what they share, and `measures` runs them. Tests do so small, and
`benchmarks.routines` at full size. To work in one yourself, or let a model play its rows:

    python -m tests.support.routine_scenarios serve django FOLDER
"""
