"""Says why a batch starts nothing though no hold stops it, and ends a wait that cannot end."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from deskfleet.cli.output.terminal import counted, duration, say
from deskfleet.client import Client
from deskfleet.schema.api import Batch
from deskfleet.schema.result import Result, Status

_LOOK_EVERY_S = 3


def count_in_progress(batch: Batch) -> int:
    return batch.unfinished - batch.counts.get(Status.QUEUED, 0)


@dataclass
class IdleRows:
    client: Client
    is_being_run: Callable[[Batch], bool]
    """Whether something will start the queued tasks of that other batch."""
    take_back: Callable[[], object] | None = None
    """Submits the file again."""
    _looked_at: float = field(default_factory=time.monotonic)
    _said: set[str] = field(default_factory=set)
    _left_waiting: int | None = None
    """How many were queued when rows were last taken back."""

    def check(self, batch: Batch, clear_line: Callable[[], None]) -> str | None:
        """Called after each poll. Returns why to stop, if waiting is of no use."""
        if count_in_progress(batch) or batch.hold:
            self._looked_at, self._left_waiting = time.monotonic(), None
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S:
            return None
        owners, in_doubt = self._what_they_wait_for(batch)
        self._looked_at = time.monotonic()
        queued, names = batch.counts.get(Status.QUEUED, 0), ", ".join(owners)
        if in_doubt:
            self._say_once(self._describe_wait(in_doubt), clear_line)
        if in_doubt or not owners:
            return None
        others = map(self.client.batch, owners)
        if any(count_in_progress(other) or self.is_being_run(other) for other in others):
            self._say_once(
                f"Waiting for batch {names}, which has the same rows. They run only there, and "
                "this batch gets their results.",
                clear_line,
            )
            return None
        if self.take_back is None or self._left_waiting == queued:
            return (
                f"Stopped waiting: nothing runs batch {names}, which has {counted(queued, 'row')} "
                "of this file. Let it continue, or submit this file again to take them back."
            )
        self._say_once(f"Nothing runs batch {names}, so its rows move here.", clear_line)
        self._left_waiting = queued
        self.take_back()
        return None

    def _what_they_wait_for(self, batch: Batch) -> tuple[list[str], list[Result]]:
        """The batches that own queued rows, and the rows in doubt. Neither, if one can start."""
        owners: dict[str, None] = {}
        in_doubt = []
        for result in self.client.iter_tasks(batch.name, status=Status.QUEUED):
            if result.duplicate_of:
                owners[result.duplicate_of.partition("/")[0]] = None
            elif result.acted:
                in_doubt.append(result)
            else:
                return [], []
        return list(owners), in_doubt

    def _describe_wait(self, results: list[Result]) -> str | None:
        task = self.client.record(results[0].batch, results[0].id).task
        if not task.already_done:
            return None
        more = f" and {len(results) - 1:,} more" if len(results) > 1 else ""
        return (
            f"{task.id}{more} had acted. Waiting up to {duration(task.already_done_wait_s)} "
            "(already_done_wait_s) for that to show in the application, before asking already_done."
        )

    def _say_once(self, text: str | None, clear_line: Callable[[], None]) -> None:
        if text and text not in self._said:
            self._said.add(text)
            clear_line()
            say(text, "yellow")
