"""Every table, each defined by the record that its rows are read as (see `records`).

The migrations must make exactly these tables, and a test compares the two. Stored names are fixed,
so a few tables and columns have a plainer name here than in the database.

Times are in seconds. A `Date` is for people to read, and is on the wall clock. Every other time is
on the fleet's clock (see `clock`). A `key` identifies a row, an `index` is a position within an
attempt, and a `number` counts a task's attempts from 1.
"""

import json
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ValidationError
from sqlalchemy import JSON, BigInteger, Index, Integer, text

from controller.errors import InvalidError
from controller.store.records import Record, Stored, partial_index, table_of
from deskfleet.schema.api import HoldKind, HoldScope, Role, WebhookEvent
from deskfleet.schema.inbox_api import RowNeed
from deskfleet.schema.pools import DEFAULT_POOL
from deskfleet.schema.result import Reason, Status
from deskfleet.schema.routine_api import RoutineState
from deskfleet.schema.task import Task
from deskfleet.schema.validation_messages import explain

DEFAULT_PROJECT = "default"

T = TypeVar("T")
Primary = Annotated[T, Stored(primary_key=True, autoincrement=False)]
Counted = Annotated[T, Stored(server_default=text("0"))]
"""Starts at 0."""
Json = Annotated[T, Stored(type_=JSON)]
Flag = Annotated[bool, Stored(server_default=text("false"))]
_Blank = Annotated[str, Stored(server_default=text("''"))]
Host = _Blank
"""The `host:port` of a task's `start_url` or `remote`, its `keys.host_of_account`, or empty."""
AccountKey = _Blank
"""The `account` whose logins a task needs, or empty."""
PoolKey = Annotated[str, Stored(server_default=text(f"'{DEFAULT_POOL}'"))]
"""The name of a pool."""
Int32 = Annotated[int, Stored(type_=Integer)]
# SQLite numbers rows by itself only for the exact type INTEGER.
_KEY_TYPE = BigInteger().with_variant(Integer, "sqlite")
Serial = Annotated[int, Stored(type_=_KEY_TYPE, primary_key=True)]
Position = Annotated[Primary[Int32], Stored(name="ordinal")]
Date = float
StopRequest = Literal["cancel", "interrupt"]

# The conditions of partial indexes. SQLite uses such an index only for a query that has the same
# text, with no bound value.
TASK_IS_IN_A_LANE = text("status = 'queued' AND duplicate_of IS NULL")
JOB_HAS_HOURS = text("CAST(hours AS TEXT) <> '[]'")
JOB_HAS_ROUTINE = text("has_routine")
TASK_HAS_ACCOUNT = text("account <> ''")
_HAS_ROUTINE = text("routine IS NOT NULL")
TASK_WAITS_FOR_MODEL = text("needs_model AND status = 'queued' AND duplicate_of IS NULL")
_HAS_KEY = text("key_digest IS NOT NULL")
ATTEMPT_IS_UNTRIMMED = text("NOT trimmed")
APPROVAL_IS_OPEN = text("decision IS NULL")
PERMIT_IS_WAITING = text("state = 'waiting'")
BATCH_HAS_NEEDS = text("in_doubt + rejected > 0")
# SQLite turns a comparison round if its column is on the right, and then misses the index.
BATCH_IS_FULL = text("queued > 0 AND max_running <= running + waiting")
LEASE_WAS_SIGNALLED = text("version > 0")
LEASE_SIGNS_IN = text("signs_in")
LEASE_HAS_MACHINE = text("machine <> ''")
ROUTINE_IS_PROPOSED = text("state = 'proposed'")
HOLD_HAS_CREDENTIALS = text("credentials IS NOT NULL")
_HAS_SCREENSHOT = text("screenshot IS NOT NULL")


def to_datetime(seconds: Date) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class FleetStateRow(Record):
    """A small value that holds for the whole fleet."""

    name: Primary[str]
    value: Json[Any]


class LeaderRow(Record):
    """Which controller does a job for the whole fleet, until its term runs out."""

    name: Primary[str]
    holder: str
    until: float


class UsedKeyRow(Record):
    """The highest key of a table, when rows were last deleted from it."""

    name: Primary[str]
    highest: int


class ProjectRow(Record):
    name: Primary[str]
    daily_budget_usd: float | None


class TokenRow(Record):
    project: Primary[str]
    name: Primary[str]
    digest: str
    roles: Json[list[Role]]
    created_at: Date


