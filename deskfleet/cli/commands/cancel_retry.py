"""The commands that change work under way: cancel, retry, pause, budgets and approvals."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from deskfleet.cli.commands.list_show_report_status import show_batch, show_hold
from deskfleet.cli.commands.options import AsJson, BatchName, FromDatabase, FromDir, TaskId, choice
from deskfleet.cli.connection import connect, data_dir_flag, look, resolve_data_dir
from deskfleet.cli.output.terminal import SetupError, counted, say, show, show_json

if TYPE_CHECKING:
    from deskfleet.schema.api import Approval

TaskIds = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Only these tasks.")]
BatchOrFleet = Annotated[
    str | None, Argument(metavar="[BATCH]", help="A batch. Without one, the whole fleet.")
]
Note = Annotated[str, Option(metavar="TEXT", help="For the model: an answer, or why not.")]
Labels = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Only with this label; repeat it.")
]
Which = Annotated[
    str | None,
    Option(metavar="N.N", help="The question that you read, as `deskfleet approvals` gives it."),
]


def cancel(
    batch: BatchName,
    ids: TaskIds = None,
    status: Annotated[
        str | None, Option(metavar="NAME", help="Only queued, running or waiting ones.")
    ] = None,
    label: Labels = None,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Cancel a batch's unfinished tasks, or some of them."""
    from deskfleet.schema.result import Status

    with_status, labels = None if status is None else choice(Status, status), _labels(label)
    with connect(data_dir, database) as client:
        # A mistyped id refuses the whole command.
        for task in ids or ():
            client.result(batch, task)
        each: list[str | None] = [*ids] if ids else [None]
        changes = [client.cancel(batch, task, status=with_status, labels=labels) for task in each]
    show(f"Cancelled {counted(sum(change.count for change in changes), 'task')}.")


def retry(
    batch: BatchName,
    ids: TaskIds = None,
    reason: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only with this reason; repeat it.")
    ] = None,
    label: Labels = None,
    include_acted: Annotated[
        bool,
        Option(
            "--include-acted",
            metavar="",
            help="Also tasks that acted, whose work may be done twice.",
        ),
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", metavar="", help="Count the tasks, and queue none.")
    ] = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Queue a batch's failed tasks again."""
    from deskfleet.schema.result import Reason

    reasons = [choice(Reason, name) for name in reason] if reason else None
    labels = _labels(label)
    with (look if dry_run else connect)(data_dir, database) as client:
        changed = (client.preview_retry if dry_run else client.retry)(
            batch, ids=ids or None, reasons=reasons, labels=labels, include_acted=include_acted
        )
    queued, left = ("Would queue", "Would leave") if dry_run else ("Queued", "Left")
    show(f"{queued} {counted(changed.count, 'task')} again.")
    if changed.skipped_acted:
        show(
            f"{left} {counted(changed.skipped_acted, 'task')} that had acted, since the work may "
            "be done. Look with `deskfleet show`, then add --include-acted.",
            "yellow",
        )
    if changed.count and not dry_run:
        say("A served fleet starts them by itself. After `deskfleet run`, run the same file again.")


def _labels(pairs: list[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise SetupError("Write a label as KEY=VALUE.")
        if labels.setdefault(name, value) != value:
            raise SetupError(f"A task must have every --label, and none has two values of {name}.")
    return labels


def pause(
    batch: BatchOrFleet = None, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """Start no more tasks of a batch, or of the fleet. Running ones finish."""
    with connect(data_dir, database) as client:
        client.pause_fleet() if batch is None else client.pause(batch)
    show(f"Paused {batch or 'the fleet'}.")


def resume(
    batch: BatchOrFleet = None, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """Lift a pause, whether by hand, after failures or for an account problem."""
    with connect(data_dir, database) as client:
        hold = (client.resume_fleet() if batch is None else client.resume(batch)).hold
    show(f"Resumed {batch or 'the fleet'}.")
    show_hold(hold)


def budget(
    batch: BatchName,
    max_cost_usd: Annotated[
        str | None, Option(metavar="X", help="The budget in dollars, or `none`.")
    ] = None,
    max_running: Annotated[
        str | None, Option(metavar="N", help="The most tasks at once, or `none`.")
    ] = None,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Change what a batch may spend, or how many of its tasks run at once."""
    from deskfleet.schema.api import BatchChange

    given = {"max_cost_usd": max_cost_usd, "max_running": max_running}
    change = BatchChange.model_validate(
        {name: None if text == "none" else text for name, text in given.items() if text is not None}
    )
    with connect(data_dir, database) as client:
        if max_running is not None:
            client.set_max_running(batch, change.max_running)
        if max_cost_usd is not None:
            client.set_budget(batch, change.max_cost_usd)
        show_batch(client.batch(batch))


def approvals(
    as_json: AsJson = False, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """List what waiting tasks ask."""
    from deskfleet.cli.batch.approval_prompt import describe, how_to_decide

    with look(data_dir, database) as client:
        waiting = client.approvals()
    if as_json:
        show_json(waiting)
        return
    for approval in waiting:
        show(describe(approval))
        show(how_to_decide(approval, _where(data_dir, database)))
    if not waiting:
        say("No task is waiting.")


def approve(
    batch: BatchName,
    task: TaskId,
    question: Which = None,
    note: Note = "",
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Allow what a task waits to do, or answer its question with --note."""
    _decide(True, batch, task, question, note, data_dir, database)


def deny(
    batch: BatchName,
    task: TaskId,
    question: Which = None,
    note: Note = "",
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Refuse what a task waits to do."""
    _decide(False, batch, task, question, note, data_dir, database)


def _decide(
    approved: bool,
    batch: str,
    task: str,
    question: str | None,
    note: str,
    data_dir: FromDir,
    database: FromDatabase,
) -> None:
    from deskfleet.cli.batch.approval_prompt import describe, question_name

    with connect(data_dir, database) as client:
        record = client.record(batch, task)
        asked = {question_name(a): a for attempt in record.attempts for a in attempt.approvals}
        named = asked.get(question or "")
        if named is None or named.ending:
            why = f"Task {task} has no question {question}."
            if question is None:
                why = "Name the question that you have read, with --question."
            now = _open_question(list(asked.values()), _where(data_dir, database))
            now = now or f"Task {task} asks nothing now; its status is {record.result.status}."
            raise SetupError(f"Nothing was decided. {named.ending if named else why}\n{now}")
        (client.approve if approved else client.deny)(named, note)
    show(describe(named))
    show("Approved." if approved else "Denied.", "bold")


def _open_question(asked: list["Approval"], where: str) -> str:
    from deskfleet.cli.batch.approval_prompt import describe, how_to_decide

    return "\n".join(f"{describe(a)}\n{how_to_decide(a, where)}" for a in asked if not a.decision)


def _where(data_dir: FromDir, database: FromDatabase) -> str:
    return data_dir_flag(resolve_data_dir(data_dir)) if data_dir or database else ""
