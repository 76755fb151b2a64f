"""One request to the controller: how to describe it, read its answer, and when to send it again.

An operation is written once, as a `Plan`: a generator that yields requests, is sent each answer's
body, and returns a value. The sync and async clients differ only in how they carry a plan out.
"""

import random
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from deskfleet.schema.api import Problem

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_AWAY = (502, 503, 504)


class FleetError(Exception):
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
    repeatable: bool = True
    """Sending it twice has the effect of sending it once."""

    def arguments(self) -> dict[str, Any]:
        """For httpx2's `request`."""
        body, kind = self.body, "application/octet-stream"
        if isinstance(body, BaseModel):
            body, kind = body.model_dump_json(exclude_unset=True).encode(), "application/json"
        return {
            "method": self.method,
            "url": self.path,
            "params": {name: value for name, value in self.query.items() if value is not None},
            "content": body,
            "headers": {} if body is None else {"content-type": kind},
        }


Plan = Generator[Request, bytes, T]
Reply = httpx2.Response | httpx2.TransportError


def ask(answer: type[M], request: Request) -> Plan[M]:
    return read(answer, (yield request))


def read(answer: type[M], body: bytes) -> M:
    try:
        return answer.model_validate_json(body)
    except ValidationError as error:
        raise FleetError(
            "The answer is not one that this version of deskfleet understands. "
            "Check that the URL is a fleet's."
        ) from error


def retry_delay(request: Request, reply: Reply, waited_s: float, patience_s: float) -> float | None:
    """Seconds to wait before sending the request again, or None if this reply is the last."""
    if isinstance(reply, httpx2.Response):
        worth_it = request.repeatable and reply.status_code in _AWAY
    else:
        worth_it = request.repeatable or isinstance(reply, _NEVER_SENT)
    if not worth_it or waited_s >= patience_s:
        return None
    return min(0.1 + waited_s / 2, 3) * random.uniform(0.5, 1)


def body_of(reply: Reply, url: str) -> bytes:
    if not isinstance(reply, httpx2.Response):
        cause = str(reply).rstrip(".") or type(reply).__name__
        raise FleetError(f"No answer from the fleet at {url}: {cause}.") from reply
    if reply.is_success:
        return reply.content
    try:
        detail = Problem.model_validate_json(reply.content).detail
    except ValidationError:
        detail = f"{url} answered {reply.status_code} {reply.reason_phrase}."
    raise FleetError(detail, reply.status_code)
