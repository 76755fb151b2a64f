"""The sync and async clients, which carry out the same plans."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import httpx2

from deskfleet.client import batch_operations, fleet_operations, submit
from deskfleet.client.transport import FleetError, Plan, Reply, Request, body_of, retry_delay
from deskfleet.schema.result import Result

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8420"
_POLL_S = 20
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def _address(url: str) -> httpx2.URL:
    try:
        return httpx2.URL(url)
    except httpx2.InvalidURL:
        return httpx2.URL()


def _connection(url: str | None, token: str | None) -> dict[str, Any]:
    usual = os.environ.get("DESKFLEET_URL", "").strip()
    url = (url or usual or DEFAULT_URL).strip()
    address = _address(url)
    if address.scheme not in ("http", "https") or not address.host:
        raise FleetError(f"{url!r} is not a fleet's URL, such as {DEFAULT_URL}.")
    if not token and usual and address.host not in (_address(usual).host, *_LOOPBACK):
        raise FleetError(
            f"DESKFLEET_TOKEN belongs to DESKFLEET_URL, so it is not sent to {address.host}."
            " Give that fleet's own token: Client(url, token)."
        )
    token = (token or os.environ.get("DESKFLEET_TOKEN") or "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise FleetError(f"Set DESKFLEET_TOKEN to a token of the fleet at {url}.")
    return {
        "base_url": address,
        "headers": {"authorization": f"Bearer {token}"},
        "timeout": httpx2.Timeout(120, connect=5),
        # A company's proxy cannot reach this machine's loopback, and should not see the token.
        "trust_env": address.host not in _LOOPBACK,
    }


def _blocking(plan: Callable[P, Plan[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = plan(*args, **kwargs)
        try:
            request = next(steps)
            while True:
                try:
                    body = self._send(request)
                except FleetError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(body)
        except StopIteration as end:
            return cast(T, end.value)

    method.__name__, method.__doc__ = plan.__name__, plan.__doc__
    return method


def _awaitable(
    plan: Callable[P, Plan[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = plan(*args, **kwargs)
        try:
            request = next(steps)
            while True:
                try:
                    body = await self._send(request)
                except FleetError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(body)
        except StopIteration as end:
            return cast(T, end.value)

    method.__name__, method.__doc__ = plan.__name__, plan.__doc__
    return method


class Client:
    """Talks to the fleet at `url` (or DESKFLEET_URL) with `token` (or DESKFLEET_TOKEN).

    While the controller is away, a request that is safe to repeat is tried for `patience_s`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience_s: float = 60
    ) -> None:
        self._http = httpx2.Client(**_connection(url, token))
        self.url = str(self._http.base_url).rstrip("/")
        self.patience_s = patience_s

    submit = _blocking(submit.submit)
    batch = _blocking(batch_operations.batch)
    batches = _blocking(batch_operations.batches)
    tasks = _blocking(batch_operations.tasks)
    finished = _blocking(batch_operations.finished)
    result = _blocking(batch_operations.result)
    record = _blocking(batch_operations.record)
    report = _blocking(batch_operations.report)
    file = _blocking(batch_operations.file)
    download = _blocking(batch_operations.download)
    cancel = _blocking(batch_operations.cancel)
    interrupt = _blocking(batch_operations.interrupt)
    retry = _blocking(batch_operations.retry)
    preview_retry = _blocking(batch_operations.preview_retry)
    pause = _blocking(batch_operations.pause)
    resume = _blocking(batch_operations.resume)
    set_budget = _blocking(batch_operations.set_budget)
    set_max_running = _blocking(batch_operations.set_max_running)
    approvals = _blocking(batch_operations.approvals)
    approve = _blocking(batch_operations.approve)
    deny = _blocking(batch_operations.deny)

    fleet = _blocking(fleet_operations.fleet)
    pause_fleet = _blocking(fleet_operations.pause_fleet)
    resume_fleet = _blocking(fleet_operations.resume_fleet)
    drain = _blocking(fleet_operations.drain)
    doubts = _blocking(fleet_operations.doubts)
    mark_done = _blocking(fleet_operations.mark_done)
    keep_restored = _blocking(fleet_operations.keep_restored)
    release_restored = _blocking(fleet_operations.release_restored)
    tokens = _blocking(fleet_operations.tokens)
    create_token = _blocking(fleet_operations.create_token)
    revoke_token = _blocking(fleet_operations.revoke_token)
    projects = _blocking(fleet_operations.projects)
    set_project = _blocking(fleet_operations.set_project)
    webhooks = _blocking(fleet_operations.webhooks)
    add_webhook = _blocking(fleet_operations.add_webhook)
    remove_webhook = _blocking(fleet_operations.remove_webhook)

    def results(self, batch: str) -> Iterator[Result]:
        """Each final result as it comes, until the batch has no unfinished task."""
        page = self.finished(batch)
        yield from page.results
        while page.more or page.batch.unfinished:
            page = self.finished(batch, after=page.cursor, wait_s=_POLL_S)
            yield from page.results

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, request: Request) -> bytes:
        arguments, first_reply = request.arguments(), None
        while True:
            try:
                reply: Reply = self._http.request(**arguments)
            except httpx2.TransportError as error:
                reply = error
            first_reply = first_reply or time.monotonic()
            delay = retry_delay(request, reply, time.monotonic() - first_reply, self.patience_s)
            if delay is None:
                return body_of(reply, self.url)
            time.sleep(delay)


