"""Turns faults outside a task into holds, and lifts each when its scope is seen to work again."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from controller.config.task_resources import Rules
from controller.holds import kinds, machines, table
from controller.store import queries, scopes
from controller.store.schema import HistoryRow, HoldRow, LeaseRow, TaskRow
from controller.store.scopes import Scope, Work
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldKind, HoldScope
from deskfleet.schema.pod_protocol import AccountProblem, Call, Ending, ErrorKind, Fault, HostWait
from deskfleet.schema.result import Reason, Tokens

_DETAIL_CHARS = 300
_LINK_DETAIL_CHARS = 1000
"""Its text ends with what to change, such as a fingerprint."""
_URL_CREDENTIALS = re.compile(r"://[^/\s]*@")
_REACHED_THE_END = (None, Reason.CHECK_FAILED, Reason.GAVE_UP)
_GOES_ON = "The fleet tries again by itself."
_OF_THE_FLEET = {
    AccountProblem.BAD_KEY: "The API key was refused. Set a valid ANTHROPIC_API_KEY.",
    AccountProblem.NO_CREDIT: "The account has no credit left. Add credit.",
    AccountProblem.SPEND_CAP: "The account has reached its spend cap. Raise the cap.",
    AccountProblem.FORBIDDEN: "The account may not use the API. See the Claude Console for why.",
    AccountProblem.WORKSPACE: "The API key needs a workspace. Set a valid ANTHROPIC_WORKSPACE_ID.",
}
_OF_A_MODEL = {
    AccountProblem.MODEL_FORBIDDEN: (
        HoldKind.FORBIDDEN,
        "The API key may not use {}. Check its permissions, or give the tasks another model.",
    ),
    AccountProblem.MODEL_UNAVAILABLE: (
        HoldKind.MODEL_UNAVAILABLE,
        "The account cannot use {}. Check the model's id and the account's data retention setting,"
        " or give the tasks another model.",
    ),
}
# A few failed calls are usual. A model is held once nothing else has happened for this long.
_FAILED_CALLS = 3
_API_DOWN_S = 10.0
_NO_QUOTA_S = 60.0
_API_DOWN = f"No call to {{}} has been answered for some time. {_GOES_ON}"
_NO_QUOTA = "Nothing has got through the rate limits of {}. Check that its quota is not 0."


def note_calls(tx: Transaction, calls: Sequence[tuple[str, Call, float]]) -> None:
    """Learn from how calls ended, each with its model and the time when it was granted."""
    held = queries.holds.on_fleet_and_models(tx)
    for model in dict.fromkeys(name for name, _, _ in calls):
        scope = scopes.model(model)
        history = queries.histories.of_model(tx, model)
        for call, granted_at in (each[1:] for each in calls if each[0] == model):
            # One that was cancelled before it was sent has no error either.
            if call.error is None and call.confirmed and call.tokens != Tokens():
                history = replace(history, worked_at=tx.now, failures_in_a_row=0)
                # A call that set out before the hold says nothing of its cause.
                lifted = [
                    hold
                    for hold in held
                    if hold.kind in kinds.STOP_CALLS
                    and scopes.of_row(hold) in (scope, scopes.FLEET)
                    and granted_at > hold.since
                ]
                table.lift(tx, lifted)
                held = [hold for hold in held if hold not in lifted]
            elif call.account_problem is not None:
                _hold_account(tx, model, call.account_problem, call)
            elif call.error not in (None, ErrorKind.BAD_REQUEST, ErrorKind.ACCOUNT):
                history = _note_failed_call(tx, history, call)
        queries.histories.put(tx, [history])


def _hold_account(tx: Transaction, model: str, problem: AccountProblem, call: Call) -> None:
    if problem in _OF_THE_FLEET:
        scope, kind, usual = scopes.FLEET, HoldKind(problem), _OF_THE_FLEET[problem]
    else:
        scope, (kind, usual) = scopes.model(model), _OF_A_MODEL[problem]
    advice = (call.advice or usual).replace("{}", model)[:_DETAIL_CHARS]
    table.place(tx, scope, kind, advice + _quoted("The API said", call.message))


def _note_failed_call(tx: Transaction, history: HistoryRow, call: Call) -> HistoryRow:
    since = (history.failures_in_a_row and history.failing_since) or tx.now
    failures = history.failures_in_a_row + 1
    kind, after_s, advice = HoldKind.API_DOWN, _API_DOWN_S, _API_DOWN
    if call.error == ErrorKind.RATE_LIMITED:
        kind, after_s, advice = HoldKind.NO_QUOTA, _NO_QUOTA_S, _NO_QUOTA
    if failures >= _FAILED_CALLS and tx.now - since >= after_s:
        message = advice.format(history.name) + _quoted("The last call", call.message)
        never = call.error == ErrorKind.CONNECTION and history.worked_at is None
        table.place(tx, scopes.of_row(history), kind, message, never_answered=never)
    return replace(history, failures_in_a_row=failures, failing_since=since)


def hold_missing(tx: Transaction, rules: Rules, work: Work, detail: str) -> None:
    """This controller lacks a task's model, secret or MCP server. Another may have it."""
    scope = scopes.batch(work.project, work.batch)
    if work.model not in rules.models and not rules.only_batch:
        # Every project sees a model's holds, so this one names no task.
        scope, detail = scopes.model(work.model), f"add {work.model} to DESKFLEET_MODELS_FILE"
    message = f"The controller {rules.controller} lacks what queued tasks need: {detail}"
    hold = table.place(tx, scope, HoldKind.MISSING, message, controller=rules.controller)
    if hold.since < tx.now:
        table.back_off(tx, hold)


