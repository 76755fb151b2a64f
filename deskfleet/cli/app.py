"""The table of commands, and how their failures reach the user."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from deskfleet.cli.commands import (
    backup_restore,
    cancel_retry,
    demo_standin,
    doctor,
    export_download,
    list_show_report_status,
    restored,
    run_submit,
    tokens_projects_webhooks,
)
from deskfleet.cli.output.terminal import SetupError, say, show

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Run tasks": [run_submit.run, run_submit.submit, run_submit.serve],
    "Try it": [demo_standin.demo, demo_standin.standin, doctor.doctor],
    "See results": [
        list_show_report_status.list_,
        list_show_report_status.show,
        list_show_report_status.report,
        list_show_report_status.status,
        export_download.export,
        export_download.download,
    ],
    "Steer": [
        cancel_retry.cancel,
        cancel_retry.retry,
        cancel_retry.pause,
        cancel_retry.resume,
        cancel_retry.budget,
    ],
    "Decide": [cancel_retry.approvals, cancel_retry.approve, cancel_retry.deny],
    "Back up": [backup_restore.backup, backup_restore.restore],
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(_command)
app.add_typer(restored.restored, name="restored", rich_help_panel="Back up")
app.add_typer(tokens_projects_webhooks.tokens, name="tokens", rich_help_panel="Share a fleet")
app.add_typer(tokens_projects_webhooks.projects, name="projects", rich_help_panel="Share a fleet")
app.add_typer(tokens_projects_webhooks.webhooks, name="webhooks", rich_help_panel="Share a fleet")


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
