"""`Client` and `AsyncClient`, which run the same plans and differ only in how they wait."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from types import MethodType
from typing import Any, Generic, ParamSpec, Self, TypeVar, cast, overload

import httpx2

from deskfleet.client import (
    account_operations,
    batch_operations,
    delete_operations,
    fleet_operations,
    inbox_operations,
    job_operations,
    routine_operations,
    submit,
    transport,
)
from deskfleet.client.transport import FleetError, PagedList, Plan, Request
from deskfleet.schema.hosts import is_loopback
from deskfleet.schema.result import Result

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8420"
_POLL_S = 20


def _parse_url(url: str) -> httpx2.URL:
    try:
        return httpx2.URL(url)
    except httpx2.InvalidURL:
        return httpx2.URL()


def _http_options(url: str | None, token: str | None) -> dict[str, Any]:
    configured = os.environ.get("DESKFLEET_URL", "").strip()
    url = (url or configured or DEFAULT_URL).strip()
    parsed = _parse_url(url)
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise FleetError(f"{url!r} is not a fleet's URL, such as {DEFAULT_URL}.")
    is_local = is_loopback(parsed.host)
    if not token and configured and not is_local and parsed.host != _parse_url(configured).host:
        raise FleetError(
            f"DESKFLEET_TOKEN belongs to DESKFLEET_URL, so it is not sent to {parsed.host}."
            " Give that fleet's own token: Client(url, token)."
        )
    token = (token or os.environ.get("DESKFLEET_TOKEN") or "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise FleetError(f"Set DESKFLEET_TOKEN to a token of the fleet at {url}.")
    return {
        "base_url": parsed,
        "headers": {"authorization": f"Bearer {token}"},
        "timeout": httpx2.Timeout(120, connect=5),
        # A corporate proxy cannot reach this machine's loopback, and should not see the token.
        "trust_env": not is_local,
    }


class _Operation(Generic[P, T]):
    """Makes a plan a method: a blocking one on `Client`, and a coroutine on `AsyncClient`."""

    def __init__(self, plan: Callable[P, Plan[T]]) -> None:
        def blocking(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
            return client._run(plan(*args, **kwargs))

        async def awaitable(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await client._run(plan(*args, **kwargs))

        for method in (blocking, awaitable):
            method.__name__, method.__doc__ = plan.__name__, plan.__doc__
        self._blocking, self._awaitable = blocking, awaitable

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: object, owner: type) -> Callable[..., Any]:
        method: Any = self._awaitable if issubclass(owner, AsyncClient) else self._blocking
        return method if client is None else MethodType(method, client)


class _Listing(Generic[P, T]):
    """Makes a list of pages an iterator on `Client`, and an asynchronous one on `AsyncClient`."""

    def __init__(self, plan: Callable[P, PagedList[T]]) -> None:
        def blocking(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
            pages = plan(*args, **kwargs)
            while pages.has_more:
                yield from client._run(pages.next_page())

        async def asynchronous(
            client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
        ) -> AsyncIterator[T]:
            pages = plan(*args, **kwargs)
            while pages.has_more:
                for item in await client._run(pages.next_page()):
                    yield item

        for method in (blocking, asynchronous):
            method.__name__, method.__doc__ = plan.__name__, plan.__doc__
        self._blocking, self._asynchronous = blocking, asynchronous

    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, client: "AsyncClient", owner: type) -> Callable[P, AsyncIterator[T]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: object, owner: type) -> Callable[..., Any]:
        method: Any = self._asynchronous if issubclass(owner, AsyncClient) else self._blocking
        return method if client is None else MethodType(method, client)


class _Operations:
    """The methods that both clients have."""

    preview_submit = _Operation(submit.preview_submit)
    submit = _Operation(submit.submit)
    batch = _Operation(batch_operations.batch)
    batches = _Operation(batch_operations.batches)
    tasks = _Operation(batch_operations.tasks)
    iter_batches = _Listing(batch_operations.iter_batches)
    iter_tasks = _Listing(batch_operations.iter_tasks)
    finished = _Operation(batch_operations.finished)
    result = _Operation(batch_operations.result)
    record = _Operation(batch_operations.record)
    report = _Operation(batch_operations.report)
    file = _Operation(batch_operations.file)
    download = _Operation(batch_operations.download)
    cancel = _Operation(batch_operations.cancel)
    interrupt = _Operation(batch_operations.interrupt)
    retry = _Operation(batch_operations.retry)
    preview_retry = _Operation(batch_operations.preview_retry)
    delete = _Operation(delete_operations.delete)
    preview_delete = _Operation(delete_operations.preview_delete)
    pause = _Operation(batch_operations.pause)
    resume = _Operation(batch_operations.resume)
    set_budget = _Operation(batch_operations.set_budget)
    set_max_running = _Operation(batch_operations.set_max_running)
    approvals = _Operation(batch_operations.approvals)
    approve = _Operation(batch_operations.approve)
    deny = _Operation(batch_operations.deny)

    inbox = _Operation(inbox_operations.inbox)
    iter_inbox_rows = _Listing(inbox_operations.iter_inbox_rows)
    inbox_row = _Operation(inbox_operations.inbox_row)
    settle = _Operation(inbox_operations.settle)
    set_aside = _Operation(inbox_operations.set_aside)

    jobs = _Operation(job_operations.jobs)
    job = _Operation(job_operations.job)
    job_key = _Operation(job_operations.job_key)
    save_job = _Operation(job_operations.save_job)

    routines = _Operation(routine_operations.routines)
    routine = _Operation(routine_operations.routine)
    routine_version = _Operation(routine_operations.routine_version)
    routine_rows = _Operation(routine_operations.routine_rows)
    iter_routine_rows = _Listing(routine_operations.iter_routine_rows)
    row_costs = _Operation(routine_operations.row_costs)
    approve_routine = _Operation(routine_operations.approve_routine)
    withdraw_routine = _Operation(routine_operations.withdraw_routine)

    accounts = _Operation(account_operations.accounts)
    account = _Operation(account_operations.account)
    define_account = _Operation(account_operations.define_account)
    delete_account = _Operation(account_operations.delete_account)
    forget_sessions = _Operation(account_operations.forget_sessions)
    resume_account = _Operation(account_operations.resume_account)
    sign_in_by_hand = _Operation(account_operations.sign_in_by_hand)
    post_code = _Operation(account_operations.post_code)

    fleet = _Operation(fleet_operations.fleet)
    pause_fleet = _Operation(fleet_operations.pause_fleet)
    resume_fleet = _Operation(fleet_operations.resume_fleet)
    drain = _Operation(fleet_operations.drain)
    doubts = _Operation(fleet_operations.doubts)
    mark_done = _Operation(fleet_operations.mark_done)
    keep_restored = _Operation(fleet_operations.keep_restored)
    release_restored = _Operation(fleet_operations.release_restored)
    tokens = _Operation(fleet_operations.tokens)
    create_token = _Operation(fleet_operations.create_token)
    revoke_token = _Operation(fleet_operations.revoke_token)
    projects = _Operation(fleet_operations.projects)
    set_project = _Operation(fleet_operations.set_project)
    webhooks = _Operation(fleet_operations.webhooks)
    add_webhook = _Operation(fleet_operations.add_webhook)
    remove_webhook = _Operation(fleet_operations.remove_webhook)


class Client(_Operations):
    """Talks to the fleet at `url` (or DESKFLEET_URL) with `token` (or DESKFLEET_TOKEN).

    While the controller is unavailable, an idempotent request is retried for `patience_s`.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience_s: float = 60
    ) -> None:
        self._http = httpx2.Client(**_http_options(url, token))
        self.url = str(self._http.base_url).rstrip("/")
        self.patience_s = patience_s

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

    def _run(self, plan: Plan[T]) -> T:
        try:
            request = next(plan)
            while True:
                try:
                    body = self._send(request)
                except FleetError as error:
                    request = plan.throw(error)
                else:
                    request = plan.send(body)
        except StopIteration as end:
            return cast(T, end.value)

    def _send(self, request: Request) -> bytes:
        arguments, first_result_at = request.arguments(), None
        while True:
            try:
                result: transport.HttpResult = self._http.request(**arguments)
            except httpx2.TransportError as error:
                result = error
            first_result_at = first_result_at or time.monotonic()
            waited_s = time.monotonic() - first_result_at
            if (delay := transport.retry_delay(request, result, waited_s, self.patience_s)) is None:
                return transport.response_body(result, self.url)
            time.sleep(delay)


class AsyncClient(_Operations):
    """`Client`, for asyncio."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, patience_s: float = 60
    ) -> None:
        self._http = httpx2.AsyncClient(**_http_options(url, token))
        self.url = str(self._http.base_url).rstrip("/")
        self.patience_s = patience_s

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

    async def _run(self, plan: Plan[T]) -> T:
        try:
            request = next(plan)
            while True:
                try:
                    body = await self._send(request)
                except FleetError as error:
                    request = plan.throw(error)
                else:
                    request = plan.send(body)
        except StopIteration as end:
            return cast(T, end.value)

    async def _send(self, request: Request) -> bytes:
        arguments, first_result_at = request.arguments(), None
        while True:
            try:
                result: transport.HttpResult = await self._http.request(**arguments)
            except httpx2.TransportError as error:
                result = error
            first_result_at = first_result_at or time.monotonic()
            waited_s = time.monotonic() - first_result_at
            if (delay := transport.retry_delay(request, result, waited_s, self.patience_s)) is None:
                return transport.response_body(result, self.url)
            await asyncio.sleep(delay)