fleet_state = table_of(FleetStateRow, "facts")
leaders = table_of(LeaderRow, "duties")
used_keys = table_of(UsedKeyRow, "used_keys")
projects = table_of(ProjectRow, "projects")
tokens = table_of(TokenRow, "tokens", Index("tokens_by_digest", "digest", unique=True))


class JobRow(Record):
    key: Serial
    project: str
    name: str | None
    created_at: Date
    version: Int32
    """The newest. The next four columns are from it."""
    key_template: str | None
    hours: Json[list[str]]
    timezone: str | None
    max_running: Int32 | None
    column_sets: Json[list[list[str]]]
    """The columns that its versions have used. Rows are compared by those they were run with."""
    has_keyless_rows: Flag
    has_routine: Flag
    """A version of its routine is active. Without one, the scheduler reads nothing about them."""


class JobVersionRow(Record):
    """It never changes."""

    job: Primary[int]
    number: Primary[Int32]
    created_at: Date
    definition: str
    """A `Definition` as JSON, with digests for its files."""


class JobClueRow(Record):
    """The digest of something by which a job is recognised without its name, such as its file."""

    project: Primary[str]
    clue: Primary[str]
    job: Primary[int]


class RowKeyRow(Record):
    """Which task owns a row. No other task with the same key may run."""

    digest: Primary[str]
    """Of the key's parts, whatever their case and leading zeros; or, with no key, of the cells."""
    job: Primary[int]
    host: Primary[str]
    """Without a usual port."""
    task: int | None
    deleted: str | None
    """Once the task is deleted, as much of it as keeps the row from running again, as JSON."""
    alias_of: str | None = None
    """Instead of either: the row has no key, and was corrected by hand from this digest's cells."""


class LookupRow(Record):
    """What an `already_done` command has said for rows whose check passed."""

    project: Primary[str]
    digest: Primary[str]
    """Of the command, its files, its job and its host."""
    said_yes: Counted[int]
    missed: Counted[int]


jobs = table_of(
    JobRow,
    "jobs",
    Index("jobs_by_name", "project", "name", unique=True),
    partial_index("jobs_with_hours", "key", where=JOB_HAS_HOURS),
    partial_index("jobs_with_routine", "key", where=JOB_HAS_ROUTINE),
)
job_versions = table_of(JobVersionRow, "job_versions")
job_clues = table_of(JobClueRow, "job_clues")
row_keys = table_of(RowKeyRow, "row_keys")
lookups = table_of(LookupRow, "lookups")


class LearningRow(Record):
    """How far a job has got with learning one behaviour: see `routines.briefing.behaviour_of`."""

    job: Primary[int]
    behaviour: Primary[str]
    why_not: str | None = None
    """What the learner last said, if it gave no routine."""
    no_lesson: str | None = None
    """Why the last verified row that was to teach did not."""
    versions: Counted[Int32] = 0
    """This and the next two count towards the caps: see `routines.policy`."""
    failed_checks: Counted[Int32] = 0
    fruitless: Counted[Int32] = 0
    """Verified rows that were asked to teach, since the last new version."""
    stopped_by: str | None = None
    """Who withdrew a version, which stops the learning."""


class LessonRow(Record):
    """It holds a row's data, so it is deleted with its task."""

    attempt: Primary[int]
    task: int
    job: int
    behaviour: str
    cost_usd: float
    duration_s: float
    routine: Int32 | None
    """The version that began the row, if the model did only the rest."""
    body: str
    """A `Lesson` as JSON."""


class RoutineRow(Record):
    """A version of a job's routine, with what it has done. Its steps never change."""

    job: Primary[int]
    number: Primary[Int32]
    behaviour: str
    digest: str
    """Of its body."""
    lessons: Int32
    baseline_usd: float
    """This and the next are the means of the lessons that the model did alone."""
    baseline_s: float
    created_at: Date
    state: RoutineState
    changed_at: Date
    changed_by: str | None = None
    """The token of the person who gave it this state."""
    why: str | None = None
    """It was withdrawn, as a sentence."""
    approved_by: str | None = None
    whole: Counted[int] = 0
    """Rows that it replayed to their end, and that were verified."""
    part: Counted[int] = 0
    """Rows that it began, and that were handed over, failed or were cut short."""
    verified: Counted[int] = 0
    """Of both."""
    hand_overs: Json[dict[str, int]] | None = None
    """By `HandOverCause`."""
    saved_usd: Counted[float] = 0
    saved_s: Counted[float] = 0
    passed: Counted[int] = 0
    """Verified rows without a mismatch since its trial began. Each doubles the trial's width."""
    mismatches: Json[list[int]] | None = None
    """The attempts that the model has had to rescue since the last such row."""


