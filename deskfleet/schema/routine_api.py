"""The bodies of the routes for routines.

    GET  /v1/routines?after=&limit=                          RoutinePage
    GET  /v1/jobs/{name}/routine                             RoutineHistory
    GET  /v1/jobs/{name}/routine/costs                       RowCosts
    GET  /v1/jobs/{name}/routine/{version}                   DescribedVersion
    GET  /v1/jobs/{name}/routine/{version}/rows?after=&limit= ReplayedRowPage
    POST /v1/jobs/{name}/routine/{version}/approve           RoutineHistory; the role `approve`
    POST /v1/jobs/{name}/routine/{version}/withdraw          RoutineHistory; `approve` or `submit`

All but the first are also under /v1/batches/{name}, which reaches a job that has no name.
"""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel

from deskfleet.schema.job import Replay
from deskfleet.schema.record import ActionRecord
from deskfleet.schema.result import Result
from deskfleet.schema.routine import DescribedBranch, HandOver, HandOverCause


class RoutineState(StrEnum):
    PROPOSED = "proposed"
    """It waits for a person to approve it."""
    ACTIVE = "active"
    REPLACED = "replaced"
    WITHDRAWN = "withdrawn"
    RETIRED = "retired"
    """The job was edited."""


class ReplayTotals(BaseModel):
    """What a routine has done, for one of its versions or in one batch."""

    whole: int = 0
    """Rows that it did to the end, with no hand-over, and whose check passed."""
    part: int = 0
    """Rows that it began, and that were handed over, failed or were cut short."""
    verified: int = 0
    """Those of both whose check passed."""
    hand_overs: dict[HandOverCause, int] = {}
    """Those of the cause `unlike` were never begun, so they are in neither count."""
    saved_usd: float = 0
    saved_s: float = 0
    """Both are estimates: the mean of the rows that taught, less what each replayed row took."""


class RoutineVersion(BaseModel):
    version: int
    state: RoutineState
    learned_at: datetime
    changed_at: datetime | None = None
    """When it got its state, unless it has had it from the start."""
    changed_by: str | None = None
    """The name of the token that approved or withdrew it. None if the fleet did."""
    why: str | None = None
    """Why it was withdrawn."""
    at_once: int | None = None
    """How many rows an active version may replay at a time. None if it is not active, or has so
    many verified rows that the limit is over 1,024."""
    rows: ReplayTotals = ReplayTotals()


class JobRoutine(BaseModel):
    """A job, and the routine that its rows get now."""

    job: str | None = None
    """Its name, if it has one."""
    batch: str | None = None
    """The one in the path, or else its newest. A job with no name is reached by it."""
    replay: Replay = "auto"
    active: RoutineVersion | None = None
    proposed: RoutineVersion | None = None
    newest: RoutineVersion | None = None
    """In whatever state. It may be one of those two."""
    lessons: int = 0
    """How many verified rows are kept to learn from."""
    why_none: str | None = None
    """Why no version is active, as sentences."""
    why_stopped: str | None = None
    """Why it learns no further version. `why_none` includes this."""


class RoutinePage(BaseModel):
    routines: list[JobRoutine]
    """Of the jobs that have a `check` or a version, newest first. A page may be short or empty."""
    next: int | None = None


class RoutineHistory(JobRoutine):
    versions: list[RoutineVersion]
    """The newest 100, newest first."""
    finishes: int = 0
    """How many times a row of the job has ended. Its `RowCosts` change with this."""


class StepPicture(BaseModel):
    """The screen on which a real row took a step, and where that is in the row's record."""

    batch: str
    task: str
    attempt: int
    step: int
    action: int | None = None
    """The number of the press within that step, counted from 1."""
    replayed: bool
    """Otherwise the model took the step."""
    screenshot: str
    """One of the task's files."""
    actions: list[ActionRecord]
    """Those whose places are on it, without their output. The last is the press."""


class DescribedVersion(RoutineVersion):
    job: str | None = None
    batch: str | None = None
    branches: list[DescribedBranch]
    """Their text comes from web pages."""
    pictures: list[list[StepPicture | None]] = []
    """By branch and step. None where no row's screenshot of it is left."""


class CostPeriod(BaseModel):
    """Rows that ended one after another."""

    start: datetime
    end: datetime
    rows: int
    replayed: int
    """Those that a routine did to the end, and whose check passed."""
    partly: int
    """The others that it began."""
    cost_usd: float
    """Of them all."""
    mean_usd: float


class RowCosts(BaseModel):
    """A job's rows that ran, however they ended: no duplicate, rehearsal or row with no step."""

    periods: list[CostPeriod]
    """Oldest first. Up to 40 of equal size, divided further where the routine changed."""
    finishes: int
    """As `RoutineHistory` had it then."""


class ReplayedRow(BaseModel):
    """A row that a version did, whole or in part. `result` names its batch."""

    result: Result
    hand_over: HandOver | None = None


class ReplayedRowPage(BaseModel):
    rows: list[ReplayedRow]
    """In the order submitted."""
    next: int | None = None
