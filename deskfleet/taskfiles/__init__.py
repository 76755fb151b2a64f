"""Reads tasks from YAML, JSON, JSON Lines and sheets.

Everything here is a function of bytes, a file name and options. The disk is read only through the
`read_local` that a caller passes, so a server can read an uploaded file safely.
"""

from deskfleet.taskfiles.reader import ReadOptions, TaskFile, read_defaults, read_tasks
from deskfleet.taskfiles.validation import TaskFileError

__all__ = ["ReadOptions", "TaskFile", "TaskFileError", "read_defaults", "read_tasks"]
