"""One HTTP request to the controller: its description, its response, and when to retry it.

An operation is written once, as a `Plan`: a generator that yields requests, is sent the body of
each response, and returns a value. It does no network I/O, so both clients can run it.
"""

import random
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ValidationError

from deskfleet.errors import DeskfleetError
from deskfleet.schema.api import Problem

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_UNAVAILABLE = (502, 503, 504)


class FleetError(DeskfleetError):
    """The fleet refused a request, with the HTTP `status`, or was not reached (`status` None)."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: BaseModel | bytes | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    idempotent: bool = True
    """If not, it is retried only when it cannot have reached the controller."""
    is_slow: bool = False
    """The answer takes as long as the work is large, so waiting for it has no time limit."""

    def arguments(self) -> dict[str, Any]:
        """For httpx2's `request`."""
        body, kind = self.body, "application/octet-stream"
        if isinstance(body, BaseModel):
            body, kind = body.model_dump_json(exclude_unset=True).encode(), "application/json"
        unlimited = {"timeout": httpx2.Timeout(120, connect=5, read=None)} if self.is_slow else {}
        return unlimited | {
            "method": self.method,
            "url": self.path,
            "params": {name: value for name, value in self.query.items() if value is not None},
            "content": body,
            "headers": {} if body is None else {"content-type": kind},
        }


Plan = Generator[Request, bytes, T]
HttpResult = httpx2.Response | httpx2.TransportError


def segment(name: str) -> str:
    """A name as one part of a path."""
    # Unescaped, the id ".." would turn a task's path into its whole batch's.
    return name.replace(".", "%2E") if name in (".", "..") else quote(name, safe="")


def batch_path(batch: str, task: str | None = None) -> str:
    path = f"/v1/batches/{segment(batch)}"
    return path if task is None else f"{path}/tasks/{segment(task)}"


def fetch(model: type[M], request: Request) -> Plan[M]:
    """The plan of one request whose response is a `model`."""
    body = yield request
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise FleetError(
            "The response is not one that this version of deskfleet understands. "
            "Check that the URL is a fleet's."
        ) from error


class PagedList(Generic[T]):
    """A list that the controller gives a page at a time. `read` takes a cursor."""

    def __init__(
        self, read: Callable[[int], Plan[tuple[list[T], int | None]]], limit: int | None
    ) -> None:
        self._read = read
        self._left = limit or None
        self._cursor = 0
        self.has_more = True

    def next_page(self) -> Plan[list[T]]:
        items, cursor = yield from self._read(self._cursor)
        if self._left is not None:
            items = items[: self._left]
            self._left -= len(items)
        self._cursor, self.has_more = cursor or 0, cursor is not None and self._left != 0
        return items

    def whole(self) -> Plan[list[T]]:
        found: list[T] = []
        while self.has_more:
            found += yield from self.next_page()
        return found


def retry_delay(
    request: Request, result: HttpResult, waited_s: float, patience_s: float
) -> float | None:
    """Seconds to wait before retrying, or None if this result is final."""
    if isinstance(result, httpx2.Response):
        can_retry = request.idempotent and result.status_code in _UNAVAILABLE
    else:
        can_retry = request.idempotent or isinstance(result, _NEVER_SENT)
    if not can_retry or waited_s >= patience_s:
        return None
    return min(0.1 + waited_s / 2, 3) * random.uniform(0.5, 1)


def response_body(result: HttpResult, url: str) -> bytes:
    if not isinstance(result, httpx2.Response):
        cause = str(result).rstrip(".") or type(result).__name__
        raise FleetError(f"No answer from the fleet at {url}: {cause}.") from result
    if result.is_success:
        return result.content
    try:
        detail = Problem.model_validate_json(result.content).detail
    except ValidationError:
        detail = f"{url} answered {result.status_code} {result.reason_phrase}."
    raise FleetError(detail, result.status_code)
