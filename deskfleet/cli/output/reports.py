"""Prints lists of batches and tasks, a batch's report and the fleet's status."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from deskfleet.cli.output.holds import HoldKey, by_key, list_kinds, say_holds, show_holds
from deskfleet.cli.output.inbox import describe_counts
from deskfleet.cli.output.progress import (
    counts_apart,
    counts_line,
    describe_ending,
    spending,
    status_of,
)
from deskfleet.cli.output.replay_summary import routine_lines, totals_lines
from deskfleet.cli.output.terminal import (
    dollars,
    duration,
    local_minute,
    percent,
    say,
    show,
    show_table,
)
from deskfleet.schema.api import Batch, BatchReport, Fleet, Hold, Spread
from deskfleet.schema.pools import Pool
from deskfleet.schema.result import Reason, Result, Status


def show_batches(batches: Iterator[Batch]) -> None:
    if (first := next(batches, None)) is None:
        say("There are no batches yet.")
        return
    shown = (Status.SUCCEEDED, "with an outcome", Status.FAILED, Status.CANCELLED)
    holds: dict[HoldKey, Hold] = {}

    def row(batch: Batch) -> list[str]:
        holds.update(by_key(batch.holds))
        counts = counts_apart(batch.counts, batch.breakdown)
        cells = [f"{counts[name]:,}" for name in shown]
        if counts["rehearsed"]:
            cells[0] += f" (+{counts['rehearsed']:,} rehearsed)"
        return [
            batch.name,
            local_minute(batch.created_at),
            f"{batch.total:,}",
            *cells,
            f"{batch.unfinished:,}",
            dollars(batch.cost_usd + batch.unconfirmed_usd),
            list_kinds(batch.holds),
        ]

    endings = ["Succeeded", "Outcome", "Failed", "Cancelled"]
    show_table(
        ["Batch", "Created", "Tasks", *endings, "Left", "Cost", "Hold"],
        map(row, chain([first], batches)),
    )
    say_holds(holds.values())


def show_tasks(results: Iterator[Result]) -> None:
    if (first := next(results, None)) is None:
        say("No task matches.")
        return
    show_table(
        ["Task", "Status", "Acted", "Verified", "Steps", "Time", "Cost", "Answer or reason"],
        (
            [
                result.id,
                status_of(result),
                "yes" if result.acted else "no",
                "yes" if result.verified else "no",
                str(result.steps),
                duration(result.duration_s),
                dollars(result.cost_usd),
                describe_ending(result, 60),
            ]
            for result in chain([first], results)
        ),
    )


def show_batch(batch: Batch) -> None:
    show(f"{batch.name}: {counts_line(batch)}", "bold")
    if batch.job:
        show(f"Job: {batch.job}")
    if batch.max_cost_usd is not None:
        show(f"Budget: {dollars(batch.max_cost_usd)}")
    if batch.max_running is not None:
        show(f"At most {batch.max_running:,} at once")
    show_holds(batch.holds)


def show_report(report: BatchReport, fleet_flags: str = "") -> None:
    show_batch(batch := report.batch)
    succeeded = counts_apart(batch.counts, batch.breakdown)[Status.SUCCEEDED] - report.duplicates
    spent_usd = batch.cost_usd + batch.unconfirmed_usd
    for word, count in (("Succeeded", succeeded), ("Verified", report.verified)):
        each = f", at {dollars(spent_usd / count)} each" if count else ""
        show(f"{word}: {count:,}{each}")
    if report.duplicates:
        show(f"Done in other batches, at no cost here: {report.duplicates:,}")
    if report.read_back_usd:
        show(f"Spent on reading back: {dollars(report.read_back_usd)}")
    show(f"Steps: {report.steps:,}")
    show("Tokens: " + ", ".join(f"{count:,} {kind}" for kind, count in report.tokens))
    if report.tokens.prompt:
        show(f"Read from the cache: {percent(report.tokens.cache_read / report.tokens.prompt)}")
    for line in totals_lines(report.replayed):
        show(line)
    for text, style in routine_lines(report.routine, fleet_flags) if report.routine else ():
        show(text, style)

    spreads: dict[str, Spread | None] = {"Task time": report.task_seconds}
    spreads |= {f"Step time, {phase}": spread for phase, spread in report.step_seconds.items()}
    rows = [
        [name, *(f"{seconds:,.2f} s" for _, seconds in spread)]
        for name, spread in spreads.items()
        if spread
    ]
    if report.task_cost_usd:
        rows.insert(0, ["Task cost", *(dollars(cost) for _, cost in report.task_cost_usd)])
    if rows:
        show()
        show_table(["", "p50", "p90", "p99", "max"], rows)
    outcomes, failures = Counter(report.outcomes), Counter[str]()
    failures.update(report.failures)
    failures[Reason.GAVE_UP] -= outcomes.total()
    for heading, counts in (("Outcome", +outcomes), ("Reason", +failures)):
        if counts:
            show()
            show_table([heading, "Tasks"], ([name, f"{n:,}"] for name, n in counts.most_common()))


def show_fleet(fleet: Fleet) -> None:
    show(f"Project {fleet.project}, on deskfleet {fleet.version}", "bold")
    show(f"Provider: {fleet.provider}")
    counts = counts_apart(fleet.tasks, fleet.breakdown)
    tasks = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    show(f"Tasks: {tasks or 'none'}")
    show(f"Pods: {_pods(fleet)}")
    for pool in fleet.pools if fleet.pools[1:] else ():
        most = "not defined" if pool.max_pods is None else f"at most {pool.max_pods:,}"
        show(f"  Pool {pool.name}: {_pods(pool)}, {most}; {pool.queued:,} queued")
    budget = f" of {dollars(fleet.daily_budget_usd)}" if fleet.daily_budget_usd else ""
    show(f"Spent today: {spending(fleet.cost_today_usd, fleet.unconfirmed_today_usd)}{budget}")
    for limit in fleet.rate_limits:
        used = f"{limit.used_share:.0%} of {limit.per_minute:,.0f} {limit.kind} a minute"
        source = ", learned from refusals" if limit.learned else ""
        show(f"Rate limit of {limit.group}: {used}{source}")
    if fleet.inbox.total:
        show(f"Needs a person: {describe_counts(fleet.inbox)}. See `deskfleet inbox`.", "yellow")
    show_holds(fleet.holds)
    for warning in fleet.warnings:
        show(warning, "yellow")
    if fleet.pod_problem:
        show(f"Pods cannot start: {fleet.pod_problem}", "red")


def _pods(of: Fleet | Pool) -> str:
    states = ", ".join(f"{count:,} {state}" for state, count in of.pods.items())
    return f"{states}; {of.pods_wanted:,} wanted"
