"""Jobs: what a submitted row is, and which earlier row it is the same as.

    entries     makes a task, ready to store, of each row or task of a request
    forms       a job as the texts of the console's form, and back
    versions    finds a request's job, and stores an edited job as a new version
    batch_names finds the batch that a file continues
    keys        the digests by which rows are recognised, and the task that owns each
    matching    pairs a file's rows with the tasks that its batch already has
    corrections a row's newest values, and the cells that a person has corrected

Nothing here changes a task. `lifecycle.row_owners` does that.
"""
