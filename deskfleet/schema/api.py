"""The bodies of the public HTTP API. The routes are listed in docs/reference/http-api.md."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from deskfleet import limits
from deskfleet.schema.actions import Action
from deskfleet.schema.job import Comparison, Definition, DoneBefore, Left, Row, Source
from deskfleet.schema.pools import DEFAULT_POOL, Pool, PoolName
from deskfleet.schema.record import CollectedFile, Decision, Event, Question, Step
from deskfleet.schema.result import Reason, Result, Status, Tokens
from deskfleet.schema.routine_api import JobRoutine, ReplayTotals
from deskfleet.schema.task import Digest, Dollars, Label, Name, Strict, Task, Text

_TEXT = TypeAdapter(Text)
_Ordinal = Annotated[int, Field(ge=0, lt=2**31)]


class Problem(BaseModel):
    """The body of every refusal."""

    detail: str


class BatchRequest(Strict):
    name: Name | None = None
    max_cost_usd: Dollars | None = None
    max_running: int | None = Field(default=None, ge=1, le=1_000_000)
    # One mistake is often in every task, and describing each would stall the controller.
    tasks: list[Task] = Field(default=[], max_length=limits.TASKS_PER_REQUEST, fail_fast=True)
    rows: list[Row] = Field(default=[], max_length=limits.TASKS_PER_REQUEST, fail_fast=True)
    """Instead of `tasks`. The job makes a task of each."""
    job: Name | Definition | None = None
    """A stored job's name, or a job's fields. `tasks` must have its fields in them already."""
    done_before: DoneBefore | None = None
    source: Source | None = None
    """It names the batch, if `name` does not."""
    left: Left | None = None
    """This is a file: what to do about the batch's queued tasks that it lacks."""
    position: int = Field(default=1, ge=1, le=limits.TASKS_PER_BATCH)
    """For a file that is sent in parts: that of this part's first row, and the other parts' ids."""
    other_ids: list[Name] = Field(default=[], max_length=limits.TASKS_PER_BATCH, fail_fast=True)


class BatchChange(Strict):
    """Only the fields that are sent change; null lifts a limit."""

    max_cost_usd: Dollars | None = None
    max_running: int | None = Field(default=None, ge=1, le=1_000_000)


class HoldKind(StrEnum):
    MANUAL = "manual"
    BAD_KEY = "bad_key"
    NO_CREDIT = "no_credit"
    SPEND_CAP = "spend_cap"
    FORBIDDEN = "forbidden"
    FAILURES = "failures"
    BATCH_BUDGET = "batch_budget"
    DAILY_BUDGET = "daily_budget"
    RESTORED = "restored"
    DRAINED = "drained"
    WORKSPACE = "workspace"
    MODEL_UNAVAILABLE = "model_unavailable"
    NO_QUOTA = "no_quota"
    API_DOWN = "api_down"
    HOST_DOWN = "host_down"
    SIGN_IN_REFUSED = "sign_in_refused"
    FILE_STORE = "file_store"
    MISSING = "missing"
    OUTSIDE_HOURS = "outside_hours"
    LOCKOUT = "lockout"
    LEFTOVERS = "leftovers"
    RESET_FAILED = "reset_failed"
    PASSWORD_REFUSED = "password_refused"
    LINK_REFUSED = "link_refused"
    NO_PODS = "no_pods"


class HoldScope(StrEnum):
    """Widest first."""

    FLEET = "fleet"
    PROJECT = "project"
    MODEL = "model"
    POOL = "pool"
    HOST = "host"
    LOGIN = "login"
    JOB = "job"
    BATCH = "batch"


class Hold(BaseModel):
    """Why some queued tasks do not start."""

    kind: HoldKind
    message: str
    """What is wrong, and what to do."""
    scope: HoldScope = HoldScope.FLEET
    name: str | None = None
    """Of the project, model, pool, host, job or batch. For a login it is `ACCOUNT/LOGIN`, or
    `ACCOUNT` if none of the account's is left."""
    since: datetime | None = None
    next_probe_at: datetime | None = None
    """When the fleet next tries by itself. None if it never does."""
    probes: int = 0
    """How many times it has tried."""
    never_answered: bool = False
    """The host or the API has never answered this fleet, so its address may be wrong."""
    opens_at: datetime | None = None
    """When a job's hours next open."""


class Breakdown(BaseModel):
    """What the counts by status do not tell apart. No task is in more than one of these."""

    verified: int = 0
    """Succeeded, and passed their check."""
    duplicates: int = 0
    """Have the success of another task, at no cost."""
    rehearsed: int = 0
    """Succeeded with the stand-in, so their rows are not done."""
    turned_down: int = 0
    """Failed with a declared outcome: the application's answer, and no error."""