class RoutineBodyRow(Record):
    """Apart from its counters, which every replayed row reads and writes."""

    job: Primary[int]
    number: Primary[Int32]
    body: str
    """A `Routine` as JSON."""


learning = table_of(LearningRow, "learning")
lessons = table_of(
    LessonRow,
    "lessons",
    Index("lessons_by_job", "job", "behaviour", "attempt"),
    Index("lessons_by_task", "task"),
)
routines = table_of(
    RoutineRow, "routines", partial_index("routines_proposed", "job", where=ROUTINE_IS_PROPOSED)
)
routine_bodies = table_of(RoutineBodyRow, "routine_bodies")


class AccountRow(Record):
    """An account that someone has defined. Any other has one login, with its tasks' secrets."""

    project: Primary[str]
    name: Primary[str]
    definition: str
    """An `AccountDefinition` as JSON."""


class LoginColumns(Record):
    project: Primary[str]
    account: Primary[str]
    login: Primary[str]


class LoginRow(LoginColumns):
    """It is made when a task first gets the login."""

    unconfirmed: Json[dict[str, dict[str, str]]]
    """The sign-ins that nothing has confirmed, oldest first: see `accounts.lockout`."""
    sign_ins: Counted[int] = 0
    reuses: Counted[int] = 0
    signed_in_at: Date | None = None


class SessionRow(LoginColumns):
    hosts: Primary[str]
    """The digest of those that it is for."""
    slot: Primary[Int32]
    """With `share: false`, each of a login's running tasks has its own. Otherwise 0."""
    version: int
    sealed: bytes
    """Under a key that is not in the database."""
    is_confirmed: bool


class UsedCodeRow(Record):
    """The last TOTP window whose code was given out."""

    seed: Primary[str]
    """A keyed digest."""
    window_end: Date


accounts = table_of(AccountRow, "accounts")
logins = table_of(LoginRow, "logins")
sessions = table_of(SessionRow, "sessions")
used_codes = table_of(UsedCodeRow, "used_codes")


class Machine(Record):
    """One that a `remote` names."""

    name: Primary[str]
    """Its host, after `user@` if that is RDP."""
    host: str
    """As `host:port`."""
    is_apart: bool
    """Other users of its host have desktops of their own."""


class MachineRow(Machine):
    """It is made when a task first gets the machine."""

    leftovers: str | None
    """Why its screen may show unfinished work, as a clause that names no project's data."""
    was_reset: Flag
    taken_until: float | None
    """The end of the lease of a lost pod that had it."""


machines = table_of(
    MachineRow,
    "machines",
    Index("machines_by_host", "host"),
    partial_index("machines_taken", "taken_until", where=text("taken_until IS NOT NULL")),
)


class BatchRow(Record):
    key: Serial
    project: str
    name: str
    created_at: Date
    max_cost_usd: float | None
    max_running: Int32 | None
    queued: Counted[int]
    """This and the next five count the tasks of each status, so that no query has to."""
    running: Counted[int]
    waiting: Counted[int]
    succeeded: Counted[int]
    failed: Counted[int]
    cancelled: Counted[int]
    finishes: Counted[int]
    """How many times one of its tasks has got a final result."""
    cost_usd: Counted[float]
    unconfirmed_usd: Counted[float]
    job: Counted[int]
    """0 if it has none."""
    version: Int32 | None
    """Of the job, when the batch was last submitted."""
    source: str | None
    """The digest of where its file lies."""
    job_file: str | None
    """The same for its file of defaults."""
    verified: Counted[int]
    """This and the next three are among those: see `api.Breakdown`."""
    duplicates: Counted[int]
    rehearsed: Counted[int]
    turned_down: Counted[int]
    in_doubt: Counted[int]
    """This and the next count its `needs`."""
    rejected: Counted[int]

    @property
    def counts(self) -> dict[Status, int]:
        return {status: getattr(self, status) for status in Status}

    @property
    def is_open(self) -> bool:
        return self.queued + self.running + self.waiting > 0


