"""What a person found of a row that did not succeed: it is done, it is not, or it is set aside."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from controller.config.task_resources import Rules, TaskResources
from controller.errors import ConflictError, InvalidError
from controller.jobs import corrections, keys, versions
from controller.jobs.corrections import ByHand, Cells, Remade
from controller.lifecycle import endings, retry_policy, row_needs, row_owners
from controller.lifecycle.plans import ROWS_PER_PART, Plan, cut
from controller.lifecycle.row_changes import TaskChanges, history
from controller.lifecycle.row_verdicts import Placement
from controller.store import queries
from controller.store.queries.tasks import NewTask
from controller.store.schema import BatchRow, RowKeyRow, TaskRow, TaskSpec, to_datetime
from controller.store.transaction import Transaction
from deskfleet.schema.api import Changed
from deskfleet.schema.hosts import site_of
from deskfleet.schema.inbox_api import SetAsideRequest, Settlement
from deskfleet.schema.result import Finding, Reason, Settled, Status


@dataclass(frozen=True)
class Settle:
    """A request for `bulk_changes`, so that it waits for a larger change to its batch."""

    rules: Rules
    resources: TaskResources
    task: int
    by: str
    request: Settlement

    def is_small(self, tx: Transaction) -> bool:
        return True

    def new_files(self, tx: Transaction) -> dict[str, bytes]:
        """Put them in the file store first."""
        _, _, made = self._checked(tx)
        return made.contents if made else {}

    def plan(self, tx: Transaction) -> Plan:
        task, changes, made = self._checked(tx)
        return Plan(
            Changed(count=1), [], partial(self._apply, old=task, changes=changes, made=made)
        )

    def _checked(self, tx: Transaction) -> tuple[TaskRow, Cells, Remade | None]:
        task = queries.tasks.get_if_exists(tx, self.task)
        if task is None:
            raise ConflictError("The task has been deleted.")
        _refuse_if_outdated(tx, task, self.request.cursor)
        row, batch = corrections.newest(task), queries.batches.get(tx, task.batch)
        changes = _changes(tx, row, self.request.cells)
        if not changes:
            return task, changes, None
        made = _corrected(tx, batch, row, changes)
        spec = TaskSpec(0, 0, task.id, made.task.spec, made.task.model).parse_spec()
        self.resources.require_all(spec, batch.project)
        return task, changes, made

    def _apply(self, tx: Transaction, old: TaskRow, changes: Cells, made: Remade | None) -> None:
        finding = self.request.finding
        task = _with_settlement(tx, old, finding, self.by, changes)
        if made:
            task = replace(task, by_hand=json.dumps(vars(ByHand.after(old, made, changes))))
        queries.tasks.save(tx, [(old, task)])
        if finding == "done":
            self._note_done(tx, task)
        elif finding == "set_aside":
            row_needs.review(tx, [task])
        else:
            row = made.task if made else corrections.newest(task)
            if made:
                queries.files.keep(
                    tx, queries.batches.get(tx, task.batch).project, [*made.contents]
                )
                _add_alias(tx, row)
            row_owners.place(tx, task.batch, [Placement(row, "confirm", task.key)])

    def _note_done(self, tx: Transaction, task: TaskRow) -> None:
        said = f"{self.by} found that it was done."
        if (ran := _run_with_other_values(tx, task)) is None:
            note_done(tx, self.rules, task, said)
            return
        # The application has the values that ran, so this task's own are in conflict with them.
        [ran] = queries.tasks.save(tx, [(ran, _with_settlement(tx, ran, "done", self.by, {}))])
        note_done(tx, self.rules, ran, said)
        row_owners.place(tx, task.batch, [Placement.of(task, "follow")])


@dataclass(frozen=True)
class SetAside:
    """A request for `bulk_changes`: all of a batch's rows that have one need."""

    batch: int
    by: str
    request: SetAsideRequest

    def is_small(self, tx: Transaction) -> bool:
        listed: int = getattr(queries.batches.get(tx, self.batch), self.request.need)
        return listed <= ROWS_PER_PART

    def plan(self, tx: Transaction) -> Plan:
        counted = self.request.counted
        found = queries.needs.ended_by(tx, self.batch, self.request.need, counted.cursor)
        if len(found) != counted.count:
            raise ConflictError(
                f"These are no longer the {counted.count:,} rows that were counted, so none was"
                " set aside. Look at them again."
            )
        items = (((key, self.by), 1) for key in found)
        return Plan(Changed(count=len(found)), list(cut("set aside", items)))


def set_aside(tx: Transaction, items: Sequence[tuple[int, str]]) -> None:
    """Each task comes with who has set it aside."""
    by = dict(items)
    listed = queries.tasks.by_keys(tx, queries.needs.of_tasks(tx, list(by)))
    changes = [(task, _with_settlement(tx, task, "set_aside", by[task.key], {})) for task in listed]
    row_needs.review(tx, queries.tasks.save(tx, changes))


