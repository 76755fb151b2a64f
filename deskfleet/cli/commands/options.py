"""Arguments and options that several commands share, and how their values are parsed."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Context, Option

from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError

E = TypeVar("E", bound=StrEnum)


def flag(name: str, description: str) -> Any:
    """An on/off option, without the `--no-` form and the type that Typer would show."""
    return Option(name, metavar="", help=description)


BatchName = Annotated[str, Argument(metavar="BATCH", help="The batch's name.")]
TaskId = Annotated[str, Argument(metavar="ID", help="The task's id.")]
TaskIds = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Only these tasks.")]
Labels = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Only with this label; repeatable.")
]
AsJson = Annotated[bool, flag("--json", "Print one JSON object a line, and nothing else.")]

DataDir = Annotated[
    Path | None,
    Option(
        envvar="DESKFLEET_DATA_DIR",
        metavar="DIR",
        help="Where records and screenshots go: by default ./.deskfleet if it exists, or else "
        "~/.local/share/deskfleet.",
    ),
]
Concurrency = Annotated[
    int,
    Option(envvar="DESKFLEET_CONCURRENCY", min=1, metavar="N", help="How many tasks run at once."),
]
Broker = Annotated[
    str | None,
    Option(envvar="DESKFLEET_BROKER", metavar="URL", help="RabbitMQ, to queue the tasks."),
]
Database = Annotated[
    str | None,
    Option(envvar="DESKFLEET_DATABASE", metavar="URL", help="PostgreSQL, instead of SQLite."),
]


def parse_choice(kind: type[E], text: str) -> E:
    """Typer could do this, but every enum would then be imported before any command starts."""
    try:
        return kind(text.lower())
    except ValueError:
        raise CommandError(
            f"{text!r} is not a {kind.__name__.lower()}; use one of: {', '.join(kind)}."
        ) from None


def parse_pairs(pairs: list[str] | None, malformed: str, repeated: str) -> dict[str, str]:
    """Each is NAME=VALUE. The other two are the errors' texts, with `{}` for the repeated name."""
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise CommandError(malformed)
        if found.setdefault(name, value) != value:
            raise CommandError(repeated.format(name))
    return found


def parse_labels(pairs: list[str] | None) -> dict[str, str]:
    repeated = "--label gives {} two values, so no task could match."
    return parse_pairs(pairs, "Write a label as KEY=VALUE.", repeated)


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let commands share a set of options, which Typer has no way to do.

    A parameter whose type is a dataclass is an option group. Typer sees one option for each of its
    fields, after the command's own, and the command receives an instance.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    parameters = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @wraps(command)
    def expanded(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def list_by_default(
    group: str, listing: Callable[[FleetLocation, bool], None]
) -> Callable[..., None]:
    """The callback of a group of commands that lists when it is given none of them."""

    def callback(context: Context, fleet: FleetLocation, as_json: AsJson = False) -> None:
        if context.invoked_subcommand is None:
            listing(fleet, as_json)
        elif as_json or fleet != FleetLocation():
            raise CommandError(f"Put the options after `{group} {context.invoked_subcommand}`.")

    return callback
