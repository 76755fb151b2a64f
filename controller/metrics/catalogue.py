"""Every metric that the controller exports, with its labels and the values that they can take."""

from dataclasses import dataclass
from typing import Literal

from deskfleet.schema.api import HoldKind
from deskfleet.schema.pod_protocol import ErrorKind, Lookup
from deskfleet.schema.result import Reason, Status
from deskfleet.schema.task import BUILT_IN_TOOLS

DECLARED_OUTCOME = "outcome"
"""In place of the status `failed`: the application's refusal of a row is no fault to alert on."""
ENDINGS = (
    (Status.SUCCEEDED, ""),
    (DECLARED_OUTCOME, Reason.GAVE_UP),
    *((Status.FAILED, reason) for reason in Reason if reason != Reason.CANCELLED),
    (Status.CANCELLED, Reason.CANCELLED),
)
LOOKUP_RESULTS = ("found_done", "confirmed", Lookup.MISSED, Lookup.UNTRUSTED_NO)
SIGNERS = ("task", "hand")
REPLAY_EXTENTS = ("whole", "part")
ROUTINE_CHANGE_KINDS = ("learned", "approved", "withdrawn", "retired")
OTHER_TOOL = "other"
TOOLS = (*BUILT_IN_TOOLS, OTHER_TOOL)
ACTION_STATES = ("done", "failed")
ERROR_NAMES = (*ErrorKind, "pod.lost", "pod.start_failed", "webhook.not_delivered")
PAUSE_CAUSES = (
    HoldKind.MANUAL,
    HoldKind.RESTORED,
    HoldKind.BAD_KEY,
    HoldKind.NO_CREDIT,
    HoldKind.SPEND_CAP,
    HoldKind.FORBIDDEN,
    HoldKind.WORKSPACE,
    HoldKind.FILE_STORE,
)
WAIT_CAUSES = (
    "pods",
    "limits",
    "max_running",
    "trial",
    "login",
    "machine",
    "duplicate",
    "already_done_wait",
    *HoldKind,
)

Series = dict[tuple[str, ...], float]
"""One metric's values, by the values of its labels."""


@dataclass(frozen=True, eq=False)
class Metric:
    kind: Literal["counter", "gauge", "histogram"]
    key: str
    """The name without its prefix and suffix. Totals are stored under it."""
    help: str
    labels: tuple[str, ...] = ()
    bounds: tuple[float, ...] = ()
    split: bool = False
    """It has the operator's cost labels as well."""

    def __post_init__(self) -> None:
        ALL.append(self)

    @property
    def name(self) -> str:
        return f"deskfleet_{self.key}" + ("_total" if self.kind == "counter" else "")


ALL: list[Metric] = []


def _counter(key: str, help: str, *labels: str, split: bool = False) -> Metric:
    return Metric("counter", key, help, labels, split=split)


def _gauge(key: str, help: str, *labels: str) -> Metric:
    return Metric("gauge", key, help, labels)


def _histogram(key: str, help: str, *labels: str, bounds: tuple[float, ...]) -> Metric:
    return Metric("histogram", key, help, labels, bounds)


TASKS = _counter("tasks", "Tasks that finished.", "status", "reason")
VERIFIED_TASKS = _counter("verified_tasks", "Succeeded tasks whose check passed.")
SUBMITTED_ROWS = _counter("submitted_rows", "Rows, by how they compared with known ones.", "state")
DUPLICATES = _counter("duplicate_tasks", "Tasks that got another's result, and did not run.")
ALREADY_DONE = _counter("already_done", "What attempts learned from already_done.", "result")
READ_BACK_STEPS = _counter("read_back_steps", "Steps that read a record back.")
READ_BACK_COST = _counter("read_back_cost_usd", "Dollars spent on those steps.")
DELETED_TASKS = _counter("deleted_tasks", "Tasks that were deleted, or that expired.", "cause")
STEPS = _counter("steps", "Model replies and replayed steps, each with its actions.")
ACTIONS = _counter("actions", "Actions that were done, or that failed.", "tool", "state")
MODEL_REQUESTS = _counter("model_requests", "Calls to the model, failed ones included.", "model")
POD_REUSES = _counter("pod_reuses", "Attempts that started on a pod that had served another.")
ERRORS = _counter("errors", "Errors, whether or not a task failed of them.", "source", "kind")

SIGN_INS = _counter("sign_ins", "Sign-ins to accounts, by a task or by hand.", "by")
UNCONFIRMED_SIGN_INS = _counter("unconfirmed_sign_ins", "Those that their task did not confirm.")
SESSION_REUSES = _counter("session_reuses", "Kept sessions that tasks got.")
SIGN_IN_WAITS = _counter("sign_in_waits", "Times that a task waited for another to sign in.")

