"""The controller: keeps the record, hands out work, and holds the fleet to its limits.

All state is in the store, so any number of controllers can serve one fleet, and any of them can die
at any moment. Each write is one function that reads, decides in Python and writes, under the
fleet's one write lock. The controller never calls the model: pods do, with a permit for each call.

The layers, from the top. Each imports only those below it, which `lint-imports` enforces.

    main            starts the process. Beside it, `file_store_check` serves `deskfleet doctor`
    api             HTTP: authentication, and the routes for people and for pods
    service         one running controller, with its background jobs
    backup          backup, restore, and the review that follows a restore
    access          projects, tokens and roles
    dispatch        offers startable tasks to idle pods
    pool            starts and stops pods
    metrics_export  renders /metrics
    lifecycle       a task from its submission to its result
    webhooks        tells other systems of results and approvals
    views           reads the store into the API's types
    scheduling      whether a task may start
    permits         whether a call to the model may start, and what it cost
    accounts        logins, kept sessions, and who signs in
    holds           why tasks do not start: pauses, outages, failures and budgets
    routines        what a job has learned, and which of its rows replay
    jobs            what a submitted row is, and which earlier row it is the same as
    budgets         dollars
    rate_limits     requests and tokens a minute
    config          settings, models, secrets and MCP servers
    metrics         what is counted, and the counting
    store           tables, queries, transactions and files
    errors

`console/` is the web console: static files that use only the public API.

To learn the controller, read `store/schema.py`, then `lifecycle`, then `service.py`.
"""
