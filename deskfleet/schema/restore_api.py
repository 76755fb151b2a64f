"""The bodies of the routes under /v1/restore, by which a person releases a restored store."""

from datetime import datetime

from pydantic import BaseModel, Field

from deskfleet import limits
from deskfleet.schema.api import Token, Webhook
from deskfleet.schema.result import Reason, Status
from deskfleet.schema.task import Name, Strict


class TaskInDoubt(BaseModel):
    project: str
    batch: str
    id: str
    status: Status
    reason: Reason | None = None
    acted: bool
    """As far as the backup knows."""


class WebhookInDoubt(Webhook):
    project: str
    unsent: int
    """Messages that wait for it. Each keeps its `webhook-id`."""


class Doubts(BaseModel):
    """What may have changed between the backup and the restore, in every project."""

    backup_at: datetime
    restored_at: datetime
    queued: int
    """Tasks that would start if the fleet were released now."""
    ended_before: int
    """Tasks that had failed or been cancelled by the backup. They may have been retried since."""
    tasks: list[TaskInDoubt]
    next: int | None = None
    """Pass it as `after` for the tasks that follow."""
    tokens: list[Token]
    webhooks: list[WebhookInDoubt]


class DoneTasks(Strict):
    project: Name = "default"
    batch: Name
    ids: list[Name] = Field(max_length=limits.TASKS_PER_REQUEST)


class KeptToken(Strict):
    project: Name = "default"
    name: Name


class Findings(Strict):
    """What a person has confirmed since the restore. If any part is refused, nothing changes."""

    done: list[DoneTasks] = []
    keep_tokens: list[KeptToken] = []
    keep_webhooks: list[int] = []


class Release(Strict):
    run: int = Field(ge=0)
    """How many queued tasks the person means to run: all that there are, or 0 to cancel them."""
    revoke_rest: bool = False
    """Delete the tokens and webhooks that were not kept. Without it, there must be none."""


class Released(BaseModel):
    queued: int
    cancelled: int
    revoked_tokens: int
    removed_webhooks: int
