"""Prints the results of a file's rows as they arrive, until they end or the wait is stopped."""

import time
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass

from deskfleet.cli.batch.approval_prompt import ApprovalPrompt
from deskfleet.cli.batch.confirmation import say_how_to_confirm
from deskfleet.cli.batch.idle_rows import IdleRows
from deskfleet.cli.batch.routine_news import RoutineNews, may_replay
from deskfleet.cli.batch.submission import FileSubmission
from deskfleet.cli.output.comparison import say_done_before
from deskfleet.cli.output.holds import announce_changes, hold_changes, is_of_one_login
from deskfleet.cli.output.progress import ProgressLine, result_line
from deskfleet.cli.output.summary import count_set_aside, show_summary
from deskfleet.cli.output.terminal import say, show, show_json
from deskfleet.client import Client
from deskfleet.schema.api import Batch, Breakdown, Hold, HoldKind, Submitted
from deskfleet.schema.job import Comparison
from deskfleet.schema.result import Result, Status

_POLL_S = 0.5
_WARNINGS_EVERY_S = 10


@dataclass(frozen=True)
class EarlyStop:
    """Why a command ends with tasks unfinished."""

    message: str
    exit_status: int = 1


@dataclass(frozen=True)
class BatchOutcome:
    comparison: Comparison
    results: list[Result]
    """Of the rows that the file holds. Its batch may have others."""
    stop: EarlyStop | None = None

    @property
    def exit_status(self) -> int:
        if self.stop:
            return self.stop.exit_status
        succeeded = all(result.status == Status.SUCCEEDED for result in self.results)
        return 0 if succeeded and not count_set_aside(self.comparison) else 1


class _Ended:
    """The final results of the file's rows so far, with running counts for the progress line."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = set(ids)
        self.results: dict[str, Result] = {}
        self._breakdown: Counter[str] = Counter()
        self._statuses: Counter[Status] = Counter()

    def add(self, result: Result) -> None:
        if earlier := self.results.get(result.id):
            self._count(earlier, -1)
        self.results[result.id] = result
        self._count(result, 1)

    def _count(self, result: Result, sign: int) -> None:
        self._statuses[result.status] += sign
        if result.outcome:
            self._breakdown["turned_down"] += sign
        elif result.rehearsal and result.status == Status.SUCCEEDED:
            self._breakdown["rehearsed"] += sign

    @property
    def missing(self) -> int:
        return len(self.ids) - len(self.results)

    def part_of(self, batch: Batch) -> Batch:
        """The batch as if it held only these rows."""
        counts = {
            status: batch.counts.get(status, 0) for status in (Status.RUNNING, Status.WAITING)
        }
        counts[Status.QUEUED] = self.missing - sum(counts.values())
        own = {"counts": counts | self._statuses, "breakdown": Breakdown(**self._breakdown)}
        return batch.model_copy(update=own | {"total": len(self.ids)})


class _Warnings:
    """Says each of the fleet's warnings once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._said: set[str] = set()
        self._due_at = time.monotonic() + _WARNINGS_EVERY_S

    def poll(self, make_room: Callable[[], None], *, is_last: bool = False) -> None:
        if time.monotonic() < self._due_at and not is_last:
            return
        self._due_at = time.monotonic() + _WARNINGS_EVERY_S
        for warning in self._client.fleet().warnings:
            if warning not in self._said:
                self._said.add(warning)
                make_room()
                say(warning, "yellow")


def follow(
    client: Client,
    submission: FileSubmission,
    sent: Submitted,
    *,
    as_json: bool,
    prompt: ApprovalPrompt,
    idle: IdleRows,
    should_stop: Callable[[Batch], EarlyStop | None],
    on_result: Callable[[Result], None] = lambda result: None,
    unannounced: Container[HoldKind] = (),
    starts_the_batch: bool = False,
    fleet_flags: str = "",
) -> BatchOutcome:
    """A command that `starts_the_batch` stays until all of it has ended, not only its own rows."""
    batch: Batch = sent
    progress, ended, warnings = ProgressLine(), _Ended(sent.comparison.ids), _Warnings(client)
    unprinted: list[Result] = []
    announced: list[Hold] = []
    cursor, seen, stop = 0, 0, None
    finished_before = sent.total - sent.unfinished
    news = RoutineNews(client, sent.name, fleet_flags) if may_replay(submission.file) else None

    def print_results() -> None:
        progress.hide()
        for result in unprinted:
            show_json([result]) if as_json else show(result_line(result))
        unprinted.clear()

    def announce_holds() -> None:
        holds = [hold for hold in batch.holds if hold.kind not in unannounced]
        if any(hold_changes(announced, holds)):
            progress.hide()
            announce_changes(announced, holds)
        announced[:] = holds

    try:
        while True:
            page = client.finished(batch.name, after=cursor, wait_s=_POLL_S)
            batch, cursor = page.batch, page.cursor
            for result in page.results:
                seen += 1
                if result.id not in ended.ids:
                    continue
                ended.add(result)
                # To a person, an earlier run's lines would look like work done a second time.
                if as_json or seen > finished_before:
                    unprinted.append(result)
                on_result(result)
            if not prompt.current:
                announce_holds()
            if unprinted and not prompt.current:
                print_results()
            if page.more:
                continue
            if not batch.unfinished or not (ended.missing or starts_the_batch):
                break
            if stop := should_stop(batch):
                break
            if why := idle.check(batch, progress.hide):
                stop = EarlyStop(why)
                break
            waiting = client.approvals() if batch.counts.get(Status.WAITING) else []
            prompt.poll([each for each in waiting if each.batch == batch.name], progress.hide)
            if news and not prompt.current:
                news.poll(progress.hide)
            if not prompt.current:
                warnings.poll(progress.hide)
                stopping = [hold for hold in announced if not is_of_one_login(hold)]
                progress.update(ended.part_of(batch), stopping)
    finally:
        prompt.close()
        print_results()

    results = ended.results
    if stop or ended.missing:
        for result in client.iter_tasks(batch.name):
            if result.id in ended.ids:
                if as_json and result.id not in results:
                    show_json([result])
                results[result.id] = result
    outcome = BatchOutcome(sent.comparison, list(results.values()), stop)
    show_summary(sent.comparison, outcome.results)
    warnings.poll(progress.hide, is_last=True)
    if news:
        news.sum_up()
    say_done_before(sent.comparison, submission.file, submission.values)
    say_how_to_confirm(sent.comparison, fleet_flags)
    if stop:
        say(stop.message, "yellow")
    return outcome