class Batch(BaseModel):
    name: str
    project: str
    job: str | None = None
    """Its name, if it has one."""
    created_at: datetime
    total: int
    counts: dict[Status, int]
    breakdown: Breakdown = Breakdown()
    to_settle: int = 0
    """Its rows that are in the inbox: in doubt, or turned down."""
    cost_usd: float
    unconfirmed_usd: float = 0
    """Budgets count this as well as `cost_usd`."""
    max_cost_usd: float | None = None
    max_running: int | None = None
    hold: Hold | None = None
    """The first of `holds`, once every queued task is held or the running ones wait."""
    holds: list[Hold] = []
    """All that stop any of its tasks."""

    @property
    def unfinished(self) -> int:
        return sum(count for status, count in self.counts.items() if not status.is_final)


class Submitted(Batch):
    added: int
    comparison: Comparison


class BatchPage(BaseModel):
    """Newest first. Pass `next` as `after` for the page that follows."""

    batches: list[Batch]
    next: int | None = None


class TaskCounts(BaseModel):
    """Of a batch's tasks, or of those with some labels."""

    counts: dict[Status, int]
    failures: dict[Reason, int]
    outcomes: dict[str, int]
    """These are among the failures, as `gave_up`."""


class ResultPage(BaseModel):
    results: list[Result]
    next: int | None = None


class Holder(BaseModel):
    """Who has a desktop's mouse and keyboard."""

    name: str
    """The name of their token."""
    since: datetime | None = None


class LiveResult(Result):
    holder: Holder | None = None


class LivePage(BaseModel):
    results: list[LiveResult]
    next: None = None


class Finished(BaseModel):
    """Final results in the order they came. Pass `cursor` as `after` for later ones."""

    results: list[Result]
    cursor: int
    batch: Batch
    more: bool
    """Further results are ready now."""


class Approval(Question):
    batch: str
    task: str
    attempt: int
    asked_at: datetime
    expires_at: datetime
    taken_over: bool = False
    holder: Holder | None = None
    decision: Decision | None = None

    @property
    def ending(self) -> str | None:
        """How it ended, as a sentence."""
        if self.decision is None:
            return None
        if self.decision.verdict == "expired":
            return "That question expired."
        return f"{self.decision.by} has already {self.decision.verdict.replace('_', ' ')}."


class AttemptRecord(BaseModel):
    number: int
    pod: str
    started_at: datetime
    ended_at: datetime | None = None
    reason: Reason | None = None
    message: str | None = None
    acted: bool = False
    row: dict[str, str] | None = None
    """The cells that it acted with, if they have been corrected since."""
    version: int | None = None
    """With `row`, the job's version at that time."""
    steps: list[Step] = []
    events: list[Event] = []
    approvals: list[Approval] = []


class TaskRecord(BaseModel):
    """Everything known about a task."""

    task: Task
    result: Result
    attempts: list[AttemptRecord]
    screenshot: Digest | None = None
    """The last screen, which retention keeps."""
    files: list[CollectedFile] = []
    taken_over: bool = False
    holder: Holder | None = None


class Upload(BaseModel):
    digest: Digest
    size: int


class Verdict(Strict):
    note: Text = ""
    """For the model: the answer to its question, or the reason for a denial. Or a code that was
    asked for, which is typed and never stored."""
    attempt: _Ordinal | None = None
    index: _Ordinal | None = None
    """With `attempt`, the question that was read. A decision without both is refused."""


class _FromHolder(Strict):
    holder_id: Name | None = None
    """Any text that distinguishes you from other users of your token. Keep it until hand-back."""


class TakeOver(_FromHolder):
    take_from: Name | None = None
    """The name of the present holder, to take the desktop from them."""


class HandBack(Verdict, _FromHolder):
    """It ends the open question, which it must name if it has a note or the question is new."""


class Inputs(_FromHolder):
    actions: list[Action] = Field(min_length=1, max_length=100)

    @field_validator("actions")
    @classmethod
    def _hold_only_text(cls, actions: list[Action]) -> list[Action]:
        for action in actions:
            try:
                _TEXT.validate_python(action.text or "")
            except ValidationError as error:
                raise ValueError(f"text: {error.errors()[0]['msg']}") from None
        return actions


class _Selection(Strict):
    """A task must match every filter that is given."""

    ids: list[Name] | None = Field(default=None, max_length=limits.TASKS_PER_REQUEST)
    labels: dict[Name, Label] | None = Field(default=None, max_length=20)
    """A task must have all of them."""


class Counted(Strict):
    """From a `RetryPreview`."""

    count: _Ordinal
    cursor: int = Field(ge=0, le=2**62)


class RetryRequest(_Selection):
    """The batch's failed tasks. Cancelled ones too, if `ids` or `reasons` names them."""

    reasons: list[Reason] | None = None
    outcomes: list[Name] | None = Field(default=None, max_length=limits.LIST_ITEMS)
    include_acted: bool = False
    counted: Counted | None = None
    """Retry exactly the tasks that a preview counted, or else none."""