class AsyncClient:
    """`Client`, for asyncio."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience_s: float = 60
    ) -> None:
        self._http = httpx2.AsyncClient(**_connection(url, token))
        self.url = str(self._http.base_url).rstrip("/")
        self.patience_s = patience_s

    submit = _awaitable(submit.submit)
    batch = _awaitable(batch_operations.batch)
    batches = _awaitable(batch_operations.batches)
    tasks = _awaitable(batch_operations.tasks)
    finished = _awaitable(batch_operations.finished)
    result = _awaitable(batch_operations.result)
    record = _awaitable(batch_operations.record)
    report = _awaitable(batch_operations.report)
    file = _awaitable(batch_operations.file)
    download = _awaitable(batch_operations.download)
    cancel = _awaitable(batch_operations.cancel)
    interrupt = _awaitable(batch_operations.interrupt)
    retry = _awaitable(batch_operations.retry)
    preview_retry = _awaitable(batch_operations.preview_retry)
    pause = _awaitable(batch_operations.pause)
    resume = _awaitable(batch_operations.resume)
    set_budget = _awaitable(batch_operations.set_budget)
    set_max_running = _awaitable(batch_operations.set_max_running)
    approvals = _awaitable(batch_operations.approvals)
    approve = _awaitable(batch_operations.approve)
    deny = _awaitable(batch_operations.deny)

    fleet = _awaitable(fleet_operations.fleet)
    pause_fleet = _awaitable(fleet_operations.pause_fleet)
    resume_fleet = _awaitable(fleet_operations.resume_fleet)
    drain = _awaitable(fleet_operations.drain)
    doubts = _awaitable(fleet_operations.doubts)
    mark_done = _awaitable(fleet_operations.mark_done)
    keep_restored = _awaitable(fleet_operations.keep_restored)
    release_restored = _awaitable(fleet_operations.release_restored)
    tokens = _awaitable(fleet_operations.tokens)
    create_token = _awaitable(fleet_operations.create_token)
    revoke_token = _awaitable(fleet_operations.revoke_token)
    projects = _awaitable(fleet_operations.projects)
    set_project = _awaitable(fleet_operations.set_project)
    webhooks = _awaitable(fleet_operations.webhooks)
    add_webhook = _awaitable(fleet_operations.add_webhook)
    remove_webhook = _awaitable(fleet_operations.remove_webhook)

    async def results(self, batch: str) -> AsyncIterator[Result]:
        """Each final result as it comes, until the batch has no unfinished task."""
        page = await self.finished(batch)
        while True:
            for result in page.results:
                yield result
            if not (page.more or page.batch.unfinished):
                return
            page = await self.finished(batch, after=page.cursor, wait_s=_POLL_S)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, request: Request) -> bytes:
        arguments, first_reply = request.arguments(), None
        while True:
            try:
                reply: Reply = await self._http.request(**arguments)
            except httpx2.TransportError as error:
                reply = error
            first_reply = first_reply or time.monotonic()
            delay = retry_delay(request, reply, time.monotonic() - first_reply, self.patience_s)
            if delay is None:
                return body_of(reply, self.url)
            await asyncio.sleep(delay)
