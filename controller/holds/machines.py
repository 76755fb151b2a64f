"""Remote machines, which keep what a task leaves: who has one, its leftovers, and its holds.

A machine is the fleet's, so its use and its leftovers count across projects. A hold on it is one
project's, like a host's.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from controller.config.task_resources import TaskResources
from controller.holds import kinds, table
from controller.store import queries, scopes
from controller.store.schema import BatchRow, HoldRow, LeaseRow, Machine, MachineRow, TaskRow
from controller.store.scopes import Scope
from controller.store.transaction import Transaction, pages
from deskfleet.schema.account_api import AccountDefinition
from deskfleet.schema.api import HoldKind, HoldScope
from deskfleet.schema.pod_protocol import Ending, MachineNews
from deskfleet.schema.remote import RemoteAddress
from deskfleet.schema.task import Task

_TOUCHED = "a task is using it"
"""The leftovers of a running attempt. Its ending clears them, or says more."""


def at(address: RemoteAddress, *, is_apart: bool = False) -> Machine:
    user = f"{address.user.casefold()}@" if address.protocol == "rdp" and address.user else ""
    return Machine(user + address.host_and_port, address.host_and_port, is_apart)


def of_logins(definition: AccountDefinition) -> dict[str, Machine]:
    """By login. To give a host several users is how an owner says that each has its own desktop."""
    named = {
        each.name: RemoteAddress.parse(each.remote) for each in definition.logins if each.remote
    }
    whole = [at(address) for address in named.values()]
    shared = {
        one.host for one in whole for other in whole if one.host == other.host and one != other
    }
    return {login: at(a, is_apart=a.host_and_port in shared) for login, a in named.items()}


def may_be_one(one: Machine, other: Machine) -> bool:
    """Whether they may show the same screen."""
    are_apart = one.is_apart and other.is_apart and one.name != other.name
    return one.host == other.host and not are_apart


def is_free(machine: Machine, in_use: Iterable[Machine]) -> bool:
    return not any(may_be_one(machine, each) for each in in_use)


def scope_of(lease: LeaseRow) -> Scope:
    """Of the holds on its machine."""
    if lease.login and host_of(lease) != lease.host:
        return scopes.login(lease.project, lease.account, lease.login)
    return scopes.host(lease.project, lease.host)


def host_of(lease: LeaseRow) -> str:
    return lease.machine.rpartition("@")[2]


def held_accounts(tx: Transaction) -> set[tuple[str, str]]:
    """The project and the name of each account of which a machine is held."""
    held = (hold for hold in queries.holds.on_logins(tx) if hold.kind != HoldKind.LOCKOUT)
    return {(hold.project, hold.name.partition("/")[0]) for hold in held}


def needs_reset(tx: Transaction, machine: Machine, task: Task) -> bool:
    if task.reset is None or task.reset.every_row:
        return task.reset is not None
    known = _known(tx, machine)
    was_reset = any(row.was_reset for row in known if row.name == machine.name)
    return not was_reset or any(row.leftovers for row in known)


def hold_leftovers(tx: Transaction, scope: Scope, machine: Machine) -> HoldRow | None:
    """For a task that has no `reset`."""
    if not (why := next((row.leftovers for row in _known(tx, machine) if row.leftovers), None)):
        return None
    message = (
        f"{machine.name} may still show unfinished work, because {why}. Clear its screen without"
        " saving, then resume this machine. To have the fleet clear it from now on, give the job a"
        " `reset`."
    )
    return _hold(tx, scope, HoldKind.LEFTOVERS, message)


def credentials(
    resources: TaskResources, task: Task, secrets: Mapping[str, str], sources: Mapping[str, str]
) -> dict[str, str]:
    """Keyed digests of what signs in to the machine, under the project's names for them."""
    digest = resources.session_keys.digest
    return {sources.get(name, name): digest(secrets[name]) for name in task.remotes_secrets}


def note_news(tx: Transaction, lease: LeaseRow, news: MachineNews) -> None:
    if news == "reset":
        queries.machines.change(tx, [lease.machine], leftovers=None, was_reset=True)
    elif not queries.machines.get(tx, lease.machine).leftovers:
        queries.machines.change(tx, [lease.machine], leftovers=_TOUCHED)


def note_ending(
    tx: Transaction, lease: LeaseRow, task: TaskRow, ending: Ending, *, lost: bool
) -> None:
    row = queries.machines.get(tx, lease.machine)
    why = _leftovers_after(row.leftovers, ending, acted=lease.acted, lost=lost)
    # A pod that is cut off goes on until its own lease runs out.
    taken_until = lease.until if lost else None
    queries.machines.change(tx, [row.name], leftovers=why, taken_until=taken_until)
    if why and not task.spec_field("reset"):
        hold_leftovers(tx, scope_of(lease), row)


