"""The digests by which a row is recognised, and the task that owns each."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from controller.store import queries
from controller.store.queries.row_keys import Address
from controller.store.queries.tasks import BLANK, NewTask
from controller.store.schema import JobRow, RowKeyRow, TaskRow
from controller.store.transaction import Transaction, pages
from deskfleet.schema.hosts import site_of
from deskfleet.schema.result import Reason, Status
from deskfleet.taskfiles.keys import KeyTemplate, digest_of
from deskfleet.taskfiles.placeholders.parse import column_key
from deskfleet.taskfiles.visible_text import as_seen

Columns = tuple[str, ...]
_READINGS = 200


def host_of_account(account: str) -> str:
    """Stands for the host of tasks whose logins name their machines, which are all one site."""
    return f"account {account}"


def is_on_a_machine(task: TaskRow | NewTask) -> bool:
    return task.is_remote or task.host == host_of_account(task.account)


def address_of(task: TaskRow | NewTask) -> Address:
    return Address(task.key_digest or "", task.job, site_of(task.host))


@lru_cache(maxsize=1024)
def names_in(headers: Columns, columns: Columns) -> tuple[str | None, ...]:
    """What a sheet calls each of these columns. None for one that it lacks."""
    alike = {column_key(header): header for header in reversed(headers)}
    return tuple(name if name in headers else alike.get(column_key(name)) for name in columns)


@lru_cache(maxsize=1024)
def in_order(columns: Columns) -> tuple[Columns, Columns]:
    """Whatever their order and spelling in a sheet: their names, and one spelling of each."""
    ordered = sorted(columns, key=column_key)
    return tuple(ordered), tuple(map(column_key, ordered))


def digest_of_cells(cells: Mapping[str, str], columns: Columns, own: Columns = ()) -> str | None:
    """None if the row lacks one of the columns, unless that has been renamed to one of `own`."""
    ordered, spelt = in_order(columns)
    names = _renamed(tuple(cells), columns, own)
    return digest_of(spelt, [as_seen(cells[names[name]]) for name in ordered]) if names else None


@lru_cache(maxsize=1024)
def _renamed(headers: Columns, columns: Columns, own: Columns) -> dict[str, str] | None:
    found = dict(zip(columns, names_in(headers, columns), strict=True))
    gone = [column for column, name in found.items() if name is None]
    new = [name for name in own if name not in found.values()]
    if gone and len(gone) != len(new):
        return None
    return {c: name for c, name in found.items() if name} | dict(zip(gone, new, strict=False))


def value_digests(cells: Mapping[str, str], own: Columns, sets: Iterable[Sequence[str]]) -> str:
    """An edit that makes a job use another column must not make its done rows look changed."""
    digests = (digest_of_cells(cells, each, own) for each in _distinct(own, *map(tuple, sets)))
    return " ".join(filter(None, digests))


@lru_cache(maxsize=64)
def _distinct(*sets: Columns) -> list[Columns]:
    """Each once, however it is spelt. The first stays first."""
    found: dict[Columns, Columns] = {}
    for each in sets:
        found.setdefault(in_order(each)[1], each)
    return list(found.values())


def same_values(one: str | None, other: str | None) -> bool:
    """Takes two rows' `value_digests`, and compares by the columns that either was run with."""
    if one is None or other is None:
        return one == other
    ones, others = one.split(), other.split()
    return ones[0] in others or others[0] in ones


def keyless_digest(values: str, repeat: int) -> str:
    """A file may hold the same row twice, and mean it. `repeat` counts those above this one."""
    return digest_of("cells", values, repeat)


@dataclass(frozen=True)
class DeletedOwner:
    """What stays of an owner that was deleted. It holds none of the row's text."""

    status: Status
    reason: Reason | None
    outcome: str | None
    acted: bool
    verified: bool
    is_void: bool
    finished_at: float | None
    value_digests: str | None
    key_text_digest: str

    @classmethod
    def of(cls, task: TaskRow) -> "DeletedOwner":
        *copied, _ = cls.__dataclass_fields__
        kept = {name: getattr(task, name) for name in copied}
        if task.by_hand:
            # A file that lacks the correction still holds the same row.
            was = json.loads(task.by_hand)["was"]
            kept["value_digests"] = " ".join([str(task.value_digests), *was])
        return cls(**kept, key_text_digest=digest_of(task.row_key))

    @classmethod
    def parse(cls, text: str) -> "DeletedOwner":
        kept = json.loads(text)
        enums = {
            "status": Status(kept["status"]),
            "reason": kept["reason"] and Reason(kept["reason"]),
        }
        return cls(**kept | enums)


@dataclass(frozen=True)
class Owner:
    address: Address
    """Its own, also if it was found by an alias."""
    task: TaskRow
    """For one that was deleted, a stand-in with the key 0."""
    key_text_digest: str


def owners(
    tx: Transaction, addresses: Collection[Address], *, follow: bool = True
) -> dict[Address, Owner]:
    rows = queries.row_keys.with_digests(tx, {each.digest for each in addresses})
    wanted = {a: row for row in rows if (a := Address(row.digest, row.job, row.host)) in addresses}
    keys = [row.task for row in wanted.values() if row.task]
    tasks = {task.key: task for page in pages(keys) for task in queries.tasks.by_keys(tx, page)}
    aliases = {a: a._replace(digest=row.alias_of) for a, row in wanted.items() if row.alias_of}
    behind = owners(tx, set(aliases.values()), follow=False) if aliases and follow else {}
    found = {}
    for address, row in wanted.items():
        if address in aliases:
            # The corrected row may have gone, and another have got its address.
            if (owner := behind.get(aliases[address])) and (
                owner.task.by_hand or not owner.task.key
            ):
                found[address] = owner
        elif row.deleted:
            kept = vars(DeletedOwner.parse(row.deleted)).copy()
            exact = kept.pop("key_text_digest")
            found[address] = Owner(address, replace(BLANK, **kept), exact)
        # A row with no key gets another digest when its cells are corrected.
        elif (task := tasks.get(row.task or 0)) and address_of(task) == address:
            found[address] = Owner(address, task, digest_of(task.row_key))
    return found


def owners_on_any_site(
    tx: Transaction, addresses: Collection[Address]
) -> defaultdict[tuple[str, int], list[Owner]]:
    """By digest and job."""
    wanted = {(each.digest, each.job) for each in addresses}
    rows = queries.row_keys.with_digests(tx, {digest for digest, _ in wanted})
    known = {Address(r.digest, r.job, r.host) for r in rows if (r.digest, r.job) in wanted}
    found = defaultdict(list)
    for address, owner in owners(tx, known).items():
        found[address.digest, address.job].append(owner)
    return found


@dataclass(frozen=True)
class History:
    owners: list[RowKeyRow]
    """One for each host. Read `deleted` with `DeletedOwner.parse`."""
    tasks: list[TaskRow]
    """Every task with the key, in any batch, oldest first."""


def find(tx: Transaction, job: JobRow, text: str) -> History:
    """By a key as it is shown, in any case and with or without leading zeros."""
    readings = KeyTemplate(job.key_template).readings(text) if job.key_template else ()
    digests = {key.digest for key in islice(readings, _READINGS)}
    return History(
        [row for row in queries.row_keys.with_digests(tx, digests) if row.job == job.key],
        [task for task in queries.row_keys.tasks_with(tx, digests) if task.job == job.key],
    )
