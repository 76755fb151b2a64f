"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from deskfleet.cli.output.terminal import SetupError

E = TypeVar("E", bound=StrEnum)

DEFAULT_DATA_DIR = Path(".deskfleet")

BatchName = Annotated[str, Argument(metavar="BATCH", help="The batch's name.")]
TaskId = Annotated[str, Argument(metavar="ID", help="The task's id.")]
AsJson = Annotated[
    bool, Option("--json", metavar="", help="Print one JSON object a line, and nothing else.")
]

DataDir = Annotated[
    Path,
    Option(envvar="DESKFLEET_DATA_DIR", metavar="DIR", help="Where records and screenshots go."),
]
Concurrency = Annotated[
    int,
    Option(envvar="DESKFLEET_CONCURRENCY", min=1, metavar="N", help="How many tasks run at once."),
]
Broker = Annotated[
    str | None,
    Option(envvar="DESKFLEET_BROKER", metavar="URL", help="RabbitMQ, to hand out the tasks."),
]
Database = Annotated[
    str | None,
    Option(envvar="DESKFLEET_DATABASE", metavar="URL", help="PostgreSQL, in place of SQLite."),
]

_WHERE = "In place of the fleet at DESKFLEET_URL"
FromDir = Annotated[
    Path | None,
    Option("--data-dir", metavar="DIR", help="A run's data folder.", rich_help_panel=_WHERE),
]
FromDatabase = Annotated[
    str | None,
    Option("--database", metavar="URL", help="That run's database.", rich_help_panel=_WHERE),
]


def choice(kind: type[E], text: str) -> E:
    """Typer can do this, but only by importing every such type before any command starts."""
    try:
        return kind(text.lower())
    except ValueError:
        raise SetupError(
            f"{text!r} is not a {kind.__name__.lower()}; use one of: {', '.join(kind)}."
        ) from None
