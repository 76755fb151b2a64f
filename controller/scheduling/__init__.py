"""Whether a queued task may start, and which starts next.

`admission` has the one function that says whether a task may start: no hold stops it, its job's
hours are open, its batch, its job and its account have room, and it would neither only wait for the
rate limits nor run out of money half-way. `fair_order` puts queued tasks to it for the dispatcher
and the pool, project by project. A claim asks it again.

A row that is expected to replay needs nothing of the model, and only room in its routine's trial.

Nothing here stops a running task. The queue is read by lanes, and what is running from the sums of
`store.queries.counts`, so the cost does not grow with the tasks. There are three exceptions: a
daily budget reads each batch that has a task running, an account with `share: false` its running
tasks, and the scheduler and a claim for a remote machine the machines in use.
"""
