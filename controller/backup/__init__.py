"""Backs a store up, restores it, and holds the restored fleet until a person has reviewed it.

A backup is a folder (`contents`): the database as one SQLite file, whichever kind it came from, the
files that it refers to, and a manifest. So it needs no `pg_dump`, and restores into either kind.
`save` and `restore` run in a process of their own. `review` runs in the controller afterwards: a
task may have been done since the backup, so none starts until the operator releases the fleet.
"""
