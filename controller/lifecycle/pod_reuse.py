"""Whether a pod that has finished a task may take another.

A pod's row keeps its last attempt, and each heartbeat and claim names the last one that the pod
has finished. So a request from before that attempt changes nothing after it (fencing).
"""

from controller.config.task_resources import Rules
from controller.store import queries
from controller.store.schema import BatchRow, PodRow, PodState
from controller.store.transaction import Transaction


def note_ending(tx: Transaction, rules: Rules, pod: str, *, stays: bool) -> None:
    """One that stays is starting again, until its next desktop is warm."""
    state = PodState.STARTING if stays and rules.reuses_pods else PodState.RETIRED
    queries.pods.change(tx, {pod: {"state": state, "seen_at": tx.now}})


def is_current(pod: PodRow, after: int | None) -> bool:
    """Whether the pod can take a task, and sent this request since its last."""
    return pod.state in (PodState.STARTING, PodState.IDLE) and pod.attempt == after


def refusal(tx: Transaction, pod: PodRow, batch: BatchRow) -> str | None:
    """Why the task needs a new pod in this one's place."""
    if pod.attempt is None:
        return None
    # Not even a task that took over its pod's agent gets at another project's secrets.
    if queries.attempts.project_of(tx, pod.attempt) != batch.project:
        return "This pod has served another project."
    # The reconciler retires these too, but may never find one between two tasks.
    newest = queries.pods.revisions(tx, pod.backend) if pod.backend else {}
    if newest.get(pod.pool, pod.revision) != pod.revision:
        return "This pod is from an earlier template."
    return None
