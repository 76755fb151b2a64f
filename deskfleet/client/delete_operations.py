"""Deleting a batch, some of its tasks, or a job's rows."""

from collections.abc import Mapping, Sequence

from deskfleet.client.transport import Plan, Request, fetch
from deskfleet.schema.delete_api import Deleted, DeletePreview, DeleteRequest


def delete(
    batch: str | None = None,
    *,
    whole_batch: bool = False,
    job: str | None = None,
    ids: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    keys: Sequence[str] | None = None,
    at_most: int | None = None,
) -> Plan[Deleted]:
    """Delete a `whole_batch`, the tasks of it that match every filter, or a `job`'s `keys`.

    It cannot be undone. If more tasks match than `at_most`, none is deleted.
    """
    filters = {"ids": ids, "labels": labels, "keys": keys, "at_most": at_most}
    body = DeleteRequest.model_validate(
        {"batch": batch, "whole_batch": whole_batch, "job": job} | filters
    )
    return fetch(Deleted, Request("POST", "/v1/delete", body, idempotent=False, is_slow=True))


def preview_delete(
    batch: str | None = None,
    *,
    whole_batch: bool = False,
    job: str | None = None,
    ids: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    keys: Sequence[str] | None = None,
) -> Plan[DeletePreview]:
    """Count what `delete` would delete, and change nothing."""
    filters = {"ids": ids, "labels": labels, "keys": keys}
    body = DeleteRequest.model_validate(
        {"batch": batch, "whole_batch": whole_batch, "job": job} | filters
    )
    return fetch(DeletePreview, Request("POST", "/v1/delete/preview", body))