def note_probe(tx: Transaction, probed: Sequence[HoldRow], attempt: int) -> None:
    """An attempt starts in spite of these holds. No other does, until it lifts them or ends."""
    table.lift(tx, [hold for hold in probed if hold.kind == HoldKind.MISSING])
    rest = (hold for hold in probed if hold.kind != HoldKind.MISSING)
    queries.holds.put(tx, [replace(hold, prober=attempt) for hold in rest])


def note_started(tx: Transaction, started: Sequence[LeaseRow]) -> None:
    """These attempts have got past their set-up, so their start pages' hosts are up."""
    worked = dict.fromkeys(scope for lease in started for scope in scopes.owned(lease)[:-1])
    worked |= dict.fromkeys(machines.scope_of(lease) for lease in started if lease.machine)
    queries.histories.change(tx, worked, worked_at=tx.now)
    for lease in started:
        probed = queries.holds.probed_by(tx, lease.attempt)
        table.lift(tx, [hold for hold in probed if hold.scope in (HoldScope.HOST, HoldScope.LOGIN)])


def note_host_wait(tx: Transaction, lease: LeaseRow, wait: HostWait) -> None:
    """A running task waits for a host, and probes it by itself."""
    if wait.is_over:
        table.lift_kinds(tx, _scope_of(lease, wait.fault), [HoldKind.HOST_DOWN])
    else:
        _hold_host(tx, lease, wait.fault.model_copy(update={"answered": True}), wait.message)


class Blame(NamedTuple):
    is_suspect: bool = False
    """What the task blames works for other tasks, so the task itself may be the cause."""
    was_held: bool = False
    """The outage was known. However many tasks it catches, it counts as one failure in a row."""


