"""The commands that change work under way: cancel, retry, pause, budgets and approvals."""

from typing import Annotated

from typer import Argument, Option

from deskfleet.cli.connecting import connect
from deskfleet.cli.looking import show_batch, show_hold
from deskfleet.cli.options import AsJson, BatchName, FromDatabase, FromDir, TaskId, choice
from deskfleet.cli.terminal import SetupError, counted, say, show, show_json

TaskIds = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Only these tasks.")]
BatchOrFleet = Annotated[
    str | None, Argument(metavar="[BATCH]", help="A batch. Without one, the whole fleet.")
]
Note = Annotated[str, Option(metavar="TEXT", help="For the model: an answer, or why not.")]


def cancel(
    batch: BatchName, ids: TaskIds = None, data_dir: FromDir = None, database: FromDatabase = None
) -> None:
    """Cancel a batch's unfinished tasks, or some of them."""
    with connect(data_dir, database) as client:
        # A mistyped id refuses the whole command.
        for task in ids or ():
            client.result(batch, task)
        changes = [client.cancel(batch, task) for task in ids] if ids else [client.cancel(batch)]
    show(f"Cancelled {counted(sum(change.count for change in changes), 'task')}.")


def retry(
    batch: BatchName,
    ids: TaskIds = None,
    reason: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only with this reason; repeat it.")
    ] = None,
    include_acted: Annotated[
        bool,
        Option(
            "--include-acted",
            metavar="",
            help="Also tasks that acted, whose work may be done twice.",
        ),
    ] = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Queue a batch's failed tasks again."""
    from deskfleet.result import Reason

    reasons = [choice(Reason, name) for name in reason] if reason else None
    with connect(data_dir, database) as client:
        changed = client.retry(batch, ids=ids or None, reasons=reasons, include_acted=include_acted)
    show(f"Queued {counted(changed.count, 'task')} again.")
    if changed.skipped_acted:
        show(
            f"Left {counted(changed.skipped_acted, 'task')} that had acted, since the work may be "
            "done. Look with `deskfleet show`, then add --include-acted.",
            "yellow",
        )
    if changed.count:
        say("A served fleet starts them by itself. After `deskfleet run`, run the same file again.")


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
    from deskfleet.api import BatchChange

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
    from deskfleet.cli.approval_prompt import describe

    with connect(data_dir, database) as client:
        waiting = client.approvals()
    if as_json:
        show_json(waiting)
        return
    for approval in waiting:
        show(describe(approval))
        show(f"    Denied at {approval.expires_at.astimezone():%H:%M:%S} unless decided.", "dim")
    if not waiting:
        say("No task is waiting.")


def approve(
    batch: BatchName,
    task: TaskId,
    note: Note = "",
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Allow what a task waits to do, or answer its question with --note."""
    _decide(True, batch, task, note, data_dir, database)


def deny(
    batch: BatchName,
    task: TaskId,
    note: Note = "",
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Refuse what a task waits to do."""
    _decide(False, batch, task, note, data_dir, database)


def _decide(
    approved: bool, batch: str, task: str, note: str, data_dir: FromDir, database: FromDatabase
) -> None:
    from deskfleet.cli.approval_prompt import describe

    with connect(data_dir, database) as client:
        asked = next((a for a in client.approvals() if (a.batch, a.task) == (batch, task)), None)
        if asked is None:
            status = client.result(batch, task).status
            raise SetupError(f"Task {task} asks nothing now; its status is {status}.")
        (client.approve if approved else client.deny)(asked, note)
    show(describe(asked))
    show("Approved." if approved else "Denied.", "bold")
