"""The lines about a job's routine in a run, its summary and a report."""

import shlex
from collections import Counter
from collections.abc import Iterator

from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.terminal import counted, dollars, duration, one_line
from deskfleet.schema.routine_api import JobRoutine, ReplayTotals, RoutineState, RoutineVersion

StyledLine = tuple[str, str]
_LONGEST = 2000


def name_job(routine: JobRoutine) -> str:
    return one_line(
        f"the job {routine.job}" if routine.job else f"the job of batch {routine.batch}"
    )


def command_for(routine: JobRoutine, verb: str, version: int, fleet_flags: str) -> str:
    if routine.job is None:
        verb += f" --batch {shlex.quote(routine.batch or '')}"
    names = [*filter(None, [routine.job]), str(version)]
    return command_line(f"routines {verb}", names, fleet_flags)


def _list_hand_overs(totals: ReplayTotals) -> str:
    return ", ".join(f"{n:,} {cause}" for cause, n in Counter(totals.hand_overs).most_common() if n)


def totals_lines(totals: ReplayTotals) -> Iterator[str]:
    if replayed := totals.whole + totals.part:
        yield (
            f"Replayed: {counted(replayed, 'row')} ({totals.whole:,} whole, "
            f"{totals.part:,} in part, {totals.verified:,} verified)"
        )
    if causes := _list_hand_overs(totals):
        yield f"Hand-overs: {causes}"
    if replayed:
        yield f"Estimated saving: {dollars(totals.saved_usd)} and {duration(totals.saved_s)}"


def describe_withdrawal(version: RoutineVersion) -> str:
    how = f" by {version.changed_by}." if version.changed_by else f". {version.why or ''}"
    return one_line(f"withdrawn{how}", _LONGEST)


def approval_lines(routine: JobRoutine, version: int, fleet_flags: str) -> Iterator[StyledLine]:
    which = f"Version {version} of the routine of {name_job(routine)}"
    yield f"{which} waits for approval. Read it, and approve it:", "yellow"
    for verb in ("show", "approve"):
        yield f"  {command_for(routine, verb, version, fleet_flags)}", ""


def withdrawal_lines(
    routine: JobRoutine, version: RoutineVersion, fleet_flags: str
) -> Iterator[StyledLine]:
    which = f"Version {version.version} of the routine of {name_job(routine)}"
    yield f"{which} was {describe_withdrawal(version)}", "yellow"
    yield _where_to_look(routine, version, fleet_flags), ""


def last_withdrawn(routine: JobRoutine) -> RoutineVersion | None:
    """The version whose withdrawal has left the job with none."""
    if routine.active or routine.proposed or routine.replay == "off" or not routine.newest:
        return None
    return routine.newest if routine.newest.state == RoutineState.WITHDRAWN else None


def attention_lines(routine: JobRoutine, fleet_flags: str) -> Iterator[StyledLine]:
    """Why the job has no routine, and what a person may have to act on, with the commands."""
    if routine.proposed and routine.replay != "off":
        yield from approval_lines(routine, routine.proposed.version, fleet_flags)
    elif routine.why_none:
        withdrawn, why = last_withdrawn(routine), one_line(routine.why_none, _LONGEST)
        yield f"No routine for {name_job(routine)}. {why}", "yellow" if withdrawn else ""
        if withdrawn:
            yield _where_to_look(routine, withdrawn, fleet_flags), ""
    elif routine.why_stopped:
        why = one_line(routine.why_stopped, _LONGEST)
        yield f"No further version for {name_job(routine)}. {why}", "yellow"


def routine_lines(routine: JobRoutine, fleet_flags: str) -> Iterator[StyledLine]:
    if routine.active:
        command = command_for(routine, "show", routine.active.version, fleet_flags)
        yield f"Routine: version {routine.active.version}. Its steps: {command}", ""
    yield from attention_lines(routine, fleet_flags)


def _where_to_look(routine: JobRoutine, version: RoutineVersion, fleet_flags: str) -> str:
    has_rows = version.rows.whole + version.rows.part
    what, verb = ("The rows that it did", "rows") if has_rows else ("Its steps", "show")
    return f"  {what}: {command_for(routine, verb, version.version, fleet_flags)}"