class ProjectCountsRow(Record):
    """The sums of a project's batches, so that no query has to add them up."""

    project: Primary[str]
    queued: Counted[int]
    running: Counted[int]
    waiting: Counted[int]
    succeeded: Counted[int]
    failed: Counted[int]
    cancelled: Counted[int]
    last_attempt: Counted[int]
    """The key of its newest attempt."""
    verified: Counted[int]
    duplicates: Counted[int]
    rehearsed: Counted[int]
    turned_down: Counted[int]
    in_doubt: Counted[int]
    rejected: Counted[int]


batches = table_of(
    BatchRow,
    "batches",
    Index("batches_by_name", "project", "name", unique=True),
    Index("batches_by_age", "project", "key"),
    Index("batches_by_job", "job", "key"),
    Index("batches_by_source", "project", "source"),
    partial_index("batches_with_needs", "project", "key", where=BATCH_HAS_NEEDS),
    partial_index("batches_full", "key", where=BATCH_IS_FULL),
)
project_counts = table_of(ProjectCountsRow, "project_counts")


class ScopeColumns(Record):
    """The fleet, or one project, model, pool, host, login, job or batch. The rest is empty or 0."""

    scope: Primary[HoldScope]
    project: Primary[str]
    name: Primary[str]
    """Of the model, the pool, the host or the login, or the job's key."""
    batch: Primary[int]


class HoldRow(ScopeColumns):
    kind: Primary[HoldKind]
    controller: Primary[str]
    """The one controller that it stops, or empty for all."""
    message: str
    since: float
    until: float | None = None
    probe_at: float | None = None
    """When to try again. None if only a person lifts it."""
    call_probe_at: float | None = None
    """When a running task that waits may try a call again."""
    probes: Int32 = 0
    prober: int | None = None
    """The attempt that is trying now."""
    never_answered: bool = False
    placed_at: Date = 0
    """`since`, as it is shown."""
    opens_at: Date | None = None
    """It ends then. A job's hours go by the wall clock, which runs on through an outage."""
    credentials: Annotated[dict[str, str] | None, Stored(type_=JSON(none_as_null=True))] = None
    """Keyed digests of the secrets that were refused. It lifts when one of them changes."""


class HistoryRow(ScopeColumns):
    """What a scope's past says about the tasks to come."""

    finished: Counted[int] = 0
    """Recent tasks that ran to their end. The two sums are of their costs."""
    sum_usd: Counted[float] = 0
    sum_of_squares: Counted[float] = 0
    call_usd: Counted[float] = 0
    """The most that any one call needed to be permitted at all."""
    failures_in_a_row: Counted[Int32] = 0
    """Of tasks, or for a model of calls."""
    failing_since: float | None = None
    worked_at: float | None = None
    """When a task last got past its set-up, or for a model when a call last got through.
    For a pool, when a task last started."""


holds = table_of(
    HoldRow,
    "holds",
    partial_index("holds_by_probe", "probe_at", where=text("probe_at IS NOT NULL")),
    partial_index("holds_by_prober", "prober", where=text("prober IS NOT NULL")),
    partial_index("holds_with_credentials", "project", where=HOLD_HAS_CREDENTIALS),
    partial_index("holds_by_end", "until", where=text("until IS NOT NULL")),
    partial_index("holds_by_opening", "opens_at", where=text("opens_at IS NOT NULL")),
)
histories = table_of(HistoryRow, "scope_histories")


class TaskSpec(Record):
    """The first columns of a task: what its owner submitted."""

    key: Serial
    batch: int
    id: str
    spec: str
    """A `Task` as JSON, without its defaults and mostly without its id."""
    model: str
    """Stored apart, so that a later default cannot change a queued task."""

    def parse_spec(self) -> Task:
        try:
            return Task.model_validate(json.loads(self.spec) | {"id": self.id, "model": self.model})
        except ValidationError as error:
            cause = explain(error.errors())
            raise InvalidError(f"task {self.id!r} is not valid in this release: {cause}") from None

    def spec_field(self, name: str) -> Any:
        """Not validated: a running task must be able to end in any release."""
        return json.loads(self.spec).get(name, Task.model_fields[name].default)


