"""Prints jobs' routines, a version's steps, and the rows that it did."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rich.text import Text

from deskfleet.cli.output.progress import status_of
from deskfleet.cli.output.replay_summary import (
    attention_lines,
    command_for,
    describe_withdrawal,
    name_job,
    totals_lines,
)
from deskfleet.cli.output.terminal import (
    counted,
    dollars,
    duration,
    local_minute,
    one_line,
    say,
    show,
    show_table,
)
from deskfleet.schema.routine import DescribedBranch
from deskfleet.schema.routine_api import (
    CostPeriod,
    DescribedVersion,
    JobRoutine,
    ReplayedRow,
    ReplayTotals,
    RoutineHistory,
    RoutineState,
)

_STATE_STYLES = {"active": "green", "proposed": "yellow", "withdrawn": "red"}
_TOTALS = ("Whole", "In part", "Verified", "Hand-overs", "Saved (estimate)")


class ShownRoutine(RoutineHistory):
    shown: DescribedVersion | None
    """The version whose steps `routines show` prints."""
    costs: list[CostPeriod]


def show_routines(routines: Sequence[JobRoutine], fleet_flags: str) -> None:
    if not routines:
        say("No job has a `check` yet. A job that has one learns a routine from its verified rows.")
        return
    show_table(["Job", "Version", "State", *_TOTALS, "Lessons"], map(_job_row, routines))
    for routine in routines:
        if lines := [*attention_lines(routine, fleet_flags)]:
            say()
        for text, style in lines:
            say(text, style)


def _job_row(routine: JobRoutine) -> list[str | Text]:
    name = routine.job or f"--batch {routine.batch}"
    version = routine.active or routine.proposed or routine.newest
    state = "off" if routine.replay == "off" else version.state if version else "none"
    totals = _cells(version.rows) if version else [""] * len(_TOTALS)
    number = str(version.version) if version else ""
    return [name, number, _state(state), *totals, str(routine.lessons)]


def _state(state: str) -> Text:
    return Text(str(state), _STATE_STYLES.get(state, "dim"))


def _cells(totals: ReplayTotals) -> list[str]:
    counts = totals.whole, totals.part, totals.verified, sum(totals.hand_overs.values())
    saved = f"{dollars(totals.saved_usd)}, {duration(totals.saved_s)}"
    return [*(f"{count:,}" for count in counts), saved if totals.whole + totals.part else ""]


def _cost_line(periods: Sequence[CostPeriod]) -> str:
    def mean(these: Sequence[CostPeriod]) -> str:
        rows = sum(each.rows for each in these)
        return f"{dollars(sum(each.cost_usd for each in these) / rows)} over {counted(rows, 'row')}"

    start = next((at for at, each in enumerate(periods) if each.replayed or each.partly), 0)
    if not start:
        return f"Cost a row: {mean(periods)}"
    before, since = mean(periods[:start]), mean(periods[start:])
    return f"Cost a row: {before} before the first replay, {since} since"


def show_routine(history: ShownRoutine, fleet_flags: str) -> None:
    lessons, shown = counted(history.lessons, "lesson"), history.shown
    show(f"The routine of {name_job(history)} (replay: {history.replay}, {lessons})", "bold")
    if history.why_none:
        show(f"No version is in use. {one_line(history.why_none, 2000)}")
    elif history.why_stopped:
        show(one_line(history.why_stopped, 500), "yellow")
    if history.costs:
        show(_cost_line(history.costs))
    if history.versions:
        show()
        show_table(
            ["Version", "State", "Learned", *_TOTALS],
            (
                [str(v.version), _state(v.state), local_minute(v.learned_at), *_cells(v.rows)]
                for v in history.versions
            ),
        )
    if shown:
        _show_version(shown)
        verbs = {"rows": "Its rows"} if shown.rows.whole + shown.rows.part else {}
        # An active version that `replay: approve` keeps from use is approved like a proposed one.
        if history.active and history.active.version == shown.version:
            verbs["withdraw"] = "To withdraw it"
        elif shown.state != RoutineState.RETIRED and history.replay != "off":
            verbs["approve"] = "To approve it"
        if verbs:
            show()
        for verb, purpose in verbs.items():
            show(f"{purpose}: {command_for(history, verb, shown.version, fleet_flags)}")


def _show_version(version: DescribedVersion) -> None:
    show()
    show(f"Version {version.version}: {version.state}", "bold")
    when = local_minute(version.changed_at)
    if version.state == RoutineState.WITHDRAWN:
        show(f"On {when} it was {describe_withdrawal(version)}")
    elif version.state == RoutineState.ACTIVE and version.changed_by:
        show(f"Approved by {one_line(version.changed_by)} on {when}.")
    if version.at_once:
        show(f"At most {counted(version.at_once, 'row')} at once. Each verified row doubles that.")
    for line in totals_lines(version.rows):
        show(line)
    for number, branch in enumerate(version.branches, 1):
        show()
        name = f"Branch {number} of {len(version.branches)}" if version.branches[1:] else "Steps"
        show(name, "cyan")
        _show_branch(branch)


def _show_branch(branch: DescribedBranch) -> None:
    if branch.applies:
        show("  For a row in which:")
    for condition in branch.applies:
        _show_item("  - ", condition)
    for number, step in enumerate(branch.steps, 1):
        _show_item(f"{number:>{len(str(len(branch.steps)))}}. ", step)
    if branch.output:
        _show_item("Output: ", branch.output)


def _show_item(label: str, text: str) -> None:
    """Never shortened, since a person approves it. A page's line break cannot begin a step."""
    show(f"  {label}" + text.rstrip().replace("\n", "\n" + " " * (len(label) + 2)))


def show_rows(rows: Iterator[ReplayedRow], version: int) -> None:
    if (first := next(rows, None)) is None:
        say(f"Version {version} has done no row, or their records were deleted.")
        return
    show_table(
        ["Batch", "Task", "Status", "Verified", "Finished", "Cost", "Hand-over"],
        (
            [
                row.result.batch,
                row.result.id,
                status_of(row.result),
                "yes" if row.result.verified else "no",
                local_minute(row.result.finished_at),
                dollars(row.result.cost_usd),
                f"{row.hand_over.cause}: {row.hand_over.message}" if row.hand_over else "",
            ]
            for row in chain([first], rows)
        ),
    )
