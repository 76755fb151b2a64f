"""The protocol between a pod and its controller.

Every request is a POST of JSON unless it says otherwise, and is idempotent: a pod retries it
after a network error or a 5xx. A pod's token opens these routes under `/pod`:

    /pod/wait     Heartbeat -> Offer        held open until something changes, for `hold_s` at most
    /pod/claim    ClaimRequest -> ClaimAnswer
    /pod/exit     Exit -> {}

An attempt's token opens these under `/pod/attempts/{attempt}`. Once the attempt has ended or lost
its lease they answer 410, and the pod must do nothing more (fencing).

    /renew            Renewal -> Directives     held open until `version` changes
    /permit           PermitRequest -> PermitAnswer     held open for a few seconds
    /report           Report -> {}
    /ask              Question -> {}            the decision arrives in Directives
    /signin           SignInTurn -> TurnAnswer      held open for a few seconds
    /session          SessionReport -> SavedSession
    /totp             TotpRequest -> TotpAnswer     not idempotent: a repeat waits for the next code
    /finish           Ending -> {}              a repeat gets 200, not 410
    PUT /files/{digest}     a screenshot or a collected file, as bytes
    GET /files/{digest}     one of the task's `files` or `examples`
    PUT /frame              a JPEG of the screen now, while `watched`; again for each `version`

While the file store cannot be used, `/files` answers `FILE_STORE_DOWN`, with the cause as text.
"""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from deskfleet.schema.lesson import Lesson
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.record import CollectedFile, Decision, Event, Step
from deskfleet.schema.result import Reason, Tokens
from deskfleet.schema.routine import HandOver, ReplayTerms
from deskfleet.schema.session import BrowserSession
from deskfleet.schema.task import Digest, Task

FILE_STORE_DOWN = 507
DEFAULT_POD_TASKS = 100
MachineNews = Literal["touched", "reset"]
"""Of a remote machine: input that is not the row's work is next, or its `reset` has worked."""


class TaskRef(BaseModel):
    """The whole of a queue message."""

    task: int


class ClaimRequest(TaskRef):
    after: int | None = None
    """The last attempt that the pod has finished. A request from before that changes nothing."""


class Heartbeat(BaseModel):
    """The heartbeat of a pod that has no task."""

    ready: bool
    """The desktop is warm and, where there is a broker, the pod is consuming from it."""
    hold_s: float = 5
    after: int | None = None
    """As in a `ClaimRequest`."""


class Offer(BaseModel):
    queue: str | None = None
    """The broker's queue to consume from. None where the controller hands out work itself."""
    task_ref: TaskRef | None = None
    retire: bool = False


class McpServer(BaseModel):
    """An operator's MCP server: a URL, or a program that the agent starts."""

    url: str | None = None
    sse: bool = False
    """The URL speaks the older transport, and not streamable HTTP."""
    headers: dict[str, str] = {}
    command: list[str] | None = None
    env: dict[str, str] = {}


class KeptSession(BaseModel):
    version: int = 0
    """0 if none is kept."""
    content: BrowserSession | None = None
    is_confirmed: bool = False


class LoginTerms(BaseModel):
    """The login of its account that an attempt has got."""

    user: str | None = None
    """None for an account that defines no logins."""
    secrets: list[str] = []
    """Those of the task's secrets that sign in."""
    session: KeptSession = KeptSession()


class SignInTurn(BaseModel):
    """Asks for the login's sign-in lease. It lasts until a confirmation, or the attempt's end."""

    version: int
    """Of the session that the attempt has."""
    is_signed_out: bool = False
    """Its browser asks to sign in, so that session has ended."""
    number: int | None = None
    """Which of the attempt's sign-ins uses `secrets` next. None if it only takes the lease."""
    secrets: list[str] = []
    """All that this sign-in has used so far."""


class TurnAnswer(BaseModel):
    verdict: Literal["granted", "wait", "look_again", "held"]
    """On `wait`, ask again at once. On `look_again`, another task has left a newer `session`."""
    session: KeptSession = KeptSession()
    message: str = ""


class SessionReport(BaseModel):
    version: int
    """Of the session that the attempt has. If that is no longer the newest, nothing is saved."""
    content: BrowserSession | None = None
    """None if there is nothing new to keep."""
    is_signed_in: bool = False
    """The browser is, so whichever sign-in led to this session has worked."""
    accepted: list[str] = []
    """A command has worked with these secrets."""
    answered: int | None = None
    """The number of a command's sign-in that seems to have worked. It vouches for no other."""
    ends_turn: bool = False