class TaskRow(TaskSpec):
    priority: Int32
    host: Host
    max_cost_usd: float | None
    status: Status
    reason: Reason | None
    message: str | None
    acted: Flag
    verified: Flag
    produced: Annotated[str | None, Stored(name="outcome")]
    """The answer, the output and the collected files, as JSON."""
    screenshot: str | None
    attempts: Counted[Int32]
    losses: Counted[Int32]
    """Attempts lost before acting, since it was submitted or retried by hand."""
    repeats: Counted[Int32]
    """Attempts repeated after acting, over the same time."""
    setbacks: Counted[Int32]
    """Attempts, over the same time, that met an outside fault while other tasks did not."""
    steps: Counted[Int32]
    duration_s: Counted[float]
    input_tokens: Counted[int]
    cache_read_tokens: Counted[int]
    cache_write_tokens: Counted[int]
    cache_write_1h_tokens: Counted[int]
    output_tokens: Counted[int]
    cost_usd: Counted[float]
    unconfirmed_usd: Counted[float]
    created_at: Date
    queued_at: float
    """It may not start before then."""
    started_at: Date | None
    finished_at: Date | None
    finish: int | None
    """Its place among the batch's `finishes`."""
    job: Counted[int]
    version: Int32 | None
    """Of the job, from which `spec` was made."""
    row_key: str | None
    """As it is shown."""
    key_digest: str | None
    value_digests: str | None
    """Of its values, for each of its job's `column_sets`. The first is for its own version."""
    row_files: str | None
    """The digests of the files that its cells name, by path, as JSON. None unless it is a row."""
    duplicate_of: str | None
    """While it is queued, it is in no lane, and waits for the task that owns its key."""
    outcome: Annotated[str | None, Stored(name="outcome_code")]
    correction: str | None
    """A `NewTask` as JSON. It has ended undone, and takes these newer values if it runs again."""
    lookup_wait_s: float | None
    """The `already_done_wait_s` that its next attempt has. None without `already_done`."""
    in_doubt: Flag
    """It is queued after acting, and only `already_done` can say whether to do the work."""
    is_void: Flag
    """Its ending says nothing about its row: it was a rehearsal, or the row had left its file."""
    account: AccountKey
    routine: Int32 | None
    """The version of its job's routine that replayed it or began to, however that ended."""
    replayed_steps: Counted[Int32]
    read_back_steps: Counted[Int32]
    read_back_usd: Counted[float]
    hand_over: str | None
    """A `HandOverCause`. With `unlike`, no replay began, so it has no `routine`."""
    saved_usd: Counted[float]
    """This and the next are estimates, against its routine's baseline."""
    saved_s: Counted[float]
    needs_model: Flag
    """It is queued, and its job's routine has been found unable to do it alone."""
    settlements: Annotated[list[dict[str, Any]] | None, Stored(type_=JSON(none_as_null=True))]
    """Each is a `Settled`, with the `ending` that it was about."""
    by_hand: str | None
    """A `jobs.corrections.ByHand` as JSON. It goes with the row's key."""
    last_result: str | None
    """While it is to run again, the columns of its result as JSON. A cancel puts them back."""
    is_remote: Flag
    """Its own `remote` names the machine at its `host`."""
    pool: PoolKey


class NeedRow(Record):
    """A task whose row needs a person: see `lifecycle.row_needs`."""

    task: Primary[int]
    project: str
    batch: int
    need: RowNeed


class TaskLabelRow(Record):
    batch: Primary[int]
    name: Primary[str]
    value: Primary[str]
    task: Primary[int]


class LaneRow(Record):
    """The queued tasks of a batch that have one priority, model, host, account and pool.

    The same holds and limits stop them all, so the scheduler passes over a lane in one step.
    """

    batch: Primary[int]
    rank: Primary[int]
    """Minus the priority, so that one ascending index gives a project's order."""
    model: Primary[str]
    host: Primary[str]
    account: Primary[str]
    pool: Primary[str]
    project: str
    first_task: int
    queued: int
    job: Counted[int]
    """Its batch's."""


class OfferRow(Record):
    """A task whose id is in the queue."""

    task: Primary[int]
    at: float


