"""A pod takes a task, which starts an attempt and its lease. A claim is idempotent."""

from controller.accounts import grants
from controller.accounts.grants import LoginGrant
from controller.config.task_resources import Rules
from controller.errors import InvalidError, MissingResourceError
from controller.holds import budgets, machines, outages
from controller.lifecycle import approvals, endings, job_edits, lookups, pod_reuse, row_owners
from controller.metrics import catalogue, cost_labels, recording
from controller.routines import terms as routine_terms
from controller.routines.terms import RowTerms
from controller.scheduling.admission import Admission
from controller.store import queries, scopes
from controller.store.notifications import DEMAND
from controller.store.schema import BatchRow, LeaseRow, Machine, PodRow, PodState, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Claim, ClaimAnswer
from deskfleet.schema.result import Reason, Status
from deskfleet.schema.task import Task

_PUT_BACK_S = 10


def claim(
    tx: Transaction,
    rules: Rules,
    pod_name: str,
    task_key: int,
    after: int | None = None,
    *,
    stopping: bool = False,
) -> ClaimAnswer:
    """`after` is the last attempt that the pod had finished when it asked."""
    pod = queries.pods.get(tx, pod_name)
    if pod and pod.state == PodState.BUSY and (lease := queries.leases.get(tx, pod.attempt)):
        if lease.input_key:
            # It has renewed the lease, so this is a late copy of a claim that was answered.
            return ClaimAnswer(refusal="This pod has its task.", retire=True)
        if after is not None and after >= lease.attempt:
            # The database has lost its last writes, as in a failover. The work must not repeat.
            return ClaimAnswer(refusal="This pod has finished its task.", retire=True)
        # The answer to its first claim was lost. It gets that task, whichever it asks for.
        held, batch = queries.tasks.get(tx, lease.task), queries.batches.get(tx, lease.batch)
        queries.leases.change(tx, {lease.attempt: {"until": tx.now + rules.lease_s}})
        grant = _login(tx, rules, batch, held, lease)
        denials = _denials(tx, held, held.attempts)
        terms = _terms(tx, rules, batch, held, lease.attempt, held.attempts, grant, denials)
        return ClaimAnswer(claim=_with_routine(tx, terms, routine_terms.of_lease(tx, lease)))

    if task := queries.tasks.get_if_exists(tx, task_key):
        queries.pods.withdraw_offer(tx, task_key)
    tx.topics.add(DEMAND)
    if pod is None or not pod_reuse.is_current(pod, after):
        return ClaimAnswer(refusal="This pod is retired.", retire=True)
    if task is None or task.status != Status.QUEUED:
        return ClaimAnswer(refusal="The task is not queued.")
    if stopping:
        return ClaimAnswer(refusal="The controller is stopping.")
    return _start(tx, rules, pod, queries.batches.get(tx, task.batch), task)


