"""Prints how a file's rows compare with those that the fleet knows."""

import shlex
from collections.abc import Mapping
from datetime import UTC, datetime

from deskfleet.cli.output.terminal import counted, local_minute, one_line, say
from deskfleet.schema.job import Comparison, RowNote, RowState
from deskfleet.taskfiles import TaskFile

_WORDS = {
    RowState.NEW: "new",
    RowState.QUEUED: "still queued",
    RowState.RUNNING: "already running",
    RowState.DONE: "done before",
    RowState.CHANGED: "changed",
    RowState.CONFLICT: "in conflict",
    RowState.UNCONFIRMED: "to confirm",
    RowState.FAILED: "failed or cancelled before",
    RowState.AMBIGUOUS: "also in another batch",
}
_ALWAYS_IN_A_PREVIEW = (RowState.NEW, RowState.DONE, RowState.CHANGED, RowState.CONFLICT)
_NAMED = (RowState.LEFT, RowState.CONFLICT, RowState.UNCONFIRMED, RowState.FAILED)
FEW = 10


def notes_of(comparison: Comparison, state: RowState) -> list[RowNote]:
    return [note for note in comparison.rows if note.state == state]


def say_comparison(
    comparison: Comparison, noun: str, fleet_flags: str = "", *, is_preview: bool = False
) -> None:
    counts = comparison.counts
    if line := _version_line(comparison):
        say(line)
    parts = [
        f"{counts.get(state, 0):,} {words}"
        for state, words in _WORDS.items()
        if counts.get(state) or (is_preview and state in _ALWAYS_IN_A_PREVIEW)
    ]
    total = sum(counts.get(state, 0) for state in _WORDS)
    size = f"would have {counted(total, 'task')}" if is_preview else f"gets {counted(total, noun)}"
    say(f"Batch {comparison.batch} {size}: {', '.join(parts)}.")
    for remark in comparison.notes:
        say(remark, "yellow")
    for state in _NAMED:
        if count := counts.get(state):
            say(f"{_heading(state)}: {counted(count, noun)}", "yellow")
            named = notes_of(comparison, state)[:FEW]
            for note in named:
                # Such a message ends with a command, and the fleet cannot know how it is reached.
                flags = fleet_flags if ": deskfleet retry " in note.message else ""
                say(f"  {one_line(note.message, 2000)}{flags}")
            if count > len(named):
                say(f"  And {count - len(named):,} more.")


def _version_line(comparison: Comparison) -> str | None:
    job, version = comparison.job, comparison.version
    if comparison.is_new_version and version != 1:
        name = f"Job {job}" if job else "The job"
        return f"{name} has changed: rows that have not started take version {version}."
    return f"Job {job}, version {version}." if job else None


def _heading(state: RowState) -> str:
    if state == RowState.LEFT:
        return "Left the file"
    if state == RowState.FAILED:
        return "Not run again without `deskfleet retry`"
    return f"{_WORDS[state].capitalize()}, and not run"


def say_done_before(comparison: Comparison, file: TaskFile, values: Mapping[str, str]) -> None:
    """So that last week's results are not taken for this week's. `values` are those of --set."""
    if not (count := comparison.counts.get(RowState.DONE)):
        return
    rows = counted(count, "row" if file.rows else "task")
    when = _when(comparison.first_done_at, comparison.last_done_at)
    verb = "was" if count == 1 else "were"
    say(f"{rows} {verb} done before{when}, and not run again.", "yellow")
    say(f"  {_for_a_new_period(file, values)}")


def _when(first: datetime | None, last: datetime | None) -> str:
    if not (first and last):
        return ""
    start, end = local_minute(first), local_minute(last)
    days = (datetime.now(UTC) - last).days
    ago = f" ({counted(days, 'day')} ago)" if days > 0 else ""
    return f", on {end}{ago}" if start == end else f", between {start} and {end}{ago}"


def _for_a_new_period(file: TaskFile, values: Mapping[str, str]) -> str:
    key = str((file.job or {}).get("key") or "")
    if not key:
        again = " --done-before run" if file.job else ""
        return f"To do the same work again, as for a new period, add: --batch NEW_NAME{again}"
    for name, value in values.items():
        if name.casefold() in key.casefold():
            given = shlex.quote(f"{name}={value}")
            return f"For a new period, give another value than in --set {given}."
    return (
        "If this is a new period of work that recurs, the key needs the period: make it a new job "
        f'with key: "{{period}}/{key}", and add --set period=VALUE.'
    )
