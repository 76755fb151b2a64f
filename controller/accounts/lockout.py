"""Holds a login after two sign-ins that nothing confirmed. Applications lock one after three.

A login keeps each such sign-in under `ATTEMPT.NUMBER`, with a keyed digest of each secret that it
used. One counts only while those secrets are the same. So a changed password lifts the hold, and a
controller that still has the old one cannot try it again.
"""

import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from controller.accounts import logins
from controller.config.task_resources import TaskResources
from controller.holds import table
from controller.store import queries, scopes
from controller.store.schema import LoginColumns, LoginRow
from controller.store.scopes import Scope
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldKind

MOST_UNCONFIRMED = 2
_REMEMBERED = 20
SignIns = dict[str, dict[str, str]]


def sign_in_id(attempt: int, number: int | str = "") -> str:
    """With no number, the start of all of the attempt's."""
    return f"{attempt}.{number}"


def with_sign_in(before: SignIns, name: str, digests: dict[str, str]) -> SignIns:
    return dict(list((before | {name: digests}).items())[-_REMEMBERED:])


def without_confirmed(before: SignIns, secrets: Collection[str], *, signed_in: bool) -> SignIns:
    """A command that worked with an API's token says nothing of the password."""
    return {
        name: used
        for name, used in before.items()
        if not (used.keys() <= set(secrets) and (used or signed_in))
    }


def counting(sign_ins: SignIns, has_changed: Callable[[str, str], bool]) -> list[str]:
    """Those whose secrets are as they were. `has_changed` takes a name and a digest."""
    return [
        name
        for name, used in sign_ins.items()
        if not any(has_changed(*secret) for secret in used.items())
    ]


def counting_now(tx: Transaction, resources: TaskResources, row: LoginRow) -> list[str]:
    sources = logins.sources(tx, row) if row.unconfirmed else {}

    def has_changed(name: str, digest: str) -> bool:
        return resources.has_secret_changed(row.project, sources.get(name, name), digest)

    return counting(row.unconfirmed, has_changed)


def allow_one_more(tx: Transaction, resources: TaskResources, which: LoginColumns) -> None:
    """One, since the application has not forgotten the others."""
    row = queries.accounts.login(tx, which)
    last = counting_now(tx, resources, row)[1 - MOST_UNCONFIRMED :]
    kept = {name: row.unconfirmed[name] for name in last}
    queries.accounts.put_login(tx, replace(row, unconfirmed=kept))


def review(tx: Transaction, resources: TaskResources, project: str, account: str) -> None:
    """Places and lifts the account's holds, so that they say what its logins' rows say."""
    definition = logins.definition_of(tx, project, account)
    signers = queries.accounts.signers(tx, project, account)
    under_way = tuple(sign_in_id(lease.attempt) for lease in signers)
    wanted: dict[Scope, str] = {}
    for login in definition.every_login:
        row = queries.accounts.login(tx, LoginColumns(project, account, login.name))
        failed = [n for n in counting_now(tx, resources, row) if not n.startswith(under_way)]
        if len(failed) >= MOST_UNCONFIRMED:
            scope = logins.hold_scope(project, account, definition, login.name)
            named = login.name if definition.logins else None
            used = {login.secrets.get(n, n) for each in failed for n in row.unconfirmed[each]}
            wanted[scope] = _message(account, named, sorted(used))
    if len(wanted) == len(definition.every_login) > 1:
        wanted[scopes.account(project, account)] = f"Every login of the account {account} is held."
    _keep_only(tx, project, account, wanted)


def review_held(tx: Transaction, resources: TaskResources) -> None:
    """Nothing tells a controller that a secret's file has changed."""
    held = queries.holds.on_logins(tx)
    for project, account in {(hold.project, hold.name.partition("/")[0]) for hold in held}:
        review(tx, resources, project, account)


def rotate(tx: Transaction, resources: TaskResources) -> None:
    """Digests secrets with the first key, so that a change is noticed once the others are gone."""
    digest = resources.session_keys.digest
    for row in queries.accounts.all_logins(tx):
        unconfirmed = dict(row.unconfirmed)
        for name in counting_now(tx, resources, row):
            used = unconfirmed[name]
            values = resources.present_secrets(row.project, used, logins.sources(tx, row))
            unconfirmed[name] = used | {secret: digest(value) for secret, value in values.items()}
        if unconfirmed != row.unconfirmed:
            queries.accounts.put_login(tx, replace(row, unconfirmed=unconfirmed))


def _keep_only(tx: Transaction, project: str, account: str, wanted: Mapping[Scope, str]) -> None:
    held = (hold for hold in queries.holds.on_logins(tx) if hold.kind == HoldKind.LOCKOUT)
    own = (h for h in held if (h.project, h.name.partition("/")[0]) == (project, account))
    table.lift(tx, [hold for hold in own if scopes.of_row(hold) not in wanted])
    for scope, message in wanted.items():
        table.place(tx, scope, HoldKind.LOCKOUT, message)


def _message(account: str, login: str | None, secrets: list[str]) -> str:
    whose = f"{login} of the account {account}" if login else f"the account {account}"
    which = shlex.join([account, *(["--login", login] if login else [])])
    names = " or ".join(secrets)
    correct = f"Correct {names}, which lifts this hold. Or sign" if names else "Sign"
    return (
        f"Two sign-ins to {whose} did not work, and a third could lock it. {correct} in by hand:"
        f" deskfleet accounts sign-in {which}. For one more try: deskfleet accounts resume {which}"
    )
