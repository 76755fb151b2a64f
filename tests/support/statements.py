"""Watches the statements that a database is given."""

from contextlib import contextmanager
from unittest.mock import patch

from controller.store import runners


@contextmanager
def statements_run(database):
    """A list with an entry for each statement: the SQL and the values of each of its runs."""
    seen, calls_for = [], runners.calls_for

    def noting(dialect, statement, runs):
        shape, calls = calls_for(dialect, statement, runs)
        if dialect is database.engine.dialect:
            seen.append(calls)
        return shape, calls

    with patch.object(runners, "calls_for", noting):
        yield seen
