"""The `routines` commands."""

import re
from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

from deskfleet.cli.commands.options import AsJson
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.terminal import show, show_json

_Job = Annotated[str | None, Argument(metavar="JOB", help="The job's name. Or give --batch.")]
_Version = Annotated[int | None, Argument(min=1, metavar="VERSION", help="Of the routine.")]
_Batch = Annotated[
    str | None, Option(metavar="NAME", help="In place of JOB: any batch of the job.")
]


@dataclass(frozen=True)
class _Named:
    """The job and the version that a command's arguments mean."""

    job: str | None
    batch: str | None
    version: int | None

    @classmethod
    def by(cls, job: str | None, version: int | None, batch: str | None) -> "_Named":
        # With --batch, the only argument is the version.
        if batch and job and version is None and re.fullmatch("[0-9]{1,9}", job):
            return cls(None, batch, int(job))
        if job and batch:
            raise CommandError("Give a job's name or --batch, and not both.")
        if not (job or batch):
            raise CommandError("Give a job's name, or --batch NAME for a job that has none.")
        return cls(job or None, batch or None, version)

    def required_version(self) -> int:
        if self.version is None:
            raise CommandError("Give the version too. `deskfleet routines show` lists them.")
        return self.version


def list_routines(fleet: FleetLocation, as_json: AsJson = False) -> None:
    """List each job's routine, or why it has none. `deskfleet routines` does the same."""
    from deskfleet.cli.output import routines

    with fleet.connect(read_only=True) as client:
        found = client.routines()
    show_json(found) if as_json else routines.show_routines(found, fleet.flags())


def show_routine(
    fleet: FleetLocation,
    job: _Job = None,
    version: Annotated[
        int | None,
        Argument(
            min=1,
            metavar="[VERSION]",
            help="By default the one that waits for approval, or else the active or the newest.",
        ),
    ] = None,
    batch: _Batch = None,
    as_json: AsJson = False,
) -> None:
    """Show a routine's versions, and one of them as steps."""
    from deskfleet.cli.output import routines

    named, described = _Named.by(job, version, batch), None
    with fleet.connect(read_only=True) as client:
        history = client.routine(named.job, batch=named.batch)
        usual = history.proposed or history.active or history.newest
        number = usual.version if usual and named.version is None else named.version
        if number is not None:
            described = client.routine_version(named.job, version=number, batch=named.batch)
        costs = client.row_costs(named.job, batch=named.batch)
    found = routines.ShownRoutine(**dict(history), shown=described, costs=costs.periods)
    show_json([found]) if as_json else routines.show_routine(found, fleet.flags())


def rows_of_routine(
    fleet: FleetLocation,
    job: _Job = None,
    version: _Version = None,
    batch: _Batch = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the rows that a version did, whole or in part, in all of the job's batches."""
    from deskfleet.cli.output import routines

    named = _Named.by(job, version, batch)
    number = named.required_version()
    with fleet.connect(read_only=True) as client:
        rows = client.iter_routine_rows(named.job, version=number, batch=named.batch, limit=limit)
        show_json(rows) if as_json else routines.show_rows(rows, number)


def approve_routine(
    fleet: FleetLocation,
    job: _Job = None,
    version: _Version = None,
    batch: _Batch = None,
    as_json: AsJson = False,
) -> None:
    """Let a version replay rows: one that waits for approval, or was withdrawn or replaced."""
    from deskfleet.cli.output.replay_summary import name_job

    named = _Named.by(job, version, batch)
    number = named.required_version()
    with fleet.connect() as client:
        history = client.approve_routine(named.job, version=number, batch=named.batch)
    if as_json:
        show_json([history])
        return
    show(f"Version {number} is the active routine of {name_job(history)}.", "green")
    if history.replay == "off":
        show("The job has `replay: off`, so it replays nothing until that is changed.", "yellow")


def withdraw_routine(
    fleet: FleetLocation,
    job: _Job = None,
    version: Annotated[
        int | None,
        Argument(
            min=1,
            metavar="[VERSION]",
            help="By default the active one, or else the one that waits for approval.",
        ),
    ] = None,
    batch: _Batch = None,
    as_json: AsJson = False,
) -> None:
    """Stop a version, also in rows under way. The job learns no other until you approve one."""
    from deskfleet.cli.output.replay_summary import command_for, name_job

    named = _Named.by(job, version, batch)
    with fleet.connect() as client:
        if (number := named.version) is None:
            before = client.routine(named.job, batch=named.batch)
            if not (current := before.active or before.proposed):
                raise CommandError(f"There is no routine to withdraw. {before.why_none or ''}")
            number = current.version
        history = client.withdraw_routine(named.job, version=number, batch=named.batch)
    if as_json:
        show_json([history])
        return
    show(f"Withdrew version {number} of the routine of {name_job(history)}.")
    if history.active:
        show(f"Version {history.active.version} is still active.")
    else:
        show("The model does the job's rows until you approve a version, or edit the job.")
    show(f"The rows that it did: {command_for(history, 'rows', number, fleet.flags())}")


ROUTINES = (list_routines, show_routine, rows_of_routine, approve_routine, withdraw_routine)
