"""Run many Claude computer-use tasks at once.

This package is what a user runs or imports, and what the controller and the pod share. It imports
neither of them. From the top layer down:

- `cli/`: the `deskfleet` command.
- `demo/`: an application and tasks to try a fleet on. `standin/`: a stand-in for the model.
- `client/`: the Python client. `export/`: results as CSV, xlsx or JSON Lines.
- `routines/`: learns a routine from verified rows, and judges whether a page fits its step.
- `taskfiles/`: reads tasks from files and sheets.
- `schema/`: the types of tasks, results, models, the HTTP API and the pod protocol.
- Small modules that any package may use: `errors`, `limits`, `logs`, `encryption`, `filenames`,
  `bounded_text`, `private_files`, `startup`, `default_folder`, `saved_screens`, `shell_quoting`,
  `pod_variables` and `totp`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deskfleet.client import AsyncClient, Client, FleetError, verify_webhook
    from deskfleet.schema.result import Reason, Result, Status
    from deskfleet.schema.task import Task

__all__ = [
    "AsyncClient",
    "Client",
    "FleetError",
    "Reason",
    "Result",
    "Status",
    "Task",
    "verify_webhook",
]

# Loaded on first use: every pod and command imports this package, and few need the client.
_MODULES = dict.fromkeys(["Reason", "Result", "Status"], "schema.result") | {"Task": "schema.task"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'client')}"), name)
