"""Counts and finds the tasks of a batch that a request names."""

from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

from controller.store.queries.leases import signal_where
from controller.store.records import stored_size
from controller.store.schema import BatchRow, StopRequest, leases, task_labels, tasks
from controller.store.transaction import Transaction, pages
from deskfleet.schema.result import Reason, Status


@dataclass(frozen=True)
class Selection:
    """The tasks of a batch that meet every condition that is given."""

    batch: BatchRow
    statuses: Sequence[Status]
    keys: Sequence[int] | None = None
    labels: Mapping[str, str] | None = None
    reasons: Collection[Reason] | None = None
    outcomes: Collection[str] | None = None
    last_finish: int | None = None
    with_withdrawn: bool = True
    """Those that were cancelled because their rows had left the file."""


class Found(NamedTuple):
    key: int
    acted: bool
    needs_a_person: bool
    chars: int


_NEEDS_A_PERSON = (tasks.c.acted & tasks.c.lookup_wait_s.is_(None)).label("needs_a_person")


def count_by_need_of_a_person(tx: Transaction, chosen: Selection) -> Counter[bool]:
    counts: Counter[bool] = Counter()
    for part in _parts(chosen):
        query = select(_NEEDS_A_PERSON, func.count()).where(part).group_by(_NEEDS_A_PERSON)
        counts.update(tx.mapping(query))
    return counts


def find(tx: Transaction, chosen: Selection) -> Iterator[Found]:
    """In the order of submission, or by pages of the keys that are given."""
    query = select(*tasks.c["key", "acted"], _NEEDS_A_PERSON, stored_size(tasks.c.spec))
    query = query.order_by(tasks.c.key)
    for part in _parts(chosen):
        yield from starmap(Found, tx.named_rows(query.where(part)))


def stop_running(tx: Transaction, batch: int, keys: Container[int], stop: StopRequest) -> None:
    running = tx.column(select(leases.c.task).where(leases.c.batch == batch))
    for page in pages([key for key in running if key in keys]):
        signal_where(tx, leases.c.task.in_(page), stop=stop)


def _parts(chosen: Selection) -> list[ColumnElement[bool]]:
    """One condition for each page of keys."""
    batch = chosen.batch.key
    these = (tasks.c.batch == batch) & tasks.c.status.in_(chosen.statuses)
    if chosen.reasons is not None:
        these &= tasks.c.reason.in_(set(chosen.reasons))
    if chosen.outcomes is not None:
        these &= tasks.c.outcome.in_(set(chosen.outcomes))
    if not chosen.with_withdrawn:
        these &= ~tasks.c.is_void | (tasks.c.status != Status.CANCELLED)
    if chosen.last_finish is not None:
        these &= tasks.c.finish <= chosen.last_finish
    for name, value in (chosen.labels or {}).items():
        label = select(task_labels.c.task).filter_by(batch=batch, name=name, value=value)
        # One lookup a task. As a join, two labels can take PostgreSQL half a minute on a batch
        # that it takes for small.
        these &= label.where(task_labels.c.task == tasks.c.key).scalar_subquery().is_not(None)
    if chosen.keys is None:
        return [these]
    return [these & tasks.c.key.in_(page) for page in pages(chosen.keys)]
