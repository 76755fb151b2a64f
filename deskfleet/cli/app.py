"""The table of commands, and how their failures reach the user."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from deskfleet.cli import (
    access,
    backing_up,
    demo,
    doctor,
    exporting,
    looking,
    restored,
    starting,
    steering,
)
from deskfleet.cli.terminal import SetupError, say, show

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Run tasks": [starting.run, starting.submit, starting.serve],
    "Try it": [demo.demo, demo.standin, doctor.doctor],
    "See results": [
        looking.list_,
        looking.show,
        looking.report,
        looking.status,
        exporting.export,
        exporting.download,
    ],
    "Steer": [steering.cancel, steering.retry, steering.pause, steering.resume, steering.budget],
    "Decide": [steering.approvals, steering.approve, steering.deny],
    "Back up": [backing_up.backup, backing_up.restore],
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)
app.add_typer(restored.restored, name="restored", rich_help_panel="Back up")
app.add_typer(access.tokens, name="tokens", rich_help_panel="Share a fleet")
app.add_typer(access.projects, name="projects", rich_help_panel="Share a fleet")
app.add_typer(access.webhooks, name="webhooks", rich_help_panel="Share a fleet")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"deskfleet {version('deskfleet')}")
        raise Exit


@app.callback()
def _deskfleet(
    version: Annotated[
        bool,
        Option(
            "--version", metavar="", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """Run many Claude computer-use tasks at once."""


def run_app() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A result must not be lost to a character that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="deskfleet")
    except Exception as error:
        message = _for_the_user(error)
        if message is None:
            raise
        say(message, "red")
        sys.exit(2)


def _for_the_user(error: Exception) -> str | None:
    """What to print for a fault in the input or the set-up. None for a bug."""
    from pydantic import ValidationError

    from deskfleet.client import FleetError
    from deskfleet.taskfiles.validation import TaskFileError, describe

    if isinstance(error, SetupError | TaskFileError | FleetError):
        return str(error)
    if isinstance(error, ValidationError):
        return "\n".join(describe(error))
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None
