"""Pairs a file's rows with the tasks that its batch has from an earlier submission. No I/O.

Between two submissions rows are added, deleted, sorted and corrected, and the job may get an id
column or a key. So a position proves nothing, and is only the last hint.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from controller.jobs import keys
from controller.jobs.entries import RowEntry
from controller.store.queries.row_keys import Address
from deskfleet.schema.hosts import site_of
from deskfleet.schema.result import Status
from deskfleet.taskfiles.visible_text import as_seen


@dataclass(slots=True)
class KnownRow:
    """A task of the batch that has no key."""

    key: int
    id: str
    status: Status
    acted: bool
    site: str
    address: Address | None
    value_digests: str | None
    cells: Mapping[str, str]
    corrected_from: Sequence[str] = ()
    """Each digest of the values that it had before a person corrected it in place."""


def match(
    entries: Sequence[RowEntry], known: Iterable[KnownRow], *, is_file: bool, is_cut: bool
) -> dict[int, KnownRow]:
    """By the entry's index. Entries and tasks that have the same key are paired already.

    A corrected row is looked for only in a file. `is_cut` if these are only its first rows.
    """
    pairs = _Pairs(entries, known)
    identity, own = entries[0].identity_columns, entries[0].value_columns

    def by_identity(had: keys.Columns) -> None:
        pairs.join(
            lambda row: _cells_in(row.cells, had) if _filled(row.cells, identity) == had else None,
            lambda entry: [_cells_in(entry.cells or {}, had)],
        )

    def values(row: KnownRow) -> str | None:
        """None for one whose id or key cells have shown it to be another row."""
        if _filled(row.cells, identity):
            return None
        stored = row.value_digests and row.value_digests.partition(" ")[0]
        return stored or keys.digest_of_cells(row.cells, own)

    def values_before(at: int, row: KnownRow) -> str | None:
        return row.corrected_from[at] if at < len(row.corrected_from) and values(row) else None

    def all_values(entry: RowEntry) -> list[str]:
        return str(entry.task.value_digests).split()

    def by_values(*marks: Callable[[KnownRow], str | None]) -> None:
        # First with their ids, so that of two identical rows each keeps its own task.
        for mark in marks:
            pairs.join(
                partial(_with_id, mark),
                lambda entry: [(each, entry.task.id) for each in all_values(entry)],
            )
        for mark in marks:
            pairs.join(mark, all_values)

    # The earlier rows may have only some of those columns: a period may have been added since.
    for had in {_filled(row.cells, identity) for row in pairs.free.values()} - {()}:
        by_identity(had)
    by_values(lambda row: None if row.corrected_from else values(row))
    # These fit several rows, so they must not take the only one that another task fits.
    if most := max((len(row.corrected_from) for row in pairs.free.values()), default=0):
        by_values(*(partial(values_before, at) for at in range(most)), values)
    if is_file:
        pairs.join(
            lambda row: None if _filled(row.cells, identity) else row.id,
            lambda entry: [str(entry.position)],
            partial(_is_likely_corrected, is_cut=is_cut),
        )
        # Taking a row that may have been entered for a new one could enter it twice.
        pairs.join(
            lambda row: _first_cell(row.cells, own) if _may_be_done(row, identity) else None,
            lambda entry: [_first_cell(entry.cells or {}, own)],
        )
    return pairs.found


def _with_id(mark: Callable[[KnownRow], str | None], row: KnownRow) -> Hashable:
    return mark(row), row.id


class _Pairs:
    def __init__(self, entries: Sequence[RowEntry], known: Iterable[KnownRow]) -> None:
        self._entries = entries
        self.free = {row.key: row for row in known}
        self.found: dict[int, KnownRow] = {}

    def join(
        self,
        mark_of_row: Callable[[KnownRow], Hashable | None],
        marks_of_entry: Callable[[RowEntry], Iterable[Hashable]],
        fits: Callable[[RowEntry, KnownRow], bool] = lambda entry, row: True,
    ) -> None:
        """Pairs the rest, in their order, where they have a host and a mark in common."""
        index: defaultdict[Hashable, deque[KnownRow]] = defaultdict(deque)
        for row in self.free.values():
            if (mark := mark_of_row(row)) is not None:
                index[row.site, mark].append(row)
        for at, entry in enumerate(self._entries if index else ()):
            for mark in () if at in self.found else marks_of_entry(entry):
                rows = index.get((site_of(entry.task.host), mark))
                if rows and fits(entry, rows[0]):
                    self.found[at] = self.free.pop(rows.popleft().key)
                    break


def has_same_values(entry: RowEntry, row: KnownRow) -> bool:
    own = row.value_digests or keys.digest_of_cells(row.cells, entry.value_columns)
    return any(
        keys.same_values(each, entry.task.value_digests) for each in (own, *row.corrected_from)
    )


def _is_likely_corrected(entry: RowEntry, row: KnownRow, *, is_cut: bool) -> bool:
    """Whether a row that has taken the place of another is the same with a cell changed."""
    if row.status in (Status.QUEUED, Status.CANCELLED) and not row.acted:
        # With the whole file at hand, a queued row is instead known to have left it.
        return is_cut and row.status == Status.QUEUED
    old, new = (_cells_in(cells, entry.value_columns) for cells in (row.cells, entry.cells or {}))
    same = [bool(one) and one == other for one, other in zip(old, new, strict=True)]
    if row.status in (Status.RUNNING, Status.WAITING, Status.SUCCEEDED):
        # The first column mostly says whose row it is. Other rows often share an amount or a date.
        return same[0]
    return any(same) or len(same) == 1


def _may_be_done(row: KnownRow, identity: keys.Columns) -> bool:
    return row.acted and row.status != Status.SUCCEEDED and not _filled(row.cells, identity)


def _first_cell(cells: Mapping[str, str], columns: keys.Columns) -> str | None:
    return _cells_in(cells, columns[:1])[0] or None


def _cells_in(cells: Mapping[str, str], columns: keys.Columns) -> tuple[str, ...]:
    names = keys.names_in(tuple(cells), columns)
    return tuple("" if name is None else as_seen(cells[name]) for name in names)


def _filled(cells: Mapping[str, str], columns: keys.Columns) -> keys.Columns:
    return tuple(
        name for name, cell in zip(columns, _cells_in(cells, columns), strict=True) if cell
    )