tasks = table_of(
    TaskRow,
    "tasks",
    Index("tasks_by_id", "batch", "id", unique=True),
    Index("tasks_in_order", "batch", "key"),
    Index("tasks_by_status", "batch", "status", "key"),
    Index("tasks_by_finish", "batch", "finish"),
    partial_index(
        "tasks_by_lane",
        *("batch", "priority", "model", "host", "account", "pool", "key"),
        where=TASK_IS_IN_A_LANE,
    ),
    partial_index("tasks_by_account", "account", "key", where=TASK_HAS_ACCOUNT),
    partial_index("tasks_by_wait", "queued_at", where=TASK_IS_IN_A_LANE),
    partial_index("tasks_by_key", "key_digest", where=_HAS_KEY),
    partial_index("tasks_by_routine", "job", "routine", "key", where=_HAS_ROUTINE),
    # With no more columns than `tasks_by_lane`, SQLite would search the whole lane instead.
    partial_index(
        "tasks_for_model",
        *("batch", "priority", "model", "host", "account", "pool", "needs_model", "key"),
        where=TASK_WAITS_FOR_MODEL,
    ),
)
needs = table_of(
    NeedRow,
    "needs",
    Index("needs_by_project", "project", "need", "task"),
    Index("needs_by_batch", "batch", "need", "task"),
)
task_labels = table_of(TaskLabelRow, "task_labels")
lanes = table_of(
    LaneRow,
    "lanes",
    Index(
        "lanes_in_order",
        *("project", "rank", "batch", "first_task", "model", "host", "job", "account", "pool"),
    ),
    Index("lanes_by_account", "account", "project", "queued"),
    Index("lanes_by_job", "job", "rank", "batch", "first_task", "queued"),
    Index("lanes_by_batch", "batch", "rank", "first_task"),
    Index("lanes_by_host", "project", "host", "rank", "batch", "first_task"),
    Index("lanes_by_model", "model", "project", "rank", "batch", "first_task"),
    Index("lanes_by_pool", "pool", "project", "rank", "batch", "first_task", "queued"),
)
offers = table_of(OfferRow, "offers")


class BulkChangeRow(Record):
    """A change to many tasks of a batch that is under way. A batch has one at a time."""

    project: Primary[str]
    batch: Primary[str]
    """Its name, since a new batch is made only when its first change is accepted."""
    id: str
    touched_at: float
    accepted: bool


class BulkPartRow(Record):
    change: Primary[str]
    index: Position
    body: str
    """A `lifecycle.plans.Part` as JSON."""


bulk_changes = table_of(BulkChangeRow, "bulk_changes")
bulk_parts = table_of(BulkPartRow, "bulk_parts")


class PodState(StrEnum):
    STARTING = "starting"
    IDLE = "idle"
    BUSY = "busy"
    RETIRED = "retired"
    """Told to leave, done with its last task, or silent for too long. It can claim nothing."""


class PodRow(Record):
    name: Primary[str]
    token_digest: str
    backend: Annotated[str | None, Stored(name="pool")]
    """The one that started it, or None for a pod that was started by hand."""
    revision: str | None
    state: PodState
    failure: str | None
    attempt: int | None
    created_at: float
    ready_at: float | None
    seen_at: float
    pool: Annotated[PoolKey, Stored(name="desktop")]


class AttemptRow(Record):
    key: Serial
    task: int
    batch: int
    number: Int32
    pod: str
    started_at: Date
    ended_at: Date | None
    reason: Reason | None
    message: str | None
    acted: Flag
    lost: Flag
    """Ended by the controller, not by its pod."""
    trimmed: Flag
    """Retention has deleted its screenshots."""
    old_row: str | None
    """Its task's cells as JSON, if it acted and they have been corrected since."""
    old_version: Int32 | None


class TakeoverColumns(Record):
    """The columns of a lease that say who has the mouse and keyboard, if a person has."""

    taken_over_at: Date | None
    taken_over_until: float | None
    holder: str | None
    """The name of their token."""


class LeaseSignals(TakeoverColumns):
    """The columns of a lease that a renewal reads, to give the pod its directives."""

    attempt: Primary[int]
    version: Counted[Int32]
    """Goes up whenever the pod has new directives."""
    stop: StopRequest | None
    watched_until: float | None
    questions: Counted[Int32]
    inputs: Counted[Int32]
    input_key: str | None
    """The pod's public key."""
    code: str | None
    """The last that a person or a program gave for its sign-in, sealed to the pod, in Base64."""
    routine_withdrawn: Flag