def note_done(
    tx: Transaction, rules: Rules, task: TaskRow, said: str, *, succeeds: bool = True
) -> None:
    """A person has found its row in the application. It owns its key, and others get its result."""
    row_owners.take_key(tx, task)
    status, reason = (Status.SUCCEEDED, None) if succeeds else (Status.FAILED, Reason.INTERRUPTED)
    if task.status == status:
        # A result gets its place among the batch's only with a change of status.
        queries.tasks.change(tx, task, Status.QUEUED)
        task = queries.tasks.get(tx, task.key)
    # The answer and the output were an attempt's that did not succeed. Its files are evidence.
    files = json.loads(task.produced or "{}").get("files")
    found = {
        **dict.fromkeys(("duplicate_of", "outcome", "correction")),
        **dict.fromkeys(("is_void", "in_doubt", "verified"), False),
        "acted": True,
        "produced": json.dumps({"files": files}) if files else None,
    }
    endings.conclude(tx, rules, task, status, reason, said, **found)


def _run_with_other_values(tx: Transaction, task: TaskRow) -> TaskRow | None:
    """The task whose failure this one has copied, if this one came with newer values."""
    values = task.value_digests
    if not task.duplicate_of or keys.same_values(values, corrections.newest(task).value_digests):
        return None
    found = (
        each
        for each in queries.row_keys.tasks_with(tx, [str(task.key_digest)])
        if keys.address_of(each) == keys.address_of(task) and each.duplicate_of is None
        if each.status in retry_policy.UNDONE and each.finished_at == task.finished_at
        if keys.same_values(values, each.value_digests)
    )
    return next(found, None)


def _with_settlement(
    tx: Transaction, task: TaskRow, finding: Finding, by: str, changes: Cells
) -> TaskRow:
    cells = corrections.cells_of(corrections.newest(task)) if changes else {}
    was = {name: cells[name] for name in changes}
    settled = Settled(finding=finding, by=by, at=to_datetime(tx.wall), was=was, cells={**changes})
    stored: dict[str, Any] = settled.model_dump(mode="json", exclude_defaults=True)
    stored["ending"] = corrections.ending_of(task)
    return replace(task, settlements=[*(task.settlements or ()), stored])


def _refuse_if_outdated(tx: Transaction, task: TaskRow, cursor: int | None) -> None:
    obstacle = retry_policy.obstacle_to_settling(
        row_needs.undone(task),
        stands_for_row=bool(row_needs.standing_for_rows(tx, [task])),
        is_as_read=None if cursor is None else cursor == corrections.cursor_of(task),
    )
    if obstacle is None:
        return
    now = {
        "not undone": f"It is {task.status} now." if not task.status.is_final else "It is done.",
        "rehearsal": "It was only rehearsed. Submit its file again to run it.",
        "superseded": f"Another task has its row{_owner_of(tx, task)}.",
        "changed": "It has changed since it was read. Look at it again.",
        "settled": f"To overrule that, settle it with the cursor {corrections.cursor_of(task)}.",
    }[obstacle]
    last = Settled.model_validate(task.settlements[-1]).sentence if task.settlements else ""
    raise ConflictError(" ".join(filter(None, [f"Task {task.id!r} was left as it is.", last, now])))


def _owner_of(tx: Transaction, task: TaskRow) -> str:
    owner = keys.owners(tx, [address := keys.address_of(task)]).get(address)
    if owner is None or owner.task.key == task.key:
        return ""
    return f": it {history(owner.task, TaskChanges(tx).name_of(owner.task))}"


def _changes(tx: Transaction, row: NewTask, given: Cells) -> Cells:
    cells = corrections.cells_of(row)
    if given and row.row_files is None:
        raise InvalidError("cells: this task is not a row of a sheet, so correct it in its file")
    if unknown := [name for name in given if name not in cells]:
        known = ", ".join(map(repr, cells))
        raise InvalidError(f"cells: the row has no column {unknown[0]!r:.80}; it has {known:.500}")
    changes = {name: cell for name, cell in given.items() if cell != cells[name]}
    for name in corrections.fixed_columns(versions.definition_of(tx, row.job, row.version), row):
        if name in changes:
            raise InvalidError(
                f"cells: {name!r} says which row this is, so it cannot be corrected here. Set the"
                " row aside, and submit the right one in a file"
            )
    return changes


def _corrected(tx: Transaction, batch: BatchRow, row: NewTask, changes: Cells) -> Remade:
    """With the version that it would get if its file were corrected and submitted again."""
    version = versions.newest_for(tx, batch) if row.job == batch.job else row.version
    sites = (
        versions.site_in(versions.definition_of(tx, row.job, n)) for n in (version, row.version)
    )
    version = version if len(set(sites)) == 1 else row.version
    named = " and ".join(map(repr, changes))
    try:
        made = corrections.remake(tx, row, version, changes)
    except InvalidError as error:
        raise InvalidError(f"cells: with this {named}, the job makes no task: {error}") from None
    if site_of(made.task.host) != site_of(row.host):
        raise InvalidError(f"cells: this {named} would send the row to another host")
    return made


def _add_alias(tx: Transaction, row: NewTask) -> None:
    """A row with no key is known by its cells. From now on, by the corrected ones as well."""
    if row.row_key or not row.key_digest:
        return
    own, values = keys.address_of(row), str(row.value_digests).partition(" ")[0]
    for repeat in count():
        alias = own._replace(digest=keys.keyless_digest(values, repeat))
        taken = keys.owners(tx, [alias]).get(alias)
        if taken is None:
            queries.row_keys.put(tx, [RowKeyRow(*alias, None, None, alias_of=own.digest)])
        if taken is None or taken.address == own:
            return
