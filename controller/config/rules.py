"""The fleet's fixed terms, which the decisions about tasks go by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from controller.config.task_resources import TaskResources
from controller.metrics.cost_labels import bounded
from controller.store.queries import tasks as rows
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

    def cost_labels_of(self, tx: Transaction, project: str, task: Row[Any]) -> dict[str, str]:
        labels = rows.field_of(task, "labels") if self.cost_labels else {}
        return bounded(tx, project, self.cost_labels, labels)