class SavedSession(BaseModel):
    version: int


class TotpRequest(BaseModel):
    name: str
    """Of the secret that holds the seed."""


class TotpAnswer(BaseModel):
    code: str | None = Field(default=None, repr=False)
    wait_s: float = 0
    """Until there is a code that nobody has used."""


class Claim(BaseModel):
    attempt: int
    """The attempt's key in the fleet."""
    token: str
    number: int
    """1 for a task's first attempt."""
    batch: str
    task: Task
    model: ModelSpec
    lease_s: float
    secrets: dict[str, str] = {}
    mcp_servers: dict[str, McpServer] = {}
    login: LoginTerms | None = None
    denials: list[str] = []
    """From attempts that were cut short: a lost pod does not undo what a person refused."""
    trust_no: bool = True
    """False if an earlier attempt may have done the work, and `already_done` has never been seen
    to say `yes`. A `no` then ends the attempt as `Lookup.UNTRUSTED_NO`, with nothing done."""
    prove_for_s: float | None = None
    """After a passed check, ask `already_done` until it says `yes`, for this long at most, and at
    least once. None if it has said so before."""
    resets: bool = False
    """The task's `reset` is to run before the work."""
    replay: ReplayTerms | None = None
    teaches: bool = False
    """If the model does any of the work, its job wants a `Lesson`."""


class ClaimAnswer(BaseModel):
    claim: Claim | None = None
    refusal: str | None = None
    retire: bool = False


class Exit(BaseModel):
    """A pod is leaving without a task. If it does hold one, that attempt counts as lost."""

    failure: str | None = None
    """Why it cannot work, and how to fix that."""


class Renewal(BaseModel):
    version: int = 0
    """The version of the last directives seen."""
    inputs_done: int = 0
    """How many of a person's inputs the pod has carried out."""
    input_key: str | None = Field(default=None, pattern="^[0-9a-f]{64}$")
    """The public key to seal those inputs to (see `deskfleet.encryption`)."""
    hold_s: float = 0


class Directives(BaseModel):
    """The lease runs for the claim's `lease_s`, counted from when the renewal was sent."""

    version: int
    stop: Literal["cancel", "interrupt"] | None = None
    watched: bool = False
    """Someone has the live view open: send frames."""
    taken_over: bool = False
    """A person has the mouse and keyboard: the model must not act."""
    inputs: list[str] = []
    """The person's inputs after the first `inputs_done`: each an `Action`, sealed, in Base64."""
    decisions: dict[int, Decision] = {}
    """By the question's index."""
    code: str | None = None
    """The answer to the last question for a code: sealed, in Base64."""
    routine_withdrawn: bool = False
    """A replay must hand over before its next action."""


class ErrorKind(StrEnum):
    """Errors that a pod counts, as `source.kind`."""

    RATE_LIMITED = "model.rate_limited"
    OVERLOADED = "model.overloaded"
    SERVER_ERROR = "model.server_error"
    CONNECTION = "model.connection"
    CUT_STREAM = "model.cut_stream"
    BAD_REQUEST = "model.bad_request"
    ACCOUNT = "model.account"
    ACTION_FAILED = "tool.failed"
    INVALID_CALL = "tool.invalid_call"
    STALE_SCREEN = "tool.stale_screen"
    INPUT_STOPPED = "tool.input_stopped"
    UNTYPEABLE = "tool.untypeable"
    HOST_REFUSED = "proxy.host_refused"
    DESKTOP_DIED = "desktop.died"
    LINK_LOST = "desktop.link_lost"


class AccountProblem(StrEnum):
    """The API refused a request for a reason that is not in the request."""

    BAD_KEY = "bad_key"
    NO_CREDIT = "no_credit"
    SPEND_CAP = "spend_cap"
    FORBIDDEN = "forbidden"
    """The whole organization is barred."""
    WORKSPACE = "workspace"
    """The key needs a workspace, and has none or a wrong one."""
    MODEL_FORBIDDEN = "model_forbidden"
    MODEL_UNAVAILABLE = "model_unavailable"
    """The API does not know the model, or the account's settings rule it out."""


