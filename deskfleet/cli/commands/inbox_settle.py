"""The commands `inbox` and `settle`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from deskfleet.cli.commands.options import AsJson, BatchName, flag, parse_pairs
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.command_lines import how_to_start
from deskfleet.cli.output.terminal import counted, say, show, show_json

if TYPE_CHECKING:
    from deskfleet.schema.inbox_api import RowNeed
    from deskfleet.schema.result import Finding

Need = Annotated[str | None, Option(metavar="NAME", help="Only in_doubt, or only rejected rows.")]


def inbox(
    fleet: FleetLocation,
    batch: Annotated[
        str | None, Argument(metavar="[BATCH]", help="Only this batch's rows.")
    ] = None,
    need: Need = None,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help="How many rows.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List what needs a person: questions, holds, routines to approve, and rows to settle."""
    from deskfleet.cli.output.inbox import show_inbox

    only = _parse_need(need)
    with fleet.connect(read_only=True) as client:
        found = client.inbox(need=only, batch=batch, limit=limit)
    show_json([found]) if as_json else show_inbox(found, fleet.flags(), client.url)


def settle(
    fleet: FleetLocation,
    batch: BatchName,
    task: Annotated[str | None, Argument(metavar="[ID]", help="The task's id.")] = None,
    done: Annotated[bool, flag("--done", "The application has it: mark it succeeded.")] = False,
    not_done: Annotated[bool, flag("--not-done", "It does not: run it again.")] = False,
    set_aside: Annotated[bool, flag("--set-aside", "Leave it failed, and unlisted.")] = False,
    cell: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="With --not-done, a correction; repeatable."),
    ] = None,
    cursor: Annotated[
        int | None,
        Option(min=0, max=2**62, metavar="N", help="From `inbox`: only if nothing has changed."),
    ] = None,
    need: Need = None,
    count: Annotated[
        int | None,
        Option(min=1, metavar="N", help="With --need and no ID, set aside all N such rows."),
    ] = None,
) -> None:
    """Say what you found of a row that did not succeed, and correct its cells."""
    given: dict[Finding, bool] = {"done": done, "not_done": not_done, "set_aside": set_aside}
    findings = [finding for finding, is_given in given.items() if is_given]
    if len(findings) != 1:
        raise CommandError("Give one of --done, --not-done and --set-aside.")
    if cell and not not_done:
        raise CommandError("--cell needs --not-done: only a row that runs again can be corrected.")
    cells = parse_pairs(cell, "Write a cell as COLUMN=VALUE.", "--cell gives {} two values.")
    only = _parse_need(need)
    if task is None and set_aside and only and count:
        _set_all_aside(fleet, batch, only, count, cursor)
        return
    if task is None or only or count:
        raise CommandError("Name one task, or give --set-aside with --need and --count.")
    with fleet.connect() as client:
        result = client.settle(batch, task, findings[0], cells=cells, cursor=cursor)
    show(f"Task {result.id} is {result.status}. {result.settlements[-1].sentence}")
    if done and result.reason:
        say(result.message or "", "yellow")
    if not_done:
        say(how_to_start("it"))


def _set_all_aside(
    fleet: FleetLocation, batch: str, need: "RowNeed", count: int, cursor: int | None
) -> None:
    from deskfleet.schema.inbox_api import InboxGroup

    with fleet.connect() as client:
        if cursor is None:
            groups = client.inbox(need=need, batch=batch, limit=1).groups
            cursor = groups[0].cursor if groups else 0
        changed = client.set_aside(InboxGroup(batch=batch, need=need, count=count, cursor=cursor))
    show(f"Set {counted(changed.count, 'row')} aside.")


def _parse_need(text: str | None) -> "RowNeed | None":
    needs: dict[str | None, RowNeed | None] = {
        None: None,
        "in_doubt": "in_doubt",
        "rejected": "rejected",
    }
    if text not in needs:
        raise CommandError(f"--need: {text!r} is neither in_doubt nor rejected.")
    return needs[text]
