"""Pairs a file's rows with the tasks that its batch has from an earlier submission. No I/O.

Between two submissions rows are added, deleted, sorted and corrected, and the job may get an id
column or a key. So a position proves nothing, and is only the last hint.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from controller.jobs import keys
from controller.jobs.entries import Entry
from deskfleet.schema.result import Status
from deskfleet.taskfiles.visible_text import as_seen


@dataclass(slots=True)
class KnownRow:
    """A task of the batch that has no key."""

    key: int
    id: str
    status: Status
    site: str
    key_digest: str | None
    value_digests: str | None
    cells: Mapping[str, str]


def match(
    entries: Sequence[Entry], known: Iterable[KnownRow], *, by_position: bool
) -> dict[int, KnownRow]:
    """By the entry's index. Entries and tasks that have the same key are paired already."""
    free = {row.key: row for row in known}
    pairs: dict[int, KnownRow] = {}

    def pair(
        of_known: Callable[[KnownRow], Hashable | None],
        of_entry: Callable[[Entry], Iterable[Hashable]],
        fits: Callable[[Entry, KnownRow], bool] = lambda entry, row: True,
    ) -> None:
        index: defaultdict[Hashable, dict[int, KnownRow]] = defaultdict(dict)
        for row in free.values():
            if (mark := of_known(row)) is not None:
                index[row.site, mark][row.key] = row
        for at, entry in enumerate(entries):
            marks = of_entry(entry) if index and at not in pairs else ()
            groups = [index.get((keys.site_of(entry.task.host), mark), {}) for mark in marks]
            fitting = ((g, row) for g in groups for row in g.values() if fits(entry, row))
            group, found = next(fitting, ({}, None))
            if found:
                pairs[at] = free.pop(group.pop(found.key).key)

    for columns in {entry.identity_columns for entry in entries} - {()}:
        # Those that the earlier rows have: a period may have been added to a key since.
        for had in {_filled(row.cells, columns) for row in free.values()} - {()}:
            pair(
                lambda row, c=columns, h=had: (  # type: ignore[misc]
                    _cells_in(row.cells, h) if _filled(row.cells, c) == h else None
                ),
                lambda entry, h=had: [_cells_in(entry.cells or {}, h)],  # type: ignore[misc]
            )
    own = entries[0].value_columns if entries else ()

    def values(row: KnownRow) -> str | None:
        has_other_identity = _filled(row.cells, entries[0].identity_columns)
        stored = row.value_digests and row.value_digests.partition(" ")[0]
        return None if has_other_identity else stored or keys.digest_of_cells(row.cells, own)

    def all_values(entry: Entry) -> list[str]:
        return str(entry.task.value_digests).split()

    if entries:
        # Of two identical rows, each keeps its own task.
        pair(
            lambda row: (values(row), row.id),
            lambda entry: [(each, entry.task.id) for each in all_values(entry)],
        )
        pair(values, all_values)
    if by_position:
        pair(lambda row: row.id, lambda entry: [str(entry.position)], _is_likely_corrected)
    return pairs


def has_same_values(entry: Entry, row: KnownRow) -> bool:
    own = row.value_digests or keys.digest_of_cells(row.cells, entry.value_columns)
    return keys.same_values(own, entry.task.value_digests)


def _is_likely_corrected(entry: Entry, row: KnownRow) -> bool:
    """Whether a row that has taken the place of one that ran is the same with a cell changed."""
    if row.status == Status.QUEUED or _filled(row.cells, entry.identity_columns):
        return False
    old, new = (_cells_in(cells, entry.value_columns) for cells in (row.cells, entry.cells or {}))
    same = [bool(one) and one == other for one, other in zip(old, new, strict=True)]
    if row.status == Status.FAILED:
        return any(same) or len(same) == 1
    # The first column mostly says whose row it is. Other rows often share an amount or a date.
    return row.status != Status.CANCELLED and same[0]


def _cells_in(cells: Mapping[str, str], columns: keys.Columns) -> tuple[str, ...]:
    names = keys.names_in(tuple(cells), columns)
    return tuple("" if name is None else as_seen(cells[name]) for name in names)


def _filled(cells: Mapping[str, str], columns: keys.Columns) -> keys.Columns:
    return tuple(
        name for name, cell in zip(columns, _cells_in(cells, columns), strict=True) if cell
    )