def _start(
    tx: Transaction, rules: Rules, pod: PodRow, batch: BatchRow, task: TaskRow
) -> ClaimAnswer:
    if not row_owners.owns_its_row(tx, task):
        return ClaimAnswer(refusal="Another task has its row.")
    if task.in_doubt and task.lookup_wait_s is None:
        said = "It had acted, and its job no longer has `already_done`: look before a retry."
        endings.conclude(tx, rules, task, Status.FAILED, Reason.INTERRUPTED, said, in_doubt=False)
        return ClaimAnswer(refusal=said)
    try:
        task = job_edits.up_to_date(tx, batch, task)
    except InvalidError as invalid:
        return _fail(tx, rules, task, invalid)
    # After the update, since an edit of its job may have moved it.
    if task.pool != pod.pool:
        return ClaimAnswer(refusal=f"The task is for the pool {task.pool}, not {pod.pool}.")
    if unfit := pod_reuse.refusal(tx, pod, batch):
        queries.pods.retire_unless_busy(tx, [pod.name])
        return ClaimAnswer(refusal=unfit, retire=True)
    admission, lane = Admission(tx, rules), queries.backlog.lane_of(tx, task)
    number = task.attempts + 1
    job, denials = admission.outlooks.job(lane.job), _denials(tx, task, number)
    of_row = routine_terms.choose(tx, job, batch, task, was_denied=bool(denials))
    if refusal := admission.refusal(lane, task, of_row.outlook):
        if of_row.outlook != admission.outlook(lane, task) and not admission.refusal(lane, task):
            _put_back(tx, rules, batch, task, for_model=refusal.is_for_calls)
        return ClaimAnswer(refusal=refusal.message)
    # Keys follow the clock, so that after a restore from backup no old token fits a new attempt.
    attempt = max(queries.attempts.last_key(tx) + 1, int(tx.wall * 1000))
    try:
        grant = _login(tx, rules, batch, task)
        terms = _terms(tx, rules, batch, task, attempt, number, grant, denials)
        of_lease = grant.lease_columns(rules.resources) if grant else {}
        if machine := _machine(terms.task, grant):
            sources = grant.sources if grant else {}
            used = machines.credentials(rules.resources, terms.task, terms.secrets, sources)
            of_lease |= {"machine": machine.name, "credentials": used}
    except MissingResourceError as missing:
        outages.hold_missing(tx, rules, lane, str(missing))
        return ClaimAnswer(refusal=str(missing))
    except InvalidError as invalid:
        # The rules for a task have grown stricter since it was accepted.
        return _fail(tx, rules, task, invalid)

    if machine:
        scope = scopes.host(batch.project, task.host)
        if grant and grant.machine:
            scope = scopes.login(batch.project, task.account, grant.login.login)
        if not terms.resets and (hold := machines.hold_leftovers(tx, scope, machine)):
            return ClaimAnswer(refusal=hold.message)
        queries.machines.put(tx, machine)

    probed = [*admission.holds_on(lane, is_free=of_row.is_free), *(grant.probed if grant else ())]
    outages.note_probe(tx, probed, attempt)
    queries.batches.note_start(tx, batch.project, attempt)
    queries.histories.change(tx, [scopes.pool(task.pool)], worked_at=tx.now)
    queries.attempts.add(tx, attempt, task, number, pod.name)
    labels = cost_labels.bounded(tx, batch.project, rules.cost_labels, task)
    until = tx.now + rules.lease_s
    columns = {"project": batch.project, "labels": labels, "until": until} | of_lease
    queries.leases.add(tx, attempt, task, **columns, **of_row.lease_columns)
    routine_terms.note_start(tx, attempt, of_row)
    if grant:
        grants.note_given(tx, grant.login, grant.terms.session)
    queries.pods.change(tx, {pod.name: {"state": PodState.BUSY, "attempt": attempt}})
    tx.count(catalogue.POD_REUSES.key, pod.attempt is not None)
    started = {"attempts": number, "started_at": task.started_at or tx.wall, "needs_model": False}
    queries.tasks.change(tx, task, Status.RUNNING, **started, **of_row.task_columns)
    recording.observe(tx, catalogue.TASK_QUEUE, tx.now - task.queued_at)
    return ClaimAnswer(claim=_with_routine(tx, terms, of_row))


def _put_back(
    tx: Transaction, rules: Rules, batch: BatchRow, task: TaskRow, *, for_model: bool
) -> None:
    """The scheduler took it for a row like the rest of its lane, and would offer it again."""
    if for_model and not task.needs_model:
        queries.tasks.change(tx, task, Status.QUEUED, needs_model=True)
        budgets.review(tx, rules.models, batch)
    else:
        queries.tasks.change(tx, task, Status.QUEUED, queued_at=tx.now + _PUT_BACK_S)


def _denials(tx: Transaction, task: TaskRow, number: int) -> list[str]:
    return approvals.standing_denials(tx, task, number) if number > 1 else []


def _with_routine(tx: Transaction, terms: Claim, of_row: RowTerms) -> Claim:
    terms.replay, terms.teaches = routine_terms.for_pod(tx, of_row), of_row.teaches
    return terms


def _fail(tx: Transaction, rules: Rules, task: TaskRow, invalid: InvalidError) -> ClaimAnswer:
    endings.conclude(tx, rules, task, Status.FAILED, Reason.SETUP_FAILED, str(invalid))
    return ClaimAnswer(refusal=str(invalid))


def _login(
    tx: Transaction, rules: Rules, batch: BatchRow, task: TaskRow, held: LeaseRow | None = None
) -> LoginGrant | None:
    if not task.spec_field("account"):
        return None
    return grants.grant(tx, rules.resources, batch.project, task, held)


def _machine(task: Task, grant: LoginGrant | None) -> Machine | None:
    address = task.remote_address
    return (grant and grant.machine) or (machines.at(address) if address else None)


def _terms(
    tx: Transaction,
    rules: Rules,
    batch: BatchRow,
    task: TaskRow,
    attempt: int,
    number: int,
    grant: LoginGrant | None,
    denials: list[str],
) -> Claim:
    spec = grant.task if grant else task.parse_spec()
    trust_no, prove_for_s = lookups.terms(tx, batch.project, task)
    machine = _machine(spec, grant)
    return Claim(
        attempt=attempt,
        token=rules.attempt_token(attempt),
        number=number,
        batch=batch.name,
        task=spec,
        model=rules.resources.model_of(spec),
        lease_s=rules.lease_s,
        secrets=grant.secrets if grant else rules.resources.secrets_of(spec, batch.project),
        login=grant.terms if grant else None,
        mcp_servers=rules.resources.mcp_servers_of(spec, batch.project),
        denials=denials,
        trust_no=trust_no,
        prove_for_s=prove_for_s,
        resets=machine is not None and machines.needs_reset(tx, machine, spec),
    )
