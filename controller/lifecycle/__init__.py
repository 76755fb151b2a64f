"""The life of a task in the store. Read it in this order:

    submission      a batch is accepted whole, and its tasks are queued
    placements      each of its rows is paired with what the batch has already
    row_verdicts    each is judged against the task that owns its key
    row_changes     so it runs, waits, or takes that task's result
    row_owners      which is stored, with the key's new owner
    comparison      its submitter is told which
    job_edits       a row that has not started takes its job's newest version
    job_saving      a version is stored with no rows
    claims          a pod takes a task, which starts an attempt with a lease
    lease_renewal   the pod keeps its lease, and gets its directives
    reports         the pod records steps, calls, and that it has acted
    approvals       it waits for a person, who decides
    live_view       a person watches its desktop
    takeover        a person takes its mouse and keyboard
    cancellation    its owner stops it
    bulk_changes    submits, cancels, retries and deletes in short writes, by one of the `plans`
    lease_expiry    its pod goes silent
    endings         the attempt ends, one way or another
    pod_reuse       its pod stays for another task, or is retired
    retry_policy    the task runs again, or gets its final result
    lookups         its `already_done` comes to be trusted
    retries         its owner runs it again
    row_needs       it is listed as needing a person
    settling        who finds it done, corrects it or sets it aside
    retention       its screenshots are deleted
    deletion        all of it is deleted, by one of the `delete_requests` or by `expiry`

`pod_heartbeats` follows pods that hold no task. `account_changes` is what people do to an account,
and `routine_changes` to a routine. `stored_files` is how all of these reach the file store.

A task has at most one lease, and an attempt without its lease can write nothing (fencing). `acted`
is committed before the first action, and a task that has acted runs again only if its owner allows
it (at-most-once), or after its `already_done` has been asked (exactly-once). Every request of a pod
is idempotent, since a pod repeats it until answered.
"""
