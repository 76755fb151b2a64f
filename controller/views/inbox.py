"""What needs a person: questions, rows, routines to approve, and holds."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from controller.holds import kinds
from controller.jobs import corrections, versions
from controller.routines import loading
from controller.store import queries
from controller.store.queries.tasks import ResultRow
from controller.store.schema import BatchRow, JobRow, NeedRow, TaskRow
from controller.store.transaction import Transaction
from controller.views import holds, routines, tasks
from deskfleet import limits
from deskfleet.schema.api import Hold, InboxCounts
from deskfleet.schema.inbox_api import Inbox, InboxGroup, InboxRow, RowNeed

_MOST_GROUPS = 100
_PAGE_CHARS = 2 * limits.MIB
_READ_AT_ONCE = 64
_NO_LEASE: dict[str, Any] = dict.fromkeys(
    ResultRow.__dataclass_fields__.keys() - TaskRow.__dataclass_fields__.keys() - {"batch_name"}
)


def read_counts(tx: Transaction, project: str, held: Sequence[Hold]) -> InboxCounts:
    """Every open tab polls this, so it reads no task."""
    return InboxCounts(
        questions=queries.needs.count_questions(tx, project),
        routines=len(to_approve(tx, project)),
        holds=len(_for_a_person(held)),
        **{str(need): count for need, count in queries.needs.counts(tx, project).items()},
    )


def read_inbox(
    tx: Transaction, project: str, need: RowNeed | None, name: str | None, after: int, limit: int
) -> Inbox:
    """`need` and the `name` of a batch narrow only the rows and their groups."""
    batch = None if name is None else queries.batches.find(tx, project, name)
    held, wanted = holds.of_project(tx, project)["holds"], [need] if need else queries.needs.KINDS
    page = partial(queries.needs.page, tx, project, batch.key if batch else None)
    listed = sorted((r for n in wanted for r in page(n, after, limit + 1)), key=lambda r: r.task)
    rows = _rows(tx, listed[:limit])
    grouped = [batch] if batch else queries.needs.batches_with(tx, project, need, _MOST_GROUPS)
    return Inbox(
        counts=read_counts(tx, project, held),
        questions=[*map(tasks.read_approval, queries.approvals.open_in_project(tx, project))],
        holds=_for_a_person(held),
        routines=[routines.read_history(tx, *each) for each in to_approve(tx, project)],
        groups=[_group(tx, each, n) for each in grouped for n in wanted if getattr(each, n)],
        rows=rows,
        next=listed[len(rows) - 1].task if len(listed) > len(rows) else None,
    )


def read_row(tx: Transaction, task: TaskRow) -> InboxRow:
    """Of any task, whether or not it is listed."""
    listed = queries.needs.of_tasks(tx, [task.key]).get(task.key)
    return _RowMaker(tx).of(queries.tasks.result(tx, task.key), listed.need if listed else None)


def to_approve(tx: Transaction, project: str | None) -> list[tuple[JobRow, BatchRow | None]]:
    """The jobs whose next rows would replay a version that is proposed, with their last batches."""
    found = []
    for version in queries.needs.proposed(tx, project):
        job = queries.jobs.get(tx, version.job)
        batch = None if job.name else queries.batches.newest_of_job(tx, job.key)
        facts = loading.newest_facts(tx, job, batch.version if batch else job.version)
        if (job.name or batch) and facts.behaviour == version.behaviour and facts.replay != "off":
            found.append((job, batch))
    return found


def _for_a_person(held: Sequence[Hold]) -> list[Hold]:
    return [hold for hold in held if kinds.needs_a_person(hold.kind, hold.never_answered)]


def _group(tx: Transaction, batch: BatchRow, need: RowNeed) -> InboxGroup:
    job = queries.jobs.get(tx, batch.job).name if batch.job else None
    count = getattr(batch, need)
    return InboxGroup(batch=batch.name, job=job, need=need, count=count, cursor=batch.finishes)


def _rows(tx: Transaction, listed: Sequence[NeedRow]) -> list[InboxRow]:
    """Fewer than are listed, if they are large."""
    rows, size, maker = [], 0, _RowMaker(tx)
    needs, batch = {row.task: row.need for row in listed}, cache(partial(queries.batches.get, tx))
    for start in range(0, len(listed), _READ_AT_ONCE):
        for task in queries.tasks.by_keys(tx, [*needs][start : start + _READ_AT_ONCE]):
            shown = ResultRow(**vars(task), **_NO_LEASE, batch_name=batch(task.batch).name)
            rows.append(maker.of(shown, needs[task.key]))
            size += len(task.spec) + len(task.produced or "")
            if size >= _PAGE_CHARS:
                return rows
    return rows


class _RowMaker:
    def __init__(self, tx: Transaction) -> None:
        self._job = cache(partial(queries.jobs.get, tx))
        self._definition = cache(partial(versions.definition_of, tx))
        self._fixed: dict[object, list[str]] = {}

    def of(self, task: ResultRow, need: RowNeed | None) -> InboxRow:
        row = corrections.newest(task)
        cells = corrections.cells_of(row)
        alike = row.job, row.version, row.row_files is None, *cells
        if alike not in self._fixed:
            definition = self._definition(row.job, row.version)
            self._fixed[alike] = corrections.fixed_columns(definition, row)
        return InboxRow(
            need=need,
            job=self._job(task.job).name if task.job else None,
            result=tasks.read_result(task),
            cells=cells,
            fixed=self._fixed[alike],
            screenshot=task.screenshot,
            cursor=corrections.cursor_of(task),
        )
