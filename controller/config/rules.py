"""What decisions about tasks go by: the settings that matter to them, and the fleet's key."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass

from controller.config.task_resources import TaskResources
from controller.metrics.cost_labels import bounded
from controller.store.schema import TaskRow
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec


@dataclass(frozen=True)
class Rules:
    resources: TaskResources
    fleet_key: str
    """Signs attempt tokens. It is made once and kept in the store."""
    lease_s: float = 24
    max_losses: int = 3
    only_batch: str | None = None
    cost_labels: Sequence[str] = ()

    @property
    def models(self) -> dict[str, ModelSpec]:
        return self.resources.models

    def cost_labels_of(self, tx: Transaction, project: str, task: TaskRow) -> dict[str, str]:
        labels = task.spec_field("labels") if self.cost_labels else {}
        return bounded(tx, project, self.cost_labels, labels)

    def attempt_token(self, attempt: int) -> str:
        """Derived, so that a repeated claim gives the same one and checking it needs no query."""
        return "dfa_" + hmac.digest(self.fleet_key.encode(), b"%d" % attempt, "sha256").hex()
