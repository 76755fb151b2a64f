"""The record: a database (SQLite or PostgreSQL) and a file store (a folder or S3).

All SQL is in this package. Read `schema` (the tables, as typed `records`), then `database` (the
write lock) and `transaction`, then `queries`.

    scopes            the fleet, or a project, model, host or batch, as a key
    clock             the fleet's clock, which never steps and stops in an outage
    group_commit      many pods' requests in one transaction. They wait in a `commit_queue`
    runners           statements on the driver itself, after `compiling`. See also `postgres_runner`
    row_sets          many rows in one statement
    dry_run           chores that take the write lock only if they find something to write
    notifications     wakes this controller's waiters after a commit
    leader_election   jobs that one controller does for all
    file_store        screenshots and files, by content. `file_store_errors` explains its failures
    file_permissions  keeps stored data from the machine's other users
    migrate           upgrades a database, through `migrations/`
    database_copy     whole databases, for backups and for reading earlier formats
    sqlite_snapshot   a consistent copy of an SQLite file that is in use

Stored names and values are a promise to later releases: a change needs a migration.
"""
