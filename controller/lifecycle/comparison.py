"""Tells a submitter what becomes of each row, and refuses a file that could enter one twice."""

import shlex
from collections import Counter
from collections.abc import Sequence

from controller.errors import ConflictError
from controller.jobs.entries import RowEntry
from controller.lifecycle.row_changes import TaskChanges, conflict, history
from controller.lifecycle.row_verdicts import RowVerdict
from controller.store import queries
from controller.store.schema import to_datetime
from controller.store.transaction import Transaction
from deskfleet.schema.job import NOTES_PER_STATE, Comparison, RowNote, RowState
from deskfleet.schema.result import Status
from deskfleet.taskfiles.keys import digest_of

_NOT_NAMED = (RowState.NEW, RowState.QUEUED)
_NAMED_IN_A_REFUSAL = 3


class Tally:
    """Fills in a `Comparison`."""

    def __init__(self, tx: Transaction, comparison: Comparison) -> None:
        self._tx = tx
        self._comparison = comparison
        self._name_of = TaskChanges(tx).name_of
        self._counts: Counter[RowState] = Counter()
        self._done_at: list[float] = []

    def add(self, entry: RowEntry, verdict: RowVerdict, *, is_ambiguous: bool) -> None:
        task, earlier = verdict.placement.task, verdict.earlier
        state = RowState.AMBIGUOUS if is_ambiguous else verdict.state
        self._refuse_lookalike(entry, verdict)
        if verdict.other_site and state in (RowState.RUNNING, RowState.CONFLICT):
            self._refuse_move(entry, verdict)
        self._counts[state] += 1
        self._comparison.ids.append(task.id)
        if earlier and state == RowState.DONE and earlier.finished_at:
            self._done_at.append(earlier.finished_at)
        if earlier and state not in _NOT_NAMED and self._counts[state] <= NOTES_PER_STATE:
            name = earlier.duplicate_of or self._name_of(earlier)
            said = f"{entry.place} {self._fate(state, verdict, name)}"
            if task.value_digests != entry.task.value_digests:
                said += " A person has corrected its cells, and the file still has the old ones."
            note = {"id": task.id, "line": entry.line, "key": task.row_key, "earlier": name}
            self._comparison.rows.append(
                RowNote.model_validate(
                    note | {"state": state, "message": said[0].upper() + said[1:]}
                )
            )

    def _fate(self, state: RowState, verdict: RowVerdict, name: str) -> str:
        task, earlier = verdict.placement.task, verdict.earlier
        assert earlier
        before = history(earlier, name)
        retry = f"deskfleet retry {shlex.join([self._comparison.batch, task.id])}"
        match state:
            case RowState.CHANGED:
                return f"{before}. It has changed since, and runs again."
            case RowState.CONFLICT if task.row_key or verdict.own is None:
                return conflict(earlier, name)
            case RowState.CONFLICT:
                return f"{conflict(earlier, name)} If it is other work, give it a new batch."
            case RowState.UNCONFIRMED:
                return (
                    f"{before}, after acting. It has changed since. If the application does not"
                    f" hold it, confirm with: {retry} --include-acted"
                )
            case RowState.FAILED:
                flag = " --include-acted" * (earlier.acted and task.lookup_wait_s is None)
                return f"{before}. To run it again: {retry}{flag}"
            case RowState.AMBIGUOUS if verdict.other_site:
                return f"{before}, on {verdict.other_site}, which may have the same application."
            case RowState.AMBIGUOUS:
                return f"has the same cells as one that {before}."
        return f"{before}."

    def _refuse_move(self, entry: RowEntry, verdict: RowVerdict) -> None:
        """Such a row would have no owner on its new site, so a retry there would run it."""
        assert verdict.earlier
        before = history(verdict.earlier, self._name_of(verdict.earlier))
        advice = ". Pause that batch, and let its running tasks end"
        if verdict.state == RowState.CONFLICT:
            advice = ", with other values. Put those back, or take the row out"
        raise ConflictError(f"{entry.place} {before}, on {verdict.other_site}{advice}.")

    def _refuse_lookalike(self, entry: RowEntry, verdict: RowVerdict) -> None:
        """One that has failed is taken to be corrected."""
        text, owner = entry.task.row_key, verdict.owner
        if not text or not owner or owner.key_text_digest in (digest_of(text), digest_of(None)):
            return
        if not owner.task.is_void and owner.task.status not in (Status.FAILED, Status.CANCELLED):
            other = repr(owner.task.row_key) if owner.task.key else "another"
            raise ConflictError(
                f"{entry.place}: its key differs only in case, spacing or leading zeros from"
                f" {other}, which {history(owner.task, self._name_of(owner.task))}. Write it the"
                " same way, or take the row out."
            )

    def conclude(self, left: Sequence[int], *, are_cancelled: bool) -> None:
        comparison = self._comparison
        fate = "does not run" if are_cancelled else "stays queued"
        for task in queries.tasks.by_keys(self._tx, left[:NOTES_PER_STATE]):
            cells = ", ".join(filter(None, task.spec_field("row").values()))
            named = f"Task {task.id!r}" + (f" ({cells:.80})" if cells else "")
            said = f"{named} is no longer in the file, and {fate}."
            note = RowNote(state=RowState.LEFT, id=task.id, key=task.row_key, message=said)
            comparison.rows.append(note)
        self._counts[RowState.LEFT] = len(left)
        comparison.counts = dict(+self._counts)
        comparison.left_cancelled = are_cancelled and bool(left)
        if self._done_at:
            comparison.first_done_at = to_datetime(min(self._done_at))
            comparison.last_done_at = to_datetime(max(self._done_at))
        if count := self._counts[RowState.AMBIGUOUS]:
            named_rows = [n.message for n in comparison.rows if n.state == RowState.AMBIGUOUS]
            more = count - _NAMED_IN_A_REFUSAL
            comparison.refusal = "\n".join(
                [
                    *named_rows[:_NAMED_IN_A_REFUSAL],
                    *([f"The same goes for {more:,} more."] if more > 0 else []),
                    "Nothing was queued. If that is the same work, add --done-before skip. If it is"
                    " to be done again, add --done-before run.",
                ]
            )
