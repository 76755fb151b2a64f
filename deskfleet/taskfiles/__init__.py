"""Reads tasks from YAML, JSON, JSON Lines and sheets.

Start at `reader`, which picks the format and applies defaults. Below it:

- `yaml_json`: parsing that loses nothing, and advice when it fails. `yaml_text` writes YAML.
- `sheets/`: reads CSV and xlsx, chooses the header row, and gives the data rows.
- `job_template`: makes a task of a job and a row. `keys`: says which record a row is.
- `read_back`: divides a row into the key that a read-back is told, and the cells to compare.
- `placeholders/`: finds and fills `{column}`, so that a cell is always data and never code.
- `attachments`: embeds the local files that tasks name.
- `allowance`: bounds what all of these may make of a file, by its size.
- `validation`: checks every task, and words the errors.
- `visible_text`: compares and trims text as a person sees it.

A file is read completely or refused with a `TaskFileError` that says where and why. Everything here
is a function of bytes, a file name and options. The disk is read only through the `read_local` that
a caller passes, so a server can read an uploaded file safely.
"""

from deskfleet.taskfiles.reader import ReadOptions, TaskFile, read_defaults, read_tasks
from deskfleet.taskfiles.validation import TaskFileError, describe_errors

__all__ = [
    "ReadOptions",
    "TaskFile",
    "TaskFileError",
    "describe_errors",
    "read_defaults",
    "read_tasks",
]
