"""Backs a store up, restores it, and holds the restored fleet until a person has decided.

A backup is a folder: the database as one SQLite file, whichever kind it came from, the files that
it names, and a manifest. So it needs no `pg_dump`, and restores into either kind of database.
"""
