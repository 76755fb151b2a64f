"""The guards that every action passes, whichever tool or driver it comes from.

`actions.Pipeline` takes each call through the same stages:

    read     the tool checks the input, and plans the call as operations
    approve  `approvals` holds an operation for a person; `secret_guard` checks where a secret goes
    lease    `acted` is stored, the lease holds, and no person has used the desktop meanwhile
    run      the operation's own code
    mask     secrets in the result become placeholders
    record   the step says what was planned, and what became of it

A guard that cannot tell says no.
"""
