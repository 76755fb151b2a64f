"""Run many Claude computer-use tasks at once."""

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
_HOMES = dict.fromkeys(["Reason", "Result", "Status"], "schema.result") | {"Task": "schema.task"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'client')}"), name)
