"""Prints progress and results while a batch runs."""

import time
from collections import Counter
from collections.abc import Mapping

from rich.live import Live
from rich.text import Text

from deskfleet.cli.output import terminal
from deskfleet.cli.output.holds import summarise_holds
from deskfleet.cli.output.terminal import counted, dollars, duration, say
from deskfleet.schema.api import Batch, Breakdown, Hold
from deskfleet.schema.result import Result, Status

_BAR_WIDTH = 20
_LOG_EVERY_S = 30
_SAID = ("running", "waiting", "rehearsed", "with an outcome", "failed", "cancelled")
_ALWAYS_SAID = ("running", "failed")


def seconds_left(unfinished: int, finished_here: int, elapsed_s: float) -> float | None:
    """Estimated from the tasks that finished while this command watched."""
    return unfinished * elapsed_s / finished_here if finished_here and unfinished else None


def counts_apart(counts: Mapping[Status, int], breakdown: Breakdown) -> Counter[str]:
    """Each task once, with a rehearsal as no success and an outcome as no failure."""
    apart = Counter({str(status): count for status, count in counts.items()})
    apart[Status.SUCCEEDED] -= breakdown.rehearsed
    apart[Status.FAILED] -= breakdown.turned_down
    apart.update({"rehearsed": breakdown.rehearsed, "with an outcome": breakdown.turned_down})
    return apart


def spending(cost_usd: float, unconfirmed_usd: float) -> str:
    """The sum that budgets go by."""
    doubt = f" ({dollars(unconfirmed_usd)} of it unconfirmed)" if unconfirmed_usd else ""
    return dollars(cost_usd + unconfirmed_usd) + doubt


def counts_line(batch: Batch, left_s: float | None = None) -> str:
    counts = counts_apart(batch.counts, batch.breakdown)
    parts = [f"{counts[Status.SUCCEEDED]:,}/{batch.total:,} done"]
    parts += [f"{counts[name]:,} {name}" for name in _SAID if counts[name] or name in _ALWAYS_SAID]
    parts.append(spending(batch.cost_usd, batch.unconfirmed_usd))
    if left_s is not None:
        parts.append(f"about {duration(left_s)} left")
    return ", ".join(parts)


def status_of(result: Result) -> Text:
    """An outcome is the application's answer, and a rehearsal's success is none."""
    if result.outcome:
        return Text("outcome", "yellow")
    if result.rehearsal and result.status == Status.SUCCEEDED:
        return Text("rehearsed", "yellow")
    return terminal.status_text(result.status)


def describe_ending(result: Result, longest: int = 100) -> str:
    if result.outcome and result.outcome in (result.message or "")[:longest]:
        return terminal.one_line(result.message or "", 3 * longest)
    if cause := result.outcome or result.reason:
        return terminal.one_line(f"{cause}: {result.message or ''}", 3 * longest)
    if result.duplicate_of and not result.status.is_final:
        return terminal.one_line(f"Waits for {result.duplicate_of}.", 3 * longest)
    answer = terminal.one_line(result.answer or "", longest)
    return (
        f"{answer} Note: {terminal.one_line(result.message, 3 * longest)}"
        if result.message
        else answer
    )


def result_line(result: Result, with_ending: bool = True) -> Text:
    details = [counted(result.steps, "step"), duration(result.duration_s), dollars(result.cost_usd)]
    if result.replayed_steps:
        is_whole = result.replayed_steps == result.steps
        details[0] += " replayed" if is_whole else f", {result.replayed_steps:,} replayed"
    if result.read_back_steps:
        details[2] += f" with {dollars(result.read_back_usd)} to read back"
    if result.duplicate_of:
        details = [f"duplicate of {result.duplicate_of}"]
    if result.rehearsal and result.status != Status.SUCCEEDED:
        details.insert(0, "rehearsal")
    if result.verified:
        details.insert(0, "verified")
    status = status_of(result)
    status.align("left", len(Status.SUCCEEDED))
    parts = [
        status,
        terminal.plain(result.id, "bold"),
        terminal.plain(f"({', '.join(details)})", "dim"),
    ]
    if with_ending and (ending := describe_ending(result)):
        parts.append(terminal.plain(ending))
    return Text(" ").join(parts)


class ProgressLine:
    """Updates in place at a terminal. Elsewhere it prints a line every 30 seconds."""

    def __init__(self) -> None:
        self._done_before: int | None = None
        self._started = self._logged = time.monotonic()
        self._live: Live | None = None

    def update(self, batch: Batch, holds: list[Hold]) -> None:
        now, done = time.monotonic(), batch.total - batch.unfinished
        if self._done_before is None:
            self._done_before = done
        left_s = seconds_left(batch.unfinished, done - self._done_before, now - self._started)
        line = (
            f"{counts_line(batch)}, {summarise_holds(holds)}"
            if holds
            else counts_line(batch, left_s)
        )
        if terminal.stderr.is_interactive:
            if self._live is None:
                self._live = Live(
                    console=terminal.stderr,
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                )
                self._live.start()
            filled = _BAR_WIDTH * done // max(batch.total, 1)
            bar = Text.assemble(
                ("━" * filled, "green"), ("─" * (_BAR_WIDTH - filled), "dim"), " ", line
            )
            self._live.update(bar, refresh=True)
        elif now - self._logged >= _LOG_EVERY_S:
            self._logged = now
            say(line)

    def hide(self) -> None:
        """Clear the line until the next update, so that others can use the terminal."""
        if self._live:
            self._live.stop()
            self._live = None