class LeaseRow(LeaseSignals):
    """An attempt that is running, with all that a step needs to know about its task."""

    task: int
    batch: int
    project: str
    model: str
    host: Host
    priority: Int32
    labels: Json[dict[str, str]]
    """The task's labels that the operator splits cost by."""
    started_at: float
    until: float
    acted: Flag
    steps: Counted[Int32]
    complete: Int32 | None
    """The last step that is known to be complete."""
    errors: Json[dict[str, int]] | None
    holder_id: str | None
    """Tells the users of the holder's token apart."""
    frame_keys: Json[list[str]] | None
    """The public keys of the controllers that are asked for its frames."""
    provisional: str | None
    """The JSON of the ending that holds if the pod is lost while it wraps up."""
    job: Counted[int]
    """Its batch's."""
    account: AccountKey
    login: str | None
    slot: Counted[Int32]
    credentials: Json[dict[str, str]] | None
    """Keyed digests of the login's secrets, as they were at the claim."""
    lacks_session: Flag
    """It will have to sign in, or is doing so. No other task starts with its login meanwhile."""
    signs_in: Flag
    """It has its login's sign-in lease."""
    waits_for_sign_in: Flag
    code_from: str | None
    """Who gave `code`, until the pod has asked for it."""
    behaviour: str | None
    """Of its job, if it teaches or has a `routine`."""
    teaches: Flag
    routine: Int32 | None
    """The version that was active at its claim."""
    branch: Int32 | None
    """The index of the one that it replays. None if its row fits none."""
    replayed_steps: Counted[Int32]
    read_back_steps: Counted[Int32]
    read_back_usd: Counted[float]
    hand_over: str | None
    """A `HandOverCause`."""
    is_free: Flag
    """It is replaying, and is expected to make no call."""
    machine: _Blank
    """The name of its remote machine, whose secrets its `credentials` then are."""
    pool: PoolKey


pods = table_of(PodRow, "pods", Index("pods_by_token", "token_digest", unique=True))
attempts = table_of(
    AttemptRow,
    "attempts",
    Index("attempts_by_task", "task", "number", unique=True),
    Index("attempts_by_batch", "batch"),
    partial_index("attempts_untrimmed", "ended_at", where=ATTEMPT_IS_UNTRIMMED),
)
leases = table_of(
    LeaseRow,
    "leases",
    Index("leases_by_task", "task", unique=True),
    Index("leases_by_batch", "batch", "is_free"),
    partial_index("leases_signalled", "attempt", where=LEASE_WAS_SIGNALLED),
    partial_index("leases_signing_in", "project", "account", where=LEASE_SIGNS_IN),
    partial_index("leases_by_machine", "machine", where=LEASE_HAS_MACHINE),
)


class EventRow(Record):
    attempt: Primary[int]
    index: Position
    at: Date
    body: str


class StepRow(EventRow):
    """A step. Or, from index -1 down, only a screenshot that the target of some action names.

    So whatever keeps, serves, copies or deletes the screenshots of steps does the same for those.
    """

    seconds: str | None
    """Its time by phase, apart from the body so that a report need not read that."""
    screenshot: str | None
    """None once retention has deleted it."""


class ApprovalRow(Record):
    """A held action or a question."""

    attempt: Primary[int]
    index: Position
    asked_at: Date
    expires_at: float
    """It becomes a `Date` with the decision."""
    body: str
    screenshot: str | None
    decision: str | None


class InputRow(Record):
    """What a person did with the mouse or keyboard in a takeover, until the pod has done it too."""

    attempt: Primary[int]
    index: Position
    sealed: bytes


class FrameRow(Record):
    attempt: Primary[int]
    sealed: bytes


class KeptFileRow(Record):
    """A stored file that does not go with age, and a project that may read it."""

    digest: Primary[str]
    project: Primary[str]
    released: Flag
    """A task that named it was deleted, so it is kept only while the project has a user of it."""


class FileUserRow(Record):
    """A task that names a file or has done so, or with task 0, any job of the project."""

    digest: Primary[str]
    project: Primary[str]
    task: Primary[int]


class LooseFileRow(Record):
    """A file that may be stored though nothing names it: it is new, or its record is trimmed."""

    digest: Primary[str]
    attempt: Primary[int]
    """The one that sent it, or 0. Or -1, if a task that named it was deleted."""
    until: float
    """Retention leaves the file alone until then, and for as long as the attempt runs."""
    deleting: bool
    """Retention is deleting it, so it must not be written before `until`."""


events = table_of(EventRow, "events")
steps = table_of(
    StepRow, "steps", partial_index("steps_by_screenshot", "screenshot", where=_HAS_SCREENSHOT)
)
approvals = table_of(
    ApprovalRow,
    "approvals",
    partial_index("approvals_open", "expires_at", where=APPROVAL_IS_OPEN),
    partial_index("approvals_by_screenshot", "screenshot", where=_HAS_SCREENSHOT),
)
inputs = table_of(InputRow, "inputs")
frames = table_of(FrameRow, "frames")
kept_files = table_of(KeptFileRow, "kept_files")
file_users = table_of(FileUserRow, "file_users", Index("file_users_by_task", "task"))
loose_files = table_of(
    LooseFileRow, "loose_files", Index("loose_files_by_attempt", "attempt", "digest")
)


