"""Every query of the controller, by subject: `queries.leases.require(tx, attempt)`.

Each is a named function that takes a `Transaction`, and gives typed records or plain values. Those
that join or select only some columns define their record beside them. Queries decide nothing: the
layers above read, decide in Python, and call a query to write. `find` and `require` raise the error
that the caller of the API should get.

Statements on the path of a claim, a permit, a report, a renewal or a scrape are built once, at
import, since building one costs more than running it.
"""

from controller.store.queries import (
    access,
    accounts,
    approvals,
    attempts,
    backlog,
    batches,
    bulk,
    counts,
    deletions,
    file_users,
    files,
    fleet_state,
    histories,
    holds,
    job_listings,
    jobs,
    lanes,
    leases,
    machines,
    needs,
    permits,
    pods,
    restores,
    routine_listings,
    routines,
    row_costs,
    row_keys,
    selections,
    statistics,
    tasks,
    used_keys,
    wait_causes,
    webhooks,
)
