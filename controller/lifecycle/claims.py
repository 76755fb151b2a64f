"""A pod takes a task. A claim may be refused, and may safely be repeated."""

from typing import Any

from sqlalchemy import BindParameter, Row, bindparam, delete, func, insert, select, update

from controller.access import DEFAULT_PROJECT, attempt_token
from controller.config.rules import Rules
from controller.errors import InvalidError
from controller.lifecycle import approvals, endings
from controller.metrics import recording
from controller.scheduling import admission
from controller.store.notifications import DEMAND
from controller.store.queries import tasks as rows
from controller.store.queries.pods import PodState
from controller.store.schema import attempts, leases, offers, pods, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Claim, ClaimAnswer
from deskfleet.schema.result import Reason, Status

_THIS: BindParameter[Any] = bindparam("this")
_POD = select(pods).where(pods.c.name == _THIS)
_TASK = select(tasks).where(tasks.c.key == _THIS)
_WITHDRAW_OFFER = delete(offers).where(offers.c.task == _THIS)
_CHANGE_POD = update(pods).where(pods.c.name == _THIS)
_LAST_ATTEMPT = select(func.max(attempts.c.key))
_NEW_ATTEMPT, _NEW_LEASE = insert(attempts), insert(leases)
_LARGEST_KEY = 2**63 - 1


def claim(
    tx: Transaction, rules: Rules, pod_name: str, task_key: int, *, draining: bool = False
) -> ClaimAnswer:
    pod = tx.first(_POD, {"this": pod_name})
    if pod and (lease := rows.leases_by_attempt(tx, [pod.attempt or 0]).get(pod.attempt)):
        # The answer to its first claim was lost. It gets that task, whichever it asks for.
        task = rows.task_by_key(tx, lease.task)
        batch = rows.batch_by_key(tx, task.batch)
        tx.run(
            update(leases).where(leases.c.attempt == lease.attempt),
            {"until": tx.now + rules.lease_s},
        )
        return ClaimAnswer(claim=_terms(tx, rules, batch, task, lease.attempt, task.attempts))

    found = tx.first(_TASK, {"this": task_key}) if 0 < task_key <= _LARGEST_KEY else None
    if found:
        tx.run(_WITHDRAW_OFFER, {"this": task_key})
    tx.topics.add(DEMAND)
    if pod is None or pod.state in (PodState.RETIRED, PodState.BUSY):
        return ClaimAnswer(refusal="This pod is retired.", retire=True)
    if found is None or found.status != Status.QUEUED:
        return ClaimAnswer(refusal="The task is not queued.")
    batch = rows.batch_by_key(tx, found.batch)
    if draining:
        return ClaimAnswer(refusal="The controller is starting nothing new.")
    if rules.only_batch and (batch.project, batch.name) != (DEFAULT_PROJECT, rules.only_batch):
        return ClaimAnswer(refusal="The controller runs another batch.")
    return _start(tx, rules, pod, batch, found)


def _start(
    tx: Transaction, rules: Rules, pod: Row[Any], batch: Row[Any], task: Row[Any]
) -> ClaimAnswer:
    # Keys follow the clock, so that after a restore from backup no old token fits a new attempt.
    attempt = max((tx.run(_LAST_ATTEMPT).scalar() or 0) + 1, int(tx.now * 1000))
    number = task.attempts + 1
    try:
        terms = _terms(tx, rules, batch, task, attempt, number)
    except InvalidError as missing:
        # Since it was accepted, a secret, a model or a server went, or the rules grew stricter.
        endings.conclude(tx, rules, task, Status.FAILED, Reason.SETUP_FAILED, str(missing))
        return ClaimAnswer(refusal=str(missing))
    if refusal := admission.refusal(tx, rules.models, task):
        return ClaimAnswer(refusal=refusal)

    shared = {"task": task.key, "batch": batch.key, "started_at": tx.now}
    tx.run(_NEW_ATTEMPT, shared | {"key": attempt, "number": number, "pod": pod.name})
    lease = {
        "attempt": attempt,
        "project": batch.project,
        "model": task.model,
        "priority": task.priority,
        "labels": rules.cost_labels_of(tx, batch.project, task),
        "until": tx.now + rules.lease_s,
    }
    tx.run(_NEW_LEASE, shared | lease)
    tx.run(_CHANGE_POD, {"this": pod.name, "state": PodState.BUSY.value, "attempt": attempt})
    started_at = task.started_at or tx.now
    rows.change_task(tx, task, Status.RUNNING, attempts=number, started_at=started_at)
    recording.task_started(tx, waited_s=tx.now - task.queued_at)
    return ClaimAnswer(claim=terms)


def _terms(
    tx: Transaction, rules: Rules, batch: Row[Any], task: Row[Any], attempt: int, number: int
) -> Claim:
    spec = rows.spec_of(task)
    return Claim(
        attempt=attempt,
        token=attempt_token(rules.fleet_key, attempt),
        number=number,
        batch=batch.name,
        task=spec,
        model=rules.resources.model_of(spec),
        lease_s=rules.lease_s,
        secrets=rules.resources.secrets_of(spec, batch.project),
        mcp_servers=rules.resources.mcp_servers_of(spec, batch.project),
        denials=approvals.standing_denials(tx, task, number) if number > 1 else [],
    )