class PermitState(StrEnum):
    WAITING = "waiting"
    OPEN = "open"
    SETTLED = "settled"


class PermitRow(Record):
    """The latest permit of a running attempt: a pod makes one call at a time."""

    attempt: Primary[int]
    index: Annotated[Int32, Stored(name="number")]
    state: PermitState
    rate_group: str
    asked_at: float
    seen_at: float
    """When a waiting pod was last known to be there."""
    max_tokens: int
    """As requested while it waits, then as granted."""
    uncached_tokens: int
    prompt_usd: float
    """The prompt as a full cache miss."""
    token_usd: float
    """One token of output."""
    granted_at: float | None = None
    """While it waits, that of the attempt's permit before."""
    input_estimate: float = 0
    """This and the next were taken from the token buckets, to be corrected by the real usage."""
    output_estimate: float = 0


class RateLimiterRow(Record):
    rate_group: Primary[str]
    """Models that share the account's limits."""
    state: Annotated[str, Stored(name="pace")]
    """An `AdaptiveLimiter` as JSON."""


class SpendingRow(Record):
    day: Primary[Int32]
    """Counted from 1970, in UTC."""
    project: Primary[str]
    cost_usd: Counted[float]
    unconfirmed_usd: Counted[float]


permits = table_of(
    PermitRow, "permits", partial_index("permits_waiting", "seen_at", where=PERMIT_IS_WAITING)
)
rate_limiters = table_of(RateLimiterRow, "paces")
spending = table_of(SpendingRow, "spending")


class PodCountRow(Record):
    pool: Primary[str]
    state: Primary[PodState]
    pods: int


class JobCountRow(Record):
    job: Primary[int]
    replaying: Primary[int]
    """The version of its routine, or 0 for attempts that do not replay, or no longer."""
    attempts: int


class LoginCountRow(LoginColumns):
    attempts: int
    lacking_session: int


class CostCountRow(Record):
    """Running attempts that are alike to a forecast, and what their tasks have spent."""

    batch: Primary[int]
    model: Primary[str]
    host: Primary[str]
    has_limit: Primary[bool]
    """Each has a budget of its own, and `own_left_usd` is what is left of those."""
    attempts: int
    spent_usd: float
    sum_of_squares: float
    own_left_usd: float


class ReservationRow(Record):
    """A batch's open permits, and the most that they can cost."""

    batch: Primary[int]
    project: Primary[str]
    attempts: int
    usd: float


class CallCountRow(Record):
    """The attempts that had their last permit in one second, or else started in it.

    Those that wait for a permit lie in the far future, and a replay counts once it has asked.
    """

    second: Primary[int]
    model: Primary[str]
    attempts: int


pod_counts = table_of(PodCountRow, "pod_counts")
job_counts = table_of(JobCountRow, "job_counts")
login_counts = table_of(LoginCountRow, "login_counts")
cost_counts = table_of(CostCountRow, "cost_counts")
reservations = table_of(ReservationRow, "reservations")
call_counts = table_of(CallCountRow, "call_counts")
COUNTS = (pod_counts, job_counts, login_counts, cost_counts, reservations, call_counts)
"""Only the triggers of migration 0010 write to these, and none has a row that counts nothing."""


class TotalRow(Record):
    """A sum behind the metrics."""

    name: Primary[str]
    labels: Primary[str]
    """A JSON object with sorted keys."""
    value: float


class MinuteRow(Record):
    """The sums behind the console's charts."""

    project: Primary[str]
    minute: Primary[int]
    succeeded: Counted[int]
    failed: Counted[int]
    steps: Counted[int]
    cost_usd: Counted[float]
    step_seconds: Counted[float]
    turned_down: Counted[int]


class WebhookRow(Record):
    key: Serial
    project: str
    url: str
    events: Json[list[WebhookEvent]]
    secret: str


class DeliveryRow(Record):
    id: Primary[str]
    webhook: int
    body: str
    due_at: float
    tries: Counted[Int32]
    batch: str | None
    task: str | None
    """The name and the id of what it is about, with which it is deleted."""


totals = table_of(TotalRow, "totals")
minutes = table_of(MinuteRow, "minutes")
webhooks = table_of(WebhookRow, "webhooks")
deliveries = table_of(
    DeliveryRow,
    "deliveries",
    Index("deliveries_by_due", "webhook", "due_at"),
    Index("deliveries_by_task", "webhook", "batch", "task"),
)
