"""The table of commands, and the entry point that reports their errors."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from deskfleet.cli.commands.accounts import ACCOUNTS, list_accounts, sign_in
from deskfleet.cli.commands.approve_deny import approvals, approve, deny
from deskfleet.cli.commands.backup_restore import backup, restore
from deskfleet.cli.commands.cancel_retry import cancel, retry
from deskfleet.cli.commands.delete import delete
from deskfleet.cli.commands.demo_standin_doctor import demo, doctor, standin
from deskfleet.cli.commands.export_download import download, export
from deskfleet.cli.commands.inbox_settle import inbox, settle
from deskfleet.cli.commands.jobs import JOBS, list_jobs
from deskfleet.cli.commands.list_show_report_status import list_, report, show, status
from deskfleet.cli.commands.options import expand_option_groups, list_by_default
from deskfleet.cli.commands.pause_resume_budget import budget, pause, resume
from deskfleet.cli.commands.review_after_restore import RESTORED
from deskfleet.cli.commands.routines import ROUTINES, list_routines
from deskfleet.cli.commands.run_submit_serve import run, serve, submit
from deskfleet.cli.commands.tokens_projects_webhooks import PROJECTS, TOKENS, WEBHOOKS
from deskfleet.cli.errors import user_message
from deskfleet.cli.output import terminal

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _register(parent: Typer, panel: str | None, *commands: Callable[..., None]) -> None:
    """A command is named for its function's first word: `create_token` is `tokens create`."""
    for command in commands:
        name = command.__name__.partition("_")[0]
        parent.command(name, rich_help_panel=panel)(expand_option_groups(command))


_register(app, "Run tasks", run, submit, serve)
_register(app, "Try it", demo, standin, doctor)
_register(app, "See results", list_, show, report, status, export, download)
_register(app, "Control work", cancel, retry, pause, resume, budget, delete)
_register(app, "Needs a person", inbox, settle, approvals, approve, deny)
_register(app, "Back up", backup, restore)
_jobs = Typer(help="List, show, compare and save jobs, and look a key up.")
_jobs.callback(invoke_without_command=True)(
    expand_option_groups(list_by_default("jobs", list_jobs))
)
_register(_jobs, None, *JOBS)
app.add_typer(_jobs, name="jobs", rich_help_panel="See results")
_routines = Typer(help="List, read, approve and withdraw the routines that jobs have learned.")
_routines.callback(invoke_without_command=True)(
    expand_option_groups(list_by_default("routines", list_routines))
)
_register(_routines, None, *ROUTINES)
app.add_typer(_routines, name="routines", rich_help_panel="Control work")
_accounts = Typer(help="List and define accounts, sign in by hand, and give a code.")
_accounts.callback(invoke_without_command=True)(
    expand_option_groups(list_by_default("accounts", list_accounts))
)
_register(_accounts, None, *ACCOUNTS)
_accounts.command("sign-in")(expand_option_groups(sign_in))
app.add_typer(_accounts, name="accounts", rich_help_panel="Control work")
for _panel, _name, _summary, _commands in (
    ("Back up", "restored", "Settle what is in doubt after a restore.", RESTORED),
    ("Share a fleet", "tokens", "Create, list and revoke tokens.", TOKENS),
    ("Share a fleet", "projects", "Create projects, and set their daily budgets.", PROJECTS),
    ("Share a fleet", "webhooks", "Have the fleet send events to your server.", WEBHOOKS),
):
    _group = Typer(no_args_is_help=True, help=_summary)
    _register(_group, None, *_commands)
    app.add_typer(_group, name=_name, rich_help_panel=_panel)


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        terminal.show(f"deskfleet {version('deskfleet')}")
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
        message = user_message(error)
        if message is None:
            raise
        terminal.say(message, "red")
        sys.exit(2)