def note_ending(tx: Transaction, lease: LeaseRow, task: TaskRow, ending: Ending) -> Blame:
    """Hold what the attempt found to be down, and settle the holds that it was the probe of."""
    fault, detail, blame = ending.fault, ending.message or "", Blame()
    if fault is not None and fault.source == "reset" and lease.machine:
        machines.hold_reset(tx, lease, _quoted(f"Task {task.id!r}", detail))
    elif fault is not None and fault.source == "link" and lease.machine:
        machines.hold_link(tx, lease, _quoted(f"Task {task.id!r}", detail, _LINK_DETAIL_CHARS))
    elif fault is not None and fault.source == "sign_in" and _is_of_machine(lease, fault):
        machines.hold_password(tx, lease, _quoted(f"Task {task.id!r}", detail))
    elif fault is not None and fault.source == "sign_in":
        _hold_sign_in(tx, lease, fault, f"Task {task.id!r}", detail)
    elif fault is not None and fault.source == "host":
        was_held = table.find(tx, _scope_of(lease, fault), HoldKind.HOST_DOWN) is not None
        hold = _hold_host(tx, lease, fault, detail)
        blame = Blame(not hold.batch and _is_hosts_suspect(tx, lease, task, hold), was_held)
    elif fault is not None and fault.source == "login":
        # The lockout rule stops a wrong password long before this count does.
        blame = Blame(is_suspect=True)
    elif fault is not None and fault.source == "model":
        history = queries.histories.of_model(tx, lease.model)
        blame = Blame(_has_worked_since(task, history))
    for hold in queries.holds.probed_by(tx, lease.attempt):
        # When a task needs a host besides its start page's is unknown, so only its end tells.
        if hold.batch and ending.reason in _REACHED_THE_END and fault is None:
            table.lift(tx, [hold])
        else:
            table.back_off(tx, hold)
    return blame


def _hold_host(tx: Transaction, lease: LeaseRow, fault: Fault, detail: str) -> HoldRow:
    scope = _scope_of(lease, fault)
    if scope.batch:
        has_worked = queries.batches.get(tx, lease.batch).succeeded > 0
    else:
        has_worked = queries.histories.of(tx, [scope])[0].worked_at is not None
    before = table.find(tx, scope, HoldKind.HOST_DOWN)
    never = not (has_worked or fault.answered) and (before is None or before.never_answered)
    state = "has never answered. Check its address" if never else "is down. Check that it is up"
    message = f"{fault.host} {state}. {_GOES_ON}{_quoted('The last try', detail)}"
    return table.place(tx, scope, HoldKind.HOST_DOWN, message, never_answered=never)


def _is_hosts_suspect(tx: Transaction, lease: LeaseRow, task: TaskRow, hold: HoldRow) -> bool:
    batch = scopes.batch(lease.project, lease.batch)
    of_batch, of_host = queries.histories.of(tx, [batch, scopes.of_row(hold)])
    # Among rows whose hosts work, one whose host never has is likely to hold a wrong address.
    is_mistyped = hold.never_answered and of_batch.worked_at is not None
    # A login's address is not its row's.
    return (is_mistyped and hold.scope == HoldScope.HOST) or _has_worked_since(task, of_host)


def _hold_sign_in(tx: Transaction, lease: LeaseRow, fault: Fault, who: str, detail: str) -> None:
    """Other batches may share the credentials. Resuming one of those must not try these again."""
    message = (
        f"{fault.host} refused the credentials. They are not tried again, which could lock the"
        f" account. Correct them, then resume the batch.{_quoted(who, detail)}"
    )
    for scope in dict.fromkeys([_scope_of(lease, fault), scopes.batch(lease.project, lease.batch)]):
        # It answered, so it is up. Were that hold left, nothing could probe it.
        table.lift_kinds(tx, scope, [HoldKind.HOST_DOWN])
        table.place(tx, scope, HoldKind.SIGN_IN_REFUSED, message)


def _scope_of(lease: LeaseRow, fault: Fault) -> Scope:
    """The scheduler knows only a task's own host. Any other holds the batch that needs it."""
    if _is_of_machine(lease, fault):
        return machines.scope_of(lease)
    # A start page on plain HTTP often leads straight to the same host's TLS port.
    with_tls = lease.host.removesuffix(":80") + ":443"
    if lease.host and fault.host in (lease.host, with_tls):
        return scopes.host(lease.project, lease.host)
    return scopes.batch(lease.project, lease.batch)


def _is_of_machine(lease: LeaseRow, fault: Fault) -> bool:
    return bool(lease.machine) and fault.host == machines.host_of(lease)


def _has_worked_since(task: TaskRow, history: HistoryRow) -> bool:
    """Since the task was last queued. In a real outage nothing works between two of its tries."""
    return (history.worked_at or 0) > task.queued_at


def _quoted(label: str, detail: str, most: int = _DETAIL_CHARS) -> str:
    detail = _URL_CREDENTIALS.sub("://", detail)[:most]
    return f" {label}: {detail}" if detail else ""