def _leftovers_after(before: str | None, ending: Ending, *, acted: bool, lost: bool) -> str | None:
    if not (acted or before == _TOUCHED):
        return before
    if lost:
        return "the pod of its last task was lost"
    if ending.reason:
        return f"its last task ended as {ending.reason}"
    if ending.stopped_short:
        return "its last task was stopped before its end"
    return None if before == _TOUCHED else before


def hold_reset(tx: Transaction, lease: LeaseRow, detail: str) -> None:
    message = (
        f"{lease.machine} was not reset, so no row starts on it. Look at its screen, or correct the"
        f" job's `reset`. Then resume, which tries the reset again.{detail}"
    )
    _hold(tx, scope_of(lease), HoldKind.RESET_FAILED, message)


def hold_password(tx: Transaction, lease: LeaseRow, detail: str) -> None:
    names = " or ".join(lease.credentials or ())
    correct = f"Correct {names}, which lifts this hold. For" if names else "Correct `remote`. For"
    message = (
        f"{lease.machine} refused the sign-in, and another could lock the user out. {correct} one"
        f" more try, resume.{detail}"
    )
    _hold(tx, scope_of(lease), HoldKind.PASSWORD_REFUSED, message, lease.credentials)


def hold_link(tx: Transaction, lease: LeaseRow, detail: str) -> None:
    message = f"No row starts on {lease.machine}. Correct `remote`, or mend it and resume.{detail}"
    _hold(tx, scope_of(lease), HoldKind.LINK_REFUSED, message)


def try_links_again(tx: Transaction, project: str, hosts: Iterable[str]) -> None:
    """For those whose address has just been given anew. If it is as wrong, no row is used up."""
    for page in pages([scopes.host(project, host) for host in hosts]):
        table.lift(tx, [h for h in queries.holds.on(tx, page) if h.kind == HoldKind.LINK_REFUSED])


def _hold(
    tx: Transaction, scope: Scope, kind: HoldKind, message: str, used: dict[str, str] | None = None
) -> HoldRow:
    # Were that hold left, nothing could probe it.
    table.lift_kinds(tx, scope, [HoldKind.HOST_DOWN])
    return table.place(tx, scope, kind, message, credentials=used)


def lift_for_new_passwords(tx: Transaction, resources: TaskResources) -> None:
    """Nothing tells a controller that a secret's file has changed."""
    for hold in queries.holds.with_credentials(tx):
        refused = (hold.credentials or {}).items()
        if any(resources.has_secret_changed(hold.project, *each) for each in refused):
            table.lift(tx, [hold])


def lift_by_hand(tx: Transaction, these: Sequence[HoldRow]) -> None:
    """Lifting `leftovers` says that a machine's screen is clear, so it must be all that is meant.

    Whoever ends a pause, or has cleared another machine, may not have looked at this one.
    """
    meant = {
        (hold.scope, hold.name, hold.scope != HoldScope.HOST and hold.project)
        for hold in these
        if hold.kind in kinds.LIFTED_BY_A_PERSON
    }
    lifted = [hold for hold in these if len(meant) == 1 or hold.kind not in kinds.NEED_A_LOOK]
    table.lift(tx, lifted)
    for hold in lifted:
        if hold.kind == HoldKind.LEFTOVERS and (machine := _held_by(tx, hold)):
            cleared = [row.name for row in _known(tx, machine) if row.leftovers != _TOUCHED]
            queries.machines.change(tx, cleared, leftovers=None)


def resets_its_machines(tx: Transaction, batch: BatchRow) -> bool:
    """By its next task. One that does not is held again at its claim."""
    for lane in queries.backlog.first_lanes(tx, scopes.batch(batch.project, batch.key), 1):
        for task in queries.backlog.next_tasks(tx, lane, 1, by=math.inf):
            return bool(queries.tasks.get(tx, task.key).spec_field("reset"))
    return False


def _held_by(tx: Transaction, hold: HoldRow) -> Machine | None:
    if hold.scope == HoldScope.HOST:
        return Machine(hold.name, hold.name, is_apart=False)
    account, _, login = hold.name.partition("/")
    definition = queries.accounts.definition(tx, hold.project, account)
    return of_logins(definition).get(login) if definition else None


def _known(tx: Transaction, machine: Machine) -> list[MachineRow]:
    return [row for row in queries.machines.on_host(tx, machine.host) if may_be_one(machine, row)]
