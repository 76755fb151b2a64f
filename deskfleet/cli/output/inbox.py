"""Prints what needs a person, each with the command that settles it."""

from deskfleet.cli.output.approvals import with_commands
from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.holds import show_holds
from deskfleet.cli.output.replay_summary import command_for
from deskfleet.cli.output.terminal import counted, indented, one_line, say, show
from deskfleet.schema.api import InboxCounts
from deskfleet.schema.inbox_api import Inbox, InboxRow

_STATES = {"in_doubt": "in doubt", "rejected": "rejected"}


def describe_counts(counts: InboxCounts) -> str:
    kinds = (
        (counts.questions, "question", ""),
        (counts.in_doubt, "row", " in doubt"),
        (counts.rejected, "row", " rejected"),
        (counts.routines, "routine", " to approve"),
        (counts.holds, "hold", ""),
    )
    return ", ".join(counted(count, noun) + state for count, noun, state in kinds if count)


def show_inbox(inbox: Inbox, fleet_flags: str, url: str) -> None:
    if not inbox.counts.total:
        say("Nothing needs a person.")
        return
    show(f"Needs a person: {describe_counts(inbox.counts)}", "bold")
    for approval in inbox.questions:
        show(f"\n{with_commands(approval, fleet_flags, url)}")
    if inbox.holds:
        show()
        show_holds(inbox.holds)
    for routine in inbox.routines:
        assert routine.proposed
        whose = f"job {routine.job}" if routine.job else f"batch {routine.batch}"
        show(f"\nVersion {routine.proposed.version} of the routine of {whose} waits for approval:")
        show("  " + command_for(routine, "show", routine.proposed.version, fleet_flags))
    for row in inbox.rows:
        _show_row(row, fleet_flags)
    if inbox.next:
        say("\nMore rows follow. Name a batch, or raise --limit.")
    for group in (each for each in inbox.groups if each.count > 1):
        state = _STATES[group.need]
        show(f"\nTo set aside all {group.count:,} rows of {group.batch} that are {state}:")
        flags = f"--set-aside --need {group.need} --count {group.count} --cursor {group.cursor}"
        show("  " + command_line("settle", [group.batch], flags + fleet_flags))


def _show_row(row: InboxRow, fleet_flags: str) -> None:
    result, names = row.result, [row.result.batch, row.result.id]
    how = f"{_STATES[str(row.need)]} ({result.outcome or result.reason})"
    show(f"\nTask {result.id} of {result.batch} is {how}:", "yellow")
    cells = ", ".join(f"{column}={cell}" for column, cell in row.cells.items())
    for line in filter(None, (result.message, cells)):
        show(indented(one_line(line, 500)))
    show("Look in the application, then add --done, --set-aside, or --not-done with any --cell:")
    show("  " + command_line("settle", names, f"--cursor {row.cursor}{fleet_flags}"))
