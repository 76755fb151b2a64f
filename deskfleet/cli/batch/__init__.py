"""Takes a task file from the disk to its last result, for `run`, `submit` and `demo`.

`load_task_file` reads it, as `task_file_options` and `allowed_files` direct. A `submission` is what
is sent of it, which `dry_run` only compares. `confirmation` is about corrected rows that had acted.
`follow` polls for results, and between polls calls `approval_prompt`, `idle_rows`, `routine_news`
and `ctrl_c_and_early_stop`, which never block. `stopping_holds` says which holds end the wait.
`run_locally` does all that on a fleet started for the one batch. `sign_in_by_hand` follows the
batch of `accounts sign-in`.
"""
