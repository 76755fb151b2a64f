"""The `restored` commands, which settle what may have changed since a backup was taken."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from deskfleet.cli.commands.options import AsJson, BatchName, flag
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.command_lines import how_to_start
from deskfleet.cli.output.terminal import counted, say, show, show_json, show_table

if TYPE_CHECKING:
    from deskfleet.schema.restore_api import Doubts


Project = Annotated[str, Option(metavar="NAME", help="The project that they belong to.")]


def list_doubts(
    fleet: FleetLocation,
    with_ended: Annotated[
        bool, flag("--all", "Also tasks that had failed or been cancelled.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the tasks, tokens and webhooks that may have changed since the backup."""
    with fleet.connect(read_only=True) as client:
        doubts = client.doubts(with_ended=with_ended)
    if as_json:
        show_json([doubts])
        return
    show(f"The backup holds nothing after {doubts.backup_at.astimezone():%Y-%m-%d %H:%M:%S %Z}.")
    tables = {
        ("Task", "Batch", "Project", "Status", "Had acted"): [
            [t.id, t.batch, t.project, t.reason or t.status, "yes" if t.acted else ""]
            for t in doubts.tasks
        ],
        ("Token", "Project", "Roles"): [
            [token.name, token.project, ", ".join(token.roles)] for token in doubts.tokens
        ],
        ("Webhook", "Project", "URL", "Unsent"): [
            [str(hook.id), hook.project, hook.url, f"{hook.unsent:,}"] for hook in doubts.webhooks
        ],
    }
    for headings, rows in tables.items():
        if rows:
            show()
            show_table(headings, rows)
    if doubts.ended_before and not with_ended:
        ended = counted(doubts.ended_before, "task")
        say(f"\n--all adds {ended} that had failed or been cancelled, and may have been retried.")
    say()
    for number, step in enumerate(_next_steps(doubts), 1):
        say(f"{number}. {step}")


def _next_steps(doubts: "Doubts") -> Iterator[str]:
    yield (
        "Work that was first submitted after the backup is not listed, and would run as new.\n"
        "   Submit or run those files again now. Their tasks join the list, and do not start."
    )
    yield (
        "Check the application, and mark each task whose work is there:\n"
        "   deskfleet restored done BATCH ID..."
    )
    if doubts.tokens or doubts.webhooks:
        yield (
            "Keep the tokens and webhooks that nobody has revoked or removed since:\n"
            "   deskfleet restored keep --token NAME --webhook ID"
        )
    yield (
        f"Run the N tasks that are then queued ({doubts.queued:,} now), or cancel them with 0:\n"
        "   deskfleet restored release --run N"
    )


def done(
    fleet: FleetLocation,
    batch: BatchName,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="The tasks.")] = None,
    ids_from: Annotated[
        Path | None, Option(metavar="FILE", help="A file with one id on each line.")
    ] = None,
    project: Project = "default",
) -> None:
    """Mark tasks whose work is already in the application, so that they do not run again."""
    try:
        lines = ids_from.read_text(encoding="utf-8-sig").splitlines() if ids_from else []
    except UnicodeDecodeError as error:
        raise CommandError(f"{ids_from}: byte {error.start} is not UTF-8.") from None
    named = list(dict.fromkeys([*(ids or ()), *filter(None, lines)]))
    if not named:
        raise CommandError("Name the tasks that were done, or a file of them with --ids-from.")
    with fleet.connect() as client:
        doubts = client.mark_done(batch, named, project=project)
    show(f"Marked {counted(len(named), 'task')} as done. Still queued: {doubts.queued:,}.")


def keep(
    fleet: FleetLocation,
    token: Annotated[
        list[str] | None, Option(metavar="NAME", help="A token to keep; repeatable.")
    ] = None,
    webhook: Annotated[
        list[int] | None, Option(metavar="ID", help="A webhook to keep; repeatable.")
    ] = None,
    project: Project = "default",
) -> None:
    """Keep tokens and webhooks. Tokens work again at once, webhooks after the release."""
    if not (token or webhook):
        raise CommandError("Name what to keep, with --token or --webhook.")
    with fleet.connect() as client:
        doubts = client.keep_restored(tokens=token or (), webhooks=webhook or (), project=project)
    left = f"{counted(len(doubts.tokens), 'token')} and {counted(len(doubts.webhooks), 'webhook')}"
    show(f"Kept. Still in doubt: {left}.")


def release(
    fleet: FleetLocation,
    run: Annotated[
        int,
        Option(min=0, metavar="N", help="Run the N queued tasks, or cancel them all with 0."),
    ],
    revoke_rest: Annotated[
        bool, flag("--revoke-rest", "Delete the tokens and webhooks not kept.")
    ] = False,
) -> None:
    """Lift the hold of a restored store."""
    with fleet.connect() as client:
        released = client.release_restored(run=run, revoke_rest=revoke_rest)
    show(
        f"Released the fleet, with {counted(released.queued, 'task')} to run and "
        f"{released.cancelled:,} cancelled. Revoked {counted(released.revoked_tokens, 'token')}, "
        f"and removed {counted(released.removed_webhooks, 'webhook')}."
    )
    if released.queued:
        say(how_to_start())


RESTORED = (list_doubts, done, keep, release)
