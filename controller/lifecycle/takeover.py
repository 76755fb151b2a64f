"""A person takes a desktop's mouse and keyboard. It has one holder at a time.

Inputs pass through the store, so the person and the pod may reach different controllers. They may
hold a password, so they are sealed to the pod.
"""

from controller.errors import ConflictError, InvalidError
from controller.lifecycle import approvals
from controller.store import queries
from controller.store.schema import EventRow, InputRow, LeaseRow, TaskRow
from controller.store.transaction import Transaction
from controller.views.tasks import holder_of, live_result_of, open_question
from deskfleet.encryption import seal
from deskfleet.schema.api import HandBack, Inputs, LiveResult, TakeOver
from deskfleet.schema.record import Decision, Event, EventKind

_LAPSE_S = 600.0


class NoInputKeyError(ConflictError):
    """The pod gives its key with its first renewal, just after the claim."""


def take_over(tx: Transaction, task: TaskRow, by: str, request: TakeOver) -> LiveResult:
    lease = queries.leases.require_running(tx, task)
    holder, is_same = holder_of(lease), (lease.holder, lease.holder_id) == (by, request.holder_id)
    if holder and is_same and request.holder_id:
        return live_result_of(tx, task)
    if holder and (is_same or request.take_from != holder.name):
        # With no id on either side, a second user of the token would pass for the first.
        own_id = ' and a "holder_id" of your own' if is_same else ""
        raise ConflictError(
            f"{holder.name} has the desktop of task {task.id!r}."
            f' To take it from them, send "take_from": "{holder.name}"{own_id}.'
        )
    queries.attempts.mark_acted(tx, [lease])
    term = {"taken_over_at": tx.wall, "taken_over_until": tx.now + _LAPSE_S}
    queries.leases.signal(tx, lease.attempt, holder=by, holder_id=request.holder_id, **term)
    source = f" from {holder.name}" if holder else ""
    _record_change(tx, lease, f"{by} took over the mouse and keyboard{source}.")
    return live_result_of(tx, task)


def send_inputs(tx: Transaction, task: TaskRow, by: str, request: Inputs) -> None:
    lease, actions = _held(tx, task, by, request.holder_id), request.actions
    if any(action.name in ("screenshot", "zoom") for action in actions):
        raise InvalidError("Only the mouse and keyboard take input; ask for a frame to look.")
    if lease.input_key is None:
        raise NoInputKeyError(
            f"The pod of task {task.id!r} takes no input: it is not answering, or it was started"
            " before the fleet was upgraded."
        )
    sealed = (seal(action.model_dump_json().encode(), [lease.input_key]) for action in actions)
    rows = [InputRow(lease.attempt, index, each) for index, each in enumerate(sealed, lease.inputs)]
    queries.leases.add_inputs(tx, rows)
    count, until = lease.inputs + len(actions), tx.now + _LAPSE_S
    queries.leases.signal(tx, lease.attempt, inputs=count, taken_over_until=until)


def hand_back(tx: Transaction, task: TaskRow, by: str, request: HandBack) -> LiveResult:
    lease = _held(tx, task, by, request.holder_id)
    question = queries.approvals.first_open(tx, lease.attempt)
    # A note is read as being about the question, and one that came meanwhile may not have been
    # seen. Otherwise a hand-back says nothing, and only makes the model look again.
    is_named = request.attempt is not None or request.index is not None
    if question and (is_named or request.note or question.asked_at > (lease.taken_over_at or 0)):
        approvals.require_named(tx, task, question, request)
    if request.note and (asked := open_question(tx, lease.attempt)) and asked.kind == "code":
        raise InvalidError("note: it would be stored. Type the code, and hand back with no note.")
    _release(tx, lease, f"{by} handed back. {request.note}".strip())
    if question:
        # The note is for the record. A decision goes to the pod, and its note to the model.
        approvals.record_decision(tx, question, Decision(verdict="handed_back", by=by))
    return live_result_of(tx, task)


def expire(tx: Transaction) -> None:
    for lease in queries.leases.with_lapsed_takeover(tx):
        _release(tx, lease, "The takeover lapsed for lack of input.")


def _release(tx: Transaction, lease: LeaseRow, account: str) -> None:
    cleared = dict.fromkeys(("taken_over_at", "taken_over_until", "holder", "holder_id"))
    queries.leases.signal(tx, lease.attempt, **cleared)
    _record_change(tx, lease, account)


def _record_change(tx: Transaction, lease: LeaseRow, text: str) -> None:
    # The pod numbers its events from 0 up, so the controller's go from -1 down.
    index = min(queries.attempts.lowest_event_index(tx, lease.attempt), 0) - 1
    body = Event(index=index, kind=EventKind.TAKEOVER, text=text).model_dump_json()
    queries.attempts.add_events(tx, [EventRow(lease.attempt, index, tx.wall, body)])
    approvals.show_whether_waiting(tx, lease.attempt)


def _held(tx: Transaction, task: TaskRow, by: str, holder_id: str | None) -> LeaseRow:
    lease = queries.leases.require_running(tx, task)
    holder = holder_of(lease)
    if holder is None:
        raise ConflictError(f"Task {task.id!r} is not taken over.")
    if (lease.holder, lease.holder_id) != (by, holder_id):
        who = f"Another user of the token {by}" if holder.name == by else holder.name
        raise ConflictError(f"{who} has the desktop of task {task.id!r}.")
    return lease
