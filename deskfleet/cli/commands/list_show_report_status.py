"""The commands that look at work: `list`, `show`, `report` and `status`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from deskfleet.cli.commands.options import AsJson, BatchName, FromDatabase, FromDir, choice
from deskfleet.cli.connection import data_dir_flag, look, resolve_data_dir
from deskfleet.cli.output import terminal
from deskfleet.cli.output.terminal import SetupError, dollars, duration, say, show_json, show_table

if TYPE_CHECKING:
    from deskfleet.schema.api import Batch, Hold, Spread
    from deskfleet.schema.result import Result


def list_(
    batch: Annotated[
        str | None, Argument(metavar="[BATCH]", help="List this batch's tasks.")
    ] = None,
    status: Annotated[str | None, Option(metavar="NAME", help="Only with this status.")] = None,
    reason: Annotated[str | None, Option(metavar="NAME", help="Only with this reason.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Only with this label.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N.")] = None,
    as_json: AsJson = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """List the batches, or one batch's tasks."""
    from deskfleet.schema.result import Reason, Status

    if batch is None:
        if status or reason or label:
            raise SetupError("--status, --reason and --label choose among tasks: name a batch.")
        with look(data_dir, database) as client:
            batches = client.batches(limit=limit)
        show_json(batches) if as_json else _show_batches(batches)
        return
    if any("=" not in pair for pair in label or ()):
        raise SetupError("Write a label as KEY=VALUE.")
    with_status = choice(Status, status) if status else None
    with_reason = choice(Reason, reason) if reason else None
    labels = dict(pair.split("=", 1) for pair in label or ())
    with look(data_dir, database) as client:
        results = client.tasks(
            batch, status=with_status, reason=with_reason, labels=labels, limit=limit
        )
    show_json(results) if as_json else _show_tasks(results)


def _show_batches(batches: list["Batch"]) -> None:
    from deskfleet.schema.result import Status

    if not batches:
        say("There are no batches yet.")
        return
    shown = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)
    show_table(
        ["Batch", "Created", "Tasks", "Succeeded", "Failed", "Cancelled", "Left", "Cost", "Hold"],
        (
            [
                batch.name,
                f"{batch.created_at.astimezone():%Y-%m-%d %H:%M}",
                f"{batch.total:,}",
                *(f"{batch.counts.get(status, 0):,}" for status in shown),
                f"{batch.unfinished:,}",
                dollars(batch.cost_usd),
                batch.hold.kind if batch.hold and batch.unfinished else "",
            ]
            for batch in batches
        ),
    )


def _show_tasks(results: list["Result"]) -> None:
    from deskfleet.cli.output.progress import outcome_words

    if not results:
        say("No task matches.")
        return
    show_table(
        ["Task", "Status", "Acted", "Verified", "Steps", "Time", "Cost", "Answer or reason"],
        (
            [
                result.id,
                terminal.status_text(result.status),
                "yes" if result.acted else "no",
                "yes" if result.verified else "no",
                str(result.steps),
                duration(result.duration_s),
                dollars(result.cost_usd),
                outcome_words(result, 60),
            ]
            for result in results
        ),
    )


def show(
    batch: BatchName,
    task: Annotated[str | None, Argument(metavar="[ID]", help="The task's id.")] = None,
    as_json: AsJson = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Show a batch, or a task with every step and its last screen."""
    from deskfleet.cli.output.screenshots import Screens
    from deskfleet.cli.output.task_record import show_record

    with look(data_dir, database) as client:
        if task is None:
            found = client.batch(batch)
            show_json([found]) if as_json else show_batch(found)
            return
        record = client.record(batch, task)
        if as_json:
            show_json([record])
            return
        screen = Screens(client, resolve_data_dir(data_dir), batch).find(task, record.screenshot)
    show_record(record, screen, data_dir_flag(data_dir) if data_dir else "")


def show_batch(batch: "Batch") -> None:
    from deskfleet.cli.output.progress import counts_line

    terminal.show(f"{batch.name}: {counts_line(batch)}", "bold")
    if batch.unconfirmed_usd:
        terminal.show(f"Unconfirmed: up to {dollars(batch.unconfirmed_usd)} more")
    if batch.max_cost_usd is not None:
        terminal.show(f"Budget: {dollars(batch.max_cost_usd)}")
    if batch.max_running is not None:
        terminal.show(f"At most {batch.max_running:,} at once")
    show_hold(batch.hold)


def show_hold(hold: "Hold | None") -> None:
    if hold:
        terminal.show(terminal.hold_words(hold), "yellow")


def report(
    batch: BatchName,
    as_json: AsJson = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Give a batch's cost, latency percentiles and failures by reason."""
    from deskfleet.schema.result import Status

    with look(data_dir, database) as client:
        found = client.report(batch)
    if as_json:
        show_json([found])
        return
    show_batch(found.batch)
    succeeded = found.batch.counts.get(Status.SUCCEEDED, 0)
    for word, count in (("Succeeded", succeeded), ("Verified", found.verified)):
        each = f", at {dollars(found.batch.cost_usd / count)} each" if count else ""
        terminal.show(f"{word}: {count:,}{each}")
    terminal.show(f"Steps: {found.steps:,}")
    terminal.show("Tokens: " + ", ".join(f"{count:,} {kind}" for kind, count in found.tokens))
    if found.tokens.prompt:
        terminal.show(f"Read from the cache: {found.tokens.cache_read / found.tokens.prompt:.0%}")

    spreads: dict[str, Spread | None] = {"Task time": found.task_seconds}
    spreads |= {f"Step time, {phase}": spread for phase, spread in found.step_seconds.items()}
    rows = [
        [name, *(f"{seconds:,.2f} s" for _, seconds in spread)]
        for name, spread in spreads.items()
        if spread
    ]
    if found.task_cost_usd:
        rows.insert(0, ["Task cost", *(dollars(cost) for _, cost in found.task_cost_usd)])
    if rows:
        terminal.show()
        show_table(["", "p50", "p90", "p99", "max"], rows)
    if failures := [(count, reason) for reason, count in found.failures.items() if count]:
        terminal.show()
        by_count = sorted(failures, reverse=True)
        show_table(["Reason", "Tasks"], ([reason, f"{count:,}"] for count, reason in by_count))


def status(
    as_json: AsJson = False, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """Show the fleet's pods, spending, rate limits and any hold."""
    with look(data_dir, database) as client:
        fleet = client.fleet()
    if as_json:
        show_json([fleet])
        return
    terminal.show(f"Project {fleet.project}, on deskfleet {fleet.version}", "bold")
    tasks = ", ".join(f"{count:,} {status}" for status, count in fleet.tasks.items() if count)
    terminal.show(f"Tasks: {tasks or 'none'}")
    pods = ", ".join(f"{count:,} {state}" for state, count in fleet.pods.items())
    terminal.show(f"Pods: {pods}; {fleet.pods_wanted:,} wanted")
    budget = f" of {dollars(fleet.daily_budget_usd)}" if fleet.daily_budget_usd else ""
    terminal.show(f"Spent today: {dollars(fleet.cost_today_usd)}{budget}")
    for limit in fleet.rate_limits:
        used = f"{limit.used_share:.0%} of {limit.per_minute:,.0f} {limit.kind} a minute"
        terminal.show(f"Rate limit of {limit.group}: {used}")
    show_hold(fleet.hold)
    if fleet.pod_problem:
        terminal.show(f"Pods cannot start: {fleet.pod_problem}", "red")