class Call(BaseModel):
    """How one permitted request to the model ended."""

    permit: int
    """The `index` of the request for the permit."""
    tokens: Tokens = Tokens()
    confirmed: bool = True
    """False if the API may have billed more than `tokens`, as after a cut stream."""
    error: ErrorKind | None = None
    ramp_limited: bool = False
    retry_after_s: float | None = None
    account_problem: AccountProblem | None = None
    advice: str | None = None
    """What to do about that problem with this pod's provider. `{}` stands for the model."""
    cache_missed: bool | None = None
    """It paid again for a prompt that should have been cached. None if none should have been."""
    message: str = ""
    headers: dict[str, str] = {}
    """The response's `anthropic-ratelimit-*` headers."""
    headers_age_s: float = 0
    """How long ago those headers arrived."""
    rehearsal: bool = False
    """The response had `REHEARSAL_HEADER`."""


class Report(BaseModel):
    acted: bool = False
    """An action that could change something is next. Wait for the answer before doing it."""
    calls: list[Call] = []
    steps: list[Step] = []
    events: list[Event] = []
    errors: dict[ErrorKind, int] = {}
    """Running totals for the attempt, without those in `calls`."""
    not_stored: list[Digest] = []
    """Screenshots that never reached the file store, so the record must not name them."""
    voided: dict[int, str] = {}
    """By the question's index: why an action that was approved was not done."""
    host_wait: "HostWait | None" = None
    machine: MachineNews | None = None
    hand_over: HandOver | None = None
    """The replay has stopped. An attempt has one at most, and may send it more than once."""
    provisional: "Ending | None" = None
    """The work is over. This is the attempt's ending if its pod is lost while it wraps up."""


class PermitRequest(BaseModel):
    index: int
    """Counts from 0 within the attempt. Asking again with the same one gives the same permit."""
    prompt_tokens: int
    """An upper bound for the whole prompt: the budget reserves a full cache miss."""
    uncached_tokens: int
    """The likely part of the prompt that is not read from the cache."""
    max_tokens: int
    after_failure: bool = False
    """The attempt's last call failed."""
    report: Report | None = None
    """Stored before the answer. It saves a request of its own."""


class PermitAnswer(BaseModel):
    verdict: Literal["granted", "wait", "over_budget", "give_back"]
    """On `wait`, ask again at once. On `give_back`, which is only for an attempt that has not
    acted, end it with a `Fault`: a hold stops its calls, and other tasks can use the pod."""
    max_tokens: int = 0
    message: str = ""
    others_succeeded: bool = False
    """With `after_failure`: a call to this model has got through since the one that failed was
    granted. Only then may that failure be the task's own."""


class Fault(BaseModel):
    """What ended an attempt from outside its task. One that has not acted is queued again."""

    source: Literal["host", "sign_in", "login", "model", "wait", "reset", "link"]
    """A host was down, or refused the credentials; the attempt did not get past a sign-in page;
    its last call to the model failed; it only waited for something that others had found to be
    down; its machine's `reset` failed; or no link to that can be made, however long one waits."""
    host: str | None = None
    """As `host:port`."""
    answered: bool = False
    """The host gave an HTTP answer, such as 503."""


class HostWait(BaseModel):
    """An attempt that has acted waits for a host, or has stopped waiting because it answered."""

    fault: Fault
    message: str = ""
    is_over: bool = False


class Lookup(StrEnum):
    """What an attempt learned from `already_done`."""

    YES = "yes"
    """It said `yes` for a row whose check passed, before the work or after it."""
    MISSED = "missed"
    """It did not say `yes` after a passed check."""
    UNTRUSTED_NO = "untrusted_no"
    """With the reason `interrupted`."""


class Ending(BaseModel):
    reason: Reason | None = None
    """None for success. With a `fault`, what the task fails as if it cannot be queued again."""
    message: str | None = None
    fault: Fault | None = None
    outcome: str | None = None
    lookup: Lookup | None = None
    rehearsal: bool = False
    """The model was the stand-in that attempts nothing, so this ending marks nothing as done."""
    answer: str | None = None
    output: JsonValue = None
    verified: bool = False
    """Its check passed. With a `reason`, the work is done all the same: do not repeat it."""
    stopped_short: bool = False
    """Its driver did not get to the end, even if the check has passed since."""
    screenshot: Digest | None = None
    files: list[CollectedFile] = []
    lesson: Lesson | None = None
    no_lesson: str | None = None
    """Why a verified row that was to teach does not, as a sentence with none of the row's data."""
    pod_stays: bool = False
    """Its pod is warming a new desktop, and will ask for another task."""
    report: Report | None = None