class CancelRequest(_Selection):
    """The batch's unfinished tasks."""

    status: Status | None = None
    at_most: _Ordinal | None = None
    """What a preview counted. If there are more now, none is cancelled."""


class Changed(BaseModel):
    count: int
    skipped_acted: int = 0


class RetryPreview(Changed):
    cursor: int
    """Tasks that end after the preview lie past it."""


class Spread(BaseModel):
    p50: float
    p90: float
    p99: float
    max: float


class BatchReport(BaseModel):
    batch: Batch
    tokens: Tokens
    steps: int
    verified: int
    duplicates: int = 0
    """How many have the success of another task, at no cost. `verified` leaves them out."""
    failures: dict[Reason, int]
    outcomes: dict[str, int] = {}
    """These are among the failures, as `gave_up`."""
    task_cost_usd: Spread | None
    task_seconds: Spread | None
    step_seconds: dict[str, Spread]
    """By phase, and `total`."""
    read_back_usd: float = 0
    """The share of `read_back` in the batch's cost, over the attempts that have ended."""
    replayed: ReplayTotals = ReplayTotals()
    """Of this batch's rows."""
    routine: JobRoutine | None = None
    """Its job's, if that has a `check`. The counts in it are over all of the job's batches."""


class RateLimit(BaseModel):
    group: str
    kind: Literal["requests", "input_tokens", "output_tokens", "tokens"]
    """`tokens` is input and output together, as the provider counts them."""
    per_minute: float
    used_share: float
    learned: bool = False
    """An estimate from refusals. It is in requests, whichever of the account's limits binds."""


class InboxCounts(BaseModel):
    """How many things need a person."""

    questions: int = 0
    """Approvals, questions, codes and sign-ins."""
    in_doubt: int = 0
    """Rows that ended after acting, and may or may not be in the application."""
    rejected: int = 0
    """Rows that the application turned down."""
    routines: int = 0
    holds: int = 0

    @property
    def total(self) -> int:
        return sum(count for _, count in self)


class Fleet(BaseModel):
    """Tasks and money are the token's project's; pods and limits are the whole fleet's."""

    version: str
    provider: str = "anthropic"
    """Who serves the model."""
    project: str
    roles: list[str]
    hold: Hold | None = None
    """What stops all of the project's tasks."""
    holds: list[Hold] = []
    """Those that stop any of them, widest first. At most 100."""
    tasks: dict[Status, int]
    breakdown: Breakdown = Breakdown()
    pods: dict[str, int]
    """By state: starting, idle, busy."""
    pods_wanted: int = 0
    pod_problem: str | None = None
    """Why pods do not start, in one pool or in all."""
    pools: list[Pool] = []
    """What a task's `desktop` may name, and any removed pool that still has pods or tasks."""
    warnings: list[str] = []
    """What stops nothing but costs money, such as a prompt cache that is not being hit."""
    inbox: InboxCounts = InboxCounts()
    cost_today_usd: float
    unconfirmed_today_usd: float = 0
    """The daily budget counts this as well as `cost_today_usd`."""
    daily_budget_usd: float | None = None
    rate_limits: list[RateLimit] = []


class Interval(BaseModel):
    """The project's work in one slice of time."""

    start: datetime
    succeeded: int = 0
    """Neither duplicates nor rehearsals."""
    failed: int = 0
    turned_down: int = 0
    """These are not among `failed`."""
    steps: int = 0
    """Those that ended in it."""
    cost_usd: float = 0
    step_seconds: float = 0
    """The sum over `steps`."""


class Role(StrEnum):
    """Every role may read. `admin` may do everything within its project."""

    READ = "read"
    SUBMIT = "submit"
    APPROVE = "approve"
    ADMIN = "admin"


class TokenRequest(Strict):
    name: Name
    roles: list[Role] = Field(min_length=1)
    project: Name | None = None


class Token(BaseModel):
    name: str
    project: str
    roles: list[Role]
    created_at: datetime
    secret: str | None = None
    """Shown once, when the token is made."""


class ProjectRequest(Strict):
    daily_budget_usd: Dollars | None = None


class Project(BaseModel):
    name: str
    daily_budget_usd: float | None = None


WebhookEvent = Literal[
    "task.finished", "batch.finished", "approval.waiting", "hold.placed", "hold.lifted"
]


class WebhookRequest(Strict):
    url: Text = Field(pattern=r"^https?://[^\s/]+")
    events: list[WebhookEvent] = ["task.finished", "batch.finished", "approval.waiting"]


class Webhook(BaseModel):
    id: int
    url: str
    events: list[WebhookEvent]
    secret: str | None = None
    """The signing key. Shown once, when the webhook is made."""


class PodRequest(Strict):
    name: Name | None = None
    pool: PoolName = DEFAULT_POOL


class PodToken(BaseModel):
    """For a pod that the controller did not start."""

    name: str
    token: str
