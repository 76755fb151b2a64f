"""What people do to an account: define it, forget a session, resume, sign in, and give a code."""

import secrets
from datetime import UTC, datetime
from typing import Any

from controller.accounts import lockout, logins
from controller.config.task_resources import TaskResources
from controller.errors import ConflictError, InvalidError, NotFoundError
from controller.holds import machines, table
from controller.jobs import versions
from controller.jobs.entries import EntryMaker, refusing
from controller.lifecycle import approvals
from controller.store import queries, scopes
from controller.store.notifications import DEMAND
from controller.store.schema import HoldRow, LoginColumns
from controller.store.transaction import Transaction
from controller.views.accounts import read_account
from deskfleet.schema.account_api import Account, AccountDefinition, CodeRequest, SignInRequest
from deskfleet.schema.api import BatchRequest, HoldKind
from deskfleet.schema.hosts import PUBLIC, host_of_url
from deskfleet.schema.remote import RemoteAddress
from deskfleet.schema.session import session_hosts
from deskfleet.schema.task import Task
from deskfleet.taskfiles.allowance import Allowance

_FOR_THE_BROWSER = {
    *("start_url", "allow_hosts", "secrets", "secret_hosts", "client_certificate"),
    *("screen", "timezone", "locale", "model", "desktop"),
}
_BY_HAND_S = 900
_FIRST = 1_000_000


def define(
    tx: Transaction,
    resources: TaskResources,
    project: str,
    name: str,
    new: AccountDefinition | None,
) -> None:
    """None deletes the definition. A login that is no longer there loses its sessions."""
    kept = [login.name for login in new.every_login] if new else []
    remotes = {login.name: login.remote for login in new.logins} if new else {}
    old = logins.definition_of(tx, project, name).every_login
    moved = [login.name for login in old if login.remote != remotes.get(login.name)]
    for used in queries.counts.of_logins(tx, project, name):
        if used not in kept or used in moved:
            raise ConflictError(f"A running task has the login {used!r}. Wait until it ends.")
    if new:
        for login in new.logins:
            named = RemoteAddress.parse(login.remote).secrets if login.remote else []
            for secret in (*login.secrets, *named):
                resources.secret(project, login.secrets.get(secret, secret))
        queries.accounts.put_definition(tx, project, name, new)
    elif read_account(tx, project, name).queued:
        raise ConflictError(f"Queued tasks need the account {name!r}. Cancel them first.")
    else:
        queries.accounts.remove_definition(tx, project, name)
    for each in moved:
        table.lift(tx, _holds_on_machine(tx, LoginColumns(project, name, each)))
    queries.accounts.remove_logins_but(tx, project, name, kept)
    lockout.review(tx, resources, project, name)
    tx.topics.add(DEMAND)


def forget(tx: Transaction, project: str, name: str, login: str | None) -> Account:
    tx.erases = True
    for each in _chosen(tx, project, name, login):
        queries.accounts.remove_sessions(tx, each)
    return read_account(tx, project, name)


def resume(
    tx: Transaction, resources: TaskResources, project: str, name: str, login: str | None
) -> Account:
    chosen = _chosen(tx, project, name, login)
    for each in chosen:
        lockout.allow_one_more(tx, resources, each)
    machines.lift_by_hand(tx, [hold for each in chosen for hold in _holds_on_machine(tx, each)])
    lockout.review(tx, resources, project, name)
    return read_account(tx, project, name)


def post_code(tx: Transaction, project: str, name: str, by: str, request: CodeRequest) -> Account:
    """It may come before the task asks for it: a text message is faster than a model."""
    wanted = {each.login for each in _chosen(tx, project, name, request.login)}
    signers = [each for each in queries.accounts.signers(tx, project, name) if each.login in wanted]
    if not signers:
        raise ConflictError(f"No task is signing in to the account {name!r}, so none needs a code.")
    if signers[1:]:
        names = ", ".join(sorted(str(lease.login) for lease in signers))
        raise InvalidError(f"login: several are signing in; name one of {names}")
    approvals.give_code(tx, signers[0], request.code, by)
    return read_account(tx, project, name)


def sign_in_task(tx: Transaction, project: str, name: str, request: SignInRequest) -> BatchRequest:
    """The task that opens a desktop for a person, with the hosts of those that get its session."""
    definition = logins.definition_of(tx, project, name)
    if definition.names_machines:
        raise InvalidError(
            f"The account {name!r} signs in to remote machines, and keeps no session."
        )
    names = [login.name for login in definition.every_login]
    login = request.login or (names[0] if len(names) == 1 else None)
    if login not in names:
        raise InvalidError(f"login: name one of {', '.join(names)}")
    with refusing():
        given = _browser_fields(tx, project, name, request)
        task = Task.model_validate(
            given
            | {"id": "sign-in", "instruction": f"A person signs in to the account {name}."}
            | {"account": name, "sign_in_by_hand": login, "approval_timeout_s": _BY_HAND_S}
            | {"priority": _FIRST}
        )
    if request.public:
        hosts = session_hosts(task) if task.allow_hosts is None else task.allow_hosts
        task = task.model_copy(update={"allow_hosts": [*hosts, PUBLIC]})
    batch = f"sign-in-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    return BatchRequest(name=batch, tasks=[task])


def _browser_fields(
    tx: Transaction, project: str, name: str, request: SignInRequest
) -> dict[str, Any]:
    if request.start_url and request.job:
        raise InvalidError("give `job` or `start_url`, and not both")
    if request.start_url:
        return {"start_url": request.start_url, "allow_hosts": request.allow_hosts}
    if request.allow_hosts is not None:
        raise InvalidError("allow_hosts: it needs a `start_url`")
    if request.job:
        job = queries.jobs.find(tx, project, request.job)
        definition = versions.definition_of(tx, job.key, job.version)
        task = EntryMaker(definition, Allowance(0)).without_a_row(request.job)
    else:
        newest = queries.accounts.newest_task(tx, project, name)
        task = newest.parse_spec() if newest else None
    if task is None or not host_of_url(task.start_url):
        raise InvalidError(
            f"It is not known where the account {name!r} signs in. Submit a task that has it and a"
            " start_url, or name a job or a start_url here."
        )
    return task.model_dump(include=_FOR_THE_BROWSER, exclude_defaults=True)


def _holds_on_machine(tx: Transaction, which: LoginColumns) -> list[HoldRow]:
    found = queries.holds.on(tx, [scopes.login(which.project, which.account, which.login)])
    return [hold for hold in found if hold.kind != HoldKind.LOCKOUT]


def _chosen(tx: Transaction, project: str, name: str, login: str | None) -> list[LoginColumns]:
    names = [each.name for each in read_account(tx, project, name).logins]
    if login and login not in names:
        raise NotFoundError(
            f"The account {name!r} has no login {login!r}: only {', '.join(names)}."
        )
    return [LoginColumns(project, name, each) for each in ([login] if login else names)]
