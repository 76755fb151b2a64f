"""Builds the SDK's client, and gets one whole reply through it. Only this layer retries.

Every HTTP request has a permit before it and exactly one report after it, even when cancelled.
"""

import asyncio
import os
import random
import re
import time
from dataclasses import dataclass

import anthropic
from anthropic import AsyncAnthropic, AsyncStream, CredentialsError, DefaultAsyncHttpxClient
from asyncio_throttle.throttler import Throttler

from agent_pod.agent.interfaces import Attempt, Permit
from agent_pod.agent.model.blocks import Json
from agent_pod.agent.model.conversation import Conversation
from agent_pod.agent.model.errors import RequestFailure, diagnose
from agent_pod.agent.model.reply import BrokenStreamError, ModelReply, ReplyStream
from agent_pod.agent.settings import tls_context
from agent_pod.agent.step_meter import StepMeter
from deskfleet.errors import DeskfleetError
from deskfleet.schema.pod_protocol import Call, ErrorKind


@dataclass(frozen=True)
class RetrySettings:
    requests_per_s: int = 20
    """The pod's own cap, which holds whatever the controller grants."""
    tries: int = 10
    first_backoff_s: float = 0.5
    longest_backoff_s: float = 30

    def backoff_s(self, failures: int, retry_after_s: float | None) -> float:
        """Never less than the server asked for, and spread so that pods do not return together."""
        ceiling = min(self.first_backoff_s * 2 ** (failures - 1), self.longest_backoff_s)
        return (retry_after_s or 0) + random.uniform(ceiling / 2, ceiling)


class ModelError(DeskfleetError):
    """Sending this request again will not help. The text is for a person."""

    def __init__(self, message: str, failure: RequestFailure) -> None:
        super().__init__(message)
        self.failure = failure


class ModelClient:
    def __init__(self, client: AsyncAnthropic, attempt: Attempt, retries: RetrySettings) -> None:
        self._client = client
        self._attempt = attempt
        self._retries = retries
        self._throttler = Throttler(rate_limit=retries.requests_per_s)

    async def call(
        self, conversation: Conversation, max_tokens: int, meter: StepMeter
    ) -> tuple[ModelReply, Permit]:
        """Raises ModelError or OverBudgetError."""
        failures = 0
        while True:
            with meter.timing("permit"):
                permit = await self._attempt.permit(
                    conversation.upper_bound_tokens,
                    conversation.likely_uncached_tokens(time.monotonic()),
                    max_tokens,
                )
            outcome = await self._send(conversation, permit, meter)
            if isinstance(outcome, ModelReply):
                return outcome, permit
            if outcome.kind in (ErrorKind.RATE_LIMITED, ErrorKind.ACCOUNT):
                # Not this task's fault. The controller holds back the next permit, for everyone.
                continue
            if outcome.kind is ErrorKind.BAD_REQUEST:
                raise ModelError(f"The API refused the request: {outcome.message}", outcome)
            failures += 1
            if failures == self._retries.tries:
                message = f"{failures} requests in a row failed. The last: {outcome.message}"
                raise ModelError(message, outcome)
            with meter.timing("model"):
                await asyncio.sleep(self._retries.backoff_s(failures, outcome.retry_after_s))

    async def _send(
        self, conversation: Conversation, permit: Permit, meter: StepMeter
    ) -> ModelReply | RequestFailure:
        exchange = _Exchange(self._client)
        try:
            with meter.timing("permit"):
                await self._throttler.acquire()  # type: ignore[no-untyped-call]
            body = conversation.body(permit.max_tokens)
            with meter.timing("model"):
                return await exchange.run(body, conversation.preamble.headers)
        finally:
            call = exchange.report(permit)
            self._attempt.note_call(call)
            meter.bill(call.tokens, conversation.preamble.model.cost(call.tokens))
            conversation.count(call.tokens, exchange.sent_at or 0)


class _Exchange:
    """One HTTP request, which can say at any moment what is known of its cost."""

    def __init__(self, client: AsyncAnthropic) -> None:
        self.sent_at: float | None = None
        self._client = client
        self._stream = ReplyStream()
        self._outcome: ModelReply | RequestFailure | None = None
        self._limits: dict[str, str] = {}
        self._limits_at = 0.0

    async def run(self, body: bytes, headers: dict[str, str]) -> ModelReply | RequestFailure:
        self.sent_at = time.monotonic()
        try:
            await self._read(body, headers)
            self._outcome = self._stream.reply()
        except (anthropic.AnthropicError, BrokenStreamError) as error:
            if isinstance(error, anthropic.APIStatusError) and not self._limits:
                self._keep_limits(dict(error.response.headers))
            self._outcome = diagnose(error)
        return self._outcome

    async def _read(self, body: bytes, headers: dict[str, str]) -> None:
        require_credentials(self._client)
        # `messages.create` would walk and encode every screenshot again on each call.
        events = await self._client.post(
            "/v1/messages",
            content=body,
            options={"headers": headers},
            cast_to=object,
            stream=True,
            stream_cls=AsyncStream[Json],
        )
        async with events:
            self._keep_limits(dict(events.response.headers))
            try:
                async for event in events:
                    self._stream.take(event)
            except ValueError as error:
                raise BrokenStreamError(f"The reply held an unreadable event: {error}") from None
            except anthropic.APIConnectionError:
                if not self._stream.ended:
                    raise

    def _keep_limits(self, headers: dict[str, str]) -> None:
        self._limits = {k: v for k, v in headers.items() if k.startswith("anthropic-ratelimit-")}
        self._limits_at = time.monotonic()

    def report(self, permit: Permit) -> Call:
        call = Call(
            permit=permit.index,
            tokens=self._stream.tokens,
            confirmed=self.sent_at is None or self._stream.ended,
            headers=self._limits,
            headers_age_s=time.monotonic() - self._limits_at if self._limits else 0,
        )
        if isinstance(failure := self._outcome, RequestFailure):
            call.confirmed = not failure.maybe_billed
            call.error, call.message = failure.kind, failure.message
            call.retry_after_s, call.ramp_limited = failure.retry_after_s, failure.ramp_limited
            call.account_problem = failure.account_problem
        return call


def make_client(base_url: str | None = None, api_key: str | None = None) -> AsyncAnthropic:
    """What is not given comes from the SDK's own variables, such as `ANTHROPIC_API_KEY`."""
    bundle = os.environ.get("DESKFLEET_CA_BUNDLE")
    http = DefaultAsyncHttpxClient(verify=tls_context(bundle)) if bundle else None
    # The loop retries by itself, so that every request has a permit and is counted. The SDK's
    # time-outs stay: it stops watching for an idle stream once any time-out is given.
    return AsyncAnthropic(base_url=base_url, api_key=api_key, max_retries=0, http_client=http)


def require_credentials(client: AsyncAnthropic) -> None:
    """Left to the SDK, these are a TypeError, or a connection error that quotes the key."""
    key = client.api_key or client.auth_token
    if not key and not client.credentials:
        raise CredentialsError("There is no API key. Set ANTHROPIC_API_KEY.")
    if key and not re.fullmatch(r"[!-~]+", key):
        raise CredentialsError(
            "ANTHROPIC_API_KEY holds a space, a line break or another character that no key has."
        )
