"""Says what a job's routine will do in a run, and what becomes of it while the run goes on."""

import time
from collections.abc import Callable, Iterator

from deskfleet.cli.output.replay_summary import (
    StyledLine,
    approval_lines,
    last_withdrawn,
    routine_lines,
    totals_lines,
    withdrawal_lines,
)
from deskfleet.cli.output.terminal import say
from deskfleet.client import Client, FleetError
from deskfleet.schema.job import Comparison
from deskfleet.schema.routine_api import JobRoutine, RoutineHistory, RoutineState, RoutineVersion
from deskfleet.taskfiles import TaskFile
from deskfleet.taskfiles.job_template import settings_of

_ASK_EVERY_S = 3


def may_replay(file: TaskFile) -> bool:
    job = file.job or {}
    return bool(file.rows and job.get("check")) and settings_of(job).replay != "off"


def stored_routine(client: Client, comparison: Comparison) -> RoutineHistory | None:
    """None if the fleet does not know the job yet."""
    try:
        return client.routine(comparison.job, batch=None if comparison.job else comparison.batch)
    except FleetError as error:
        if error.status != 404:
            raise
        return None


def forecast(file: TaskFile, routine: JobRoutine | None, is_edited: bool) -> str | None:
    """For a dry run."""
    job = file.job or {}
    if not file.rows or settings_of(job).replay == "off":
        return None
    if not job.get("check"):
        return "The job has no `check`, so it learns no routine, and the model does every row."
    if routine and routine.active:
        unless = ", unless this edit of the job retires it" if is_edited else ""
        return f"Version {routine.active.version} of its routine would replay the rows{unless}."
    if routine and routine.why_none and not is_edited:
        return f"The job has no routine now. {routine.why_none}"
    approved = " and you have approved it" if settings_of(job).replay == "approve" else ""
    return f"Once the job has learned a routine from verified rows{approved}, it replays the rest."


def _withdrawn(history: RoutineHistory) -> list[RoutineVersion]:
    return [each for each in history.versions if each.state == RoutineState.WITHDRAWN]


class RoutineNews:
    """A version that waits for approval must not go unmentioned until a long run has ended."""

    def __init__(self, client: Client, batch: str, fleet_flags: str) -> None:
        self._client, self._batch, self._flags = client, batch, fleet_flags
        before = self._ask()
        self._states = {each.version: each.state for each in before.versions}
        self._withdrawn_before = {each.version for each in _withdrawn(before)}
        if before.proposed:
            del self._states[before.proposed.version]

    def _ask(self) -> RoutineHistory:
        self._asked_at = time.monotonic()
        return self._client.routine(batch=self._batch)

    def poll(self, before_printing: Callable[[], None]) -> None:
        if time.monotonic() - self._asked_at < _ASK_EVERY_S:
            return
        for text, style in self._changes(self._ask()):
            before_printing()
            say(text, style)

    def _changes(self, history: RoutineHistory) -> Iterator[StyledLine]:
        for version in reversed(history.versions):
            if self._states.get(version.version) == version.state:
                continue
            self._states[version.version] = version.state
            if version.state == RoutineState.ACTIVE:
                yield f"Version {version.version} of the job's routine now replays rows.", "green"
            elif version.state == RoutineState.PROPOSED:
                yield from approval_lines(history, version.version, self._flags)
            elif version.state == RoutineState.WITHDRAWN:
                yield from withdrawal_lines(history, version, self._flags)

    def sum_up(self) -> None:
        """Prints the end of the summary. It repeats a withdrawal, which may have scrolled away."""
        history = self._ask()
        if history.versions:
            for line in totals_lines(self._client.report(self._batch).replayed):
                say(line)
        lines: list[StyledLine] = []
        for version in reversed(_withdrawn(history)):
            if version.version not in self._withdrawn_before and version != last_withdrawn(history):
                lines += withdrawal_lines(history, version, self._flags)
        for text, style in (*lines, *routine_lines(history, self._flags)):
            say(text, style)
