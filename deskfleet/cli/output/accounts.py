"""Prints accounts, and the state of their logins."""

import shlex
from collections.abc import Sequence

from rich.text import Text

from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.terminal import counted, indented, local_minute, say, show, show_table
from deskfleet.schema.account_api import Account, Login, LoginState
from deskfleet.taskfiles.yaml_text import as_yaml

_COLUMNS = ["Login", "State", "Running", "Sign-ins", "Reuses", "Last sign-in"]
_STYLES = {LoginState.SIGNED_IN: "green", LoginState.SIGNING_IN: "cyan", LoginState.HELD: "yellow"}


def show_accounts(accounts: Sequence[Account], fleet_flags: str) -> None:
    if not accounts:
        say("There are no accounts yet. A task gets one with `account: NAME`.")
        return
    show_table(
        ["Account", *_COLUMNS],
        ([account.name, *_cells(login)] for account in accounts for login in account.logins),
    )
    for account in accounts:
        _show_what_waits(account, fleet_flags)


def show_account(account: Account, fleet_flags: str) -> None:
    show(f"{account.name}: {counted(account.queued, 'queued task')}", "bold")
    if account.definition is None:
        show(indented("It has no definition, so it is one login, with each task's own secrets."))
    else:
        fields = account.definition.model_dump(mode="json", exclude_defaults=True)
        show(indented(as_yaml(fields | {"share": account.definition.share})))
    show()
    show_table(
        [*_COLUMNS, "Unconfirmed"],
        ([*_cells(login), f"{login.unconfirmed:,}"] for login in account.logins),
    )
    _show_what_waits(account, fleet_flags)


def name_login(account: Account, login: Login) -> str:
    return f"{account.name}/{login.name}" if account.logins[1:] else account.name


def _cells(login: Login) -> list[str | Text]:
    counts = (f"{count:,}" for count in (login.running, login.sign_ins, login.reuses))
    state = Text(login.state.replace("_", " "), _STYLES.get(login.state, "dim"))
    if login.machine and not login.hold:
        state = Text(f"on {login.machine}")
    return [login.name, state, *counts, local_minute(login.signed_in_at)]


def _show_what_waits(account: Account, fleet_flags: str) -> None:
    for login in account.logins:
        name, signer = name_login(account, login), login.signing_in
        if login.hold:
            show(f"{name} is on hold: {login.hold}", "yellow")
        if signer and signer.wants_code:
            which = f"--login {shlex.quote(login.name)}" if account.logins[1:] else ""
            command = command_line("accounts code", [account.name], which + fleet_flags)
            show(f"{name} waits for a code: {command}", "yellow")
        elif signer:
            how = "by hand, in" if signer.by_hand else "by"
            show(f"{name} is being signed in {how} task {signer.task} of {signer.batch}.")
