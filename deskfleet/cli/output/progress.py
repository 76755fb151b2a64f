"""What a person sees while a batch runs, and when it ends."""

import time
from collections import Counter
from collections.abc import Sequence

from rich.live import Live
from rich.text import Text

from deskfleet.cli.output.terminal import (
    counted,
    dollars,
    duration,
    notes,
    one_line,
    plain,
    say,
    status_text,
)
from deskfleet.schema.api import Batch
from deskfleet.schema.hosts import hosts_in_line, hosts_line
from deskfleet.schema.result import Result, Status

_BAR = 20
_LOG_EVERY_S = 30


def seconds_left(unfinished: int, finished_here: int, elapsed_s: float) -> float | None:
    """Judged from the tasks that finished while this command watched."""
    return unfinished * elapsed_s / finished_here if finished_here and unfinished else None


def counts_line(batch: Batch, left_s: float | None = None) -> str:
    parts = [f"{batch.total - batch.unfinished:,}/{batch.total:,} done"]
    for status in (Status.RUNNING, Status.WAITING, Status.FAILED):
        if (count := batch.counts.get(status, 0)) or status != Status.WAITING:
            parts.append(f"{count:,} {status}")
    parts.append(dollars(batch.cost_usd))
    if left_s is not None:
        parts.append(f"about {duration(left_s)} left")
    return ", ".join(parts)


def outcome_words(result: Result, longest: int = 100) -> str:
    if result.reason:
        return one_line(f"{result.reason}: {result.message or ''}", 3 * longest)
    answer = one_line(result.answer or "", longest)
    return f"{answer} Note: {one_line(result.message, 3 * longest)}" if result.message else answer


def result_line(result: Result, with_words: bool = True) -> Text:
    facts = [counted(result.steps, "step"), duration(result.duration_s), dollars(result.cost_usd)]
    if result.verified:
        facts.insert(0, "verified")
    status = status_text(result.status)
    status.align("left", len(Status.SUCCEEDED))
    parts = [status, plain(result.id, "bold"), plain(f"({', '.join(facts)})", "dim")]
    if with_words and (words := outcome_words(result)):
        parts.append(plain(words))
    return Text(" ").join(parts)


class Progress:
    """A line that updates at a terminal; elsewhere, a line now and then."""

    def __init__(self, batch: Batch) -> None:
        self._done_before = batch.total - batch.unfinished
        self._started = self._logged = time.monotonic()
        self._live: Live | None = None

    def update(self, batch: Batch) -> None:
        now, done = time.monotonic(), batch.total - batch.unfinished
        left_s = seconds_left(batch.unfinished, done - self._done_before, now - self._started)
        line = counts_line(batch, left_s)
        if notes.is_interactive:
            if self._live is None:
                self._live = Live(
                    console=notes, auto_refresh=False, transient=True, redirect_stdout=False
                )
                self._live.start()
            filled = _BAR * done // max(batch.total, 1)
            bar = Text.assemble(("━" * filled, "green"), ("─" * (_BAR - filled), "dim"), " ", line)
            self._live.update(bar, refresh=True)
        elif now - self._logged >= _LOG_EVERY_S:
            self._logged = now
            say(line)

    def hide(self) -> None:
        """Clear the line until the next update, so that others can use the terminal."""
        if self._live:
            self._live.stop()
            self._live = None


def summarise(batch: Batch, results: Sequence[Result]) -> None:
    succeeded = batch.counts.get(Status.SUCCEEDED, 0)
    verified = sum(result.verified for result in results)
    parts = [f"{succeeded:,} of {batch.total:,} succeeded ({verified:,} verified by a check)"]
    parts += [
        f"{batch.counts[status]:,} {status}"
        for status in Status
        if status != Status.SUCCEEDED and batch.counts.get(status)
    ]
    cost = dollars(batch.cost_usd)
    if batch.unconfirmed_usd:
        cost += f", and up to {dollars(batch.unconfirmed_usd)} unconfirmed"
    say()
    style = "bold green" if succeeded == batch.total else "bold"
    say(f"{batch.name}: {', '.join(parts)}. Cost: {cost}.", style)

    failed = [result for result in results if result.status == Status.FAILED]
    for reason, count in Counter(result.reason for result in failed).most_common():
        acted = sum(result.acted for result in failed if result.reason == reason)
        say(f"  {reason}: {count:,}" + (f" ({acted:,} had acted)" if acted else ""))
    if noted := sum(bool(each.message) for each in results if each.status == Status.SUCCEEDED):
        say(f"  succeeded with a message to read: {noted:,}")
    if hosts := [host for result in results for host in hosts_in_line(result.message or "")]:
        say("Hosts were refused. If the job needs them and you trust them, give it this line:")
        say(hosts_line(hosts), "bold")


def project_cost(results: Sequence[Result], whole: int) -> None:
    """Say what a batch of `whole` tasks would cost, from those that were tried."""
    costs = [result.cost_usd for result in results if result.status.is_final and result.steps]
    if costs:
        mean = sum(costs) / len(costs)
        say(
            f"At {dollars(mean)} a task, all {whole:,} would cost about {dollars(mean * whole)} "
            f"({dollars(min(costs) * whole)} to {dollars(max(costs) * whole)} at the cheapest and "
            f"dearest of {len(costs):,} tried). Leave out --limit to run the rest."
        )