REPLAYED_TASKS = _counter(
    "replayed_tasks", "Rows that a routine replayed, in whole or in part.", "project", "how"
)
REPLAYED_STEPS = _counter("replayed_steps", "Steps that a routine took, with no model.")
HAND_OVERS = _counter("hand_overs", "Rows that a routine left to the model.", "cause")
SAVED_USD = _counter("replay_saved_usd", "An estimate of the dollars that routines saved.")
SAVED_SECONDS = _counter("replay_saved_seconds", "An estimate of the running time that they saved.")
ROUTINE_CHANGES = _counter("routine_changes", "What became of routines' versions.", "change")

TOKENS = _counter("tokens", "Tokens used. The kinds do not overlap.", "model", "kind")
CACHE_MISSES = _counter(
    "cache_misses", "Calls that paid for what should have been cached.", "model"
)
COST = _counter("cost_usd", "Dollars spent on the model.", "model", "project")
UNCONFIRMED = _counter(
    "unconfirmed_usd", "The most that calls with an unknown ending may have added.", "project"
)
SPLIT_COST = _counter("split_cost_usd", "Dollars spent, by cost label.", "project", split=True)
SPLIT_TASKS = _counter(
    "split_tasks", "Tasks that ended uncancelled, by cost label.", "project", "status", split=True
)
SPENT_TODAY = _gauge(
    "spent_today_usd", "Dollars since midnight UTC, unconfirmed ones included.", "project"
)
BUDGET = _gauge("daily_budget_usd", "Each daily budget that is set.", "scope", "project")
BUDGET_LEFT = _gauge("daily_budget_left_usd", "What is left of it today.", "scope", "project")

STEP_PHASE = _histogram(
    "step_duration_seconds",
    "A step's time in each phase.",
    "phase",
    bounds=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300),
)
WHOLE_STEP = _histogram(
    "whole_step_seconds",
    "A step's time in all phases together.",
    bounds=(0.25, 0.5, 1, 2, 3, 4, 6, 8, 11, 15, 30, 60, 120, 300),
)
TASK_DURATION = _histogram(
    "task_duration_seconds",
    "A finished task's running time, over all its attempts.",
    bounds=(5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200),
)
TASK_STEPS = _histogram(
    "task_steps", "A finished task's steps.", bounds=(1, 2, 5, 10, 15, 20, 30, 50, 100, 200, 500)
)
TASK_QUEUE = _histogram(
    "task_queue_seconds",
    "How long a task was queued before an attempt.",
    bounds=(0.5, 2, 10, 30, 60, 300, 900, 3600, 14_400, 86_400),
)
POD_START = _histogram(
    "pod_start_seconds",
    "From asking for a pod until it is warm.",
    bounds=(1, 2, 4, 8, 15, 30, 60, 120, 300, 600),
)

OPEN_TASKS = _gauge("open_tasks", "Tasks that are queued, running or waiting.", "status")
QUEUED_TASKS = _gauge("queued_tasks", "Queued tasks, by what keeps them from starting.", "cause")
QUEUE_AGE = _gauge("queue_oldest_seconds", "How long the oldest queued task has been queued.")
PAUSED = _gauge("paused", "1 for what has paused the whole fleet.", "cause")
HOLDS = _gauge("holds", "Holds that are in force.", "scope", "kind")
APPROVALS = _gauge("approvals_waiting", "Approvals and questions that wait for a person.")
APPROVAL_AGE = _gauge("approval_oldest_seconds", "How long the oldest of them has waited.")
NEEDS = _gauge("needs_a_person", "What is in the inbox, in all projects.", "kind")
PODS = _gauge("pods", "Pods that are starting, idle or busy.", "state")
PODS_WANTED = _gauge("pods_wanted", "How many pods the fleet is aiming for.")
POOL_PROBLEM = _gauge("pool_problem", "1 while any pool cannot start pods.")
POOL_PODS = _gauge("pool_pods", "A pool's pods that are starting, idle or busy.", "pool", "state")
POOL_PODS_WANTED = _gauge("pool_pods_wanted", "How many pods a pool is aiming for.", "pool")
POOL_QUEUED = _gauge("pool_queued_tasks", "Tasks that wait to start in a pool.", "pool")
POOL_FAILING = _gauge("pool_failing", "1 while a pool cannot start pods.", "pool")
BROKER_PROBLEM = _gauge("broker_problem", "1 while this controller cannot use the broker.")
PERMITS_WAITING = _gauge("permits_waiting", "Running tasks that wait to call the model.")
RATE_LIMIT = _gauge(
    "rate_limit_per_minute", "The fleet's rate limits; 0 while unknown.", "group", "kind"
)
RATE_LIMIT_USED = _gauge(
    "rate_limit_used_ratio", "The part of each that was lately used.", "group", "kind"
)
RATE_LIMIT_LEARNED = _gauge(
    "rate_limit_learned", "1 while the limit on requests is an estimate from refusals.", "group"
)
