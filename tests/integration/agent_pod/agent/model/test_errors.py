import asyncio
import socket
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from agent_pod.agent.interfaces import OverBudgetError
from agent_pod.agent.model.client import RetrySettings
from agent_pod.agent.model.reply import ReplyStream
from deskfleet.schema.pod_protocol import AccountProblem, ErrorKind
from deskfleet.schema.result import Reason, Tokens
from deskfleet.standin import ApiError, Faults, RateLimits, Script, StandIn, click
from tests.support.loop import HURRIED, RecordingAttempt, run_on

ONE_CLICK = Script([click(5, 6), "Done."])
ONE_TRY = replace(HURRIED, tries=1)


@pytest.mark.parametrize(
    ("fault", "kind", "confirmed"),
    [
        ("cut", ErrorKind.CONNECTION, False),
        ("stall", ErrorKind.CONNECTION, False),
        ("early_end", ErrorKind.CUT_STREAM, False),
        ("error_event", ErrorKind.OVERLOADED, False),
        ("overloaded", ErrorKind.OVERLOADED, True),
        ("server_error", ErrorKind.SERVER_ERROR, True),
        (ApiError(504, "Timed out."), ErrorKind.SERVER_ERROR, False),
    ],
)
async def test_a_spoiled_reply_is_reported_and_retried_and_acts_once(fault, kind, confirmed):
    with StandIn(ONE_CLICK, faults=Faults(stall_s=0.01)) as model:
        model.fail_next(fault)
        run = await run_on(model)
    spoiled, retried, _ = run.attempt.calls
    assert (spoiled.error, spoiled.confirmed, retried.error) == (kind, confirmed, None)
    assert spoiled.tokens.prompt == run.requests[0].tokens.prompt
    assert run.requests[1].body == run.requests[0].body
    assert [call.input for call in run.desktop.done] == [{"coordinate": [5, 6]}]
    assert run.attempt.steps[1].tokens == spoiled.tokens + retried.tokens


async def test_a_fault_that_lasts_ends_the_task_after_its_tries():
    with StandIn(faults=Faults(1, ["overloaded"])) as model:
        run = await run_on(model, retries=replace(HURRIED, tries=3))
    assert (run.ending.reason, len(run.requests)) == (Reason.MODEL_ERROR, 3)
    assert "Overloaded (HTTP 529, request req_" in run.ending.message


async def test_a_bad_request_is_not_sent_again():
    with StandIn() as model:
        model.fail_next(ApiError(404, "No such model."))
        run = await run_on(model)
    assert (run.ending.reason, len(run.requests)) == (Reason.MODEL_ERROR, 1)
    assert "No such model." in run.ending.message


async def test_a_server_that_is_not_there_is_named_and_costs_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        served = SimpleNamespace(requests=[])
        nobody = SimpleNamespace(url=f"http://{host}", api_key="made-up", served=served)
        run = await run_on(nobody, retries=ONE_TRY)
    assert [(c.error, c.confirmed) for c in run.attempt.calls] == [(ErrorKind.CONNECTION, True)]
    assert host in run.ending.message


async def test_a_429_is_passed_to_the_controller_and_uses_up_no_tries():
    with StandIn(ONE_CLICK, limits=RateLimits(requests=6000)) as model:
        ramp = ApiError(429, "Too steep.", "ramp_limit_exceeded")
        model.fail_next(ApiError(429, "Slow down.", retry_after=150), ramp)
        run = await run_on(model, retries=ONE_TRY)
    assert run.ending.reason is None
    assert [(c.error, c.retry_after_s, c.ramp_limited, c.confirmed) for c in run.attempt.calls] == [
        (ErrorKind.RATE_LIMITED, 150, False, True),
        (ErrorKind.RATE_LIMITED, None, True, True),
        *[(None, None, False, True)] * 2,
    ]
    for call in run.attempt.calls:
        assert call.headers["anthropic-ratelimit-requests-limit"] == "6000"


async def test_each_account_problem_is_named_and_the_task_outlasts_them_all():
    problems = {
        "bad_key": AccountProblem.BAD_KEY,
        "forbidden": AccountProblem.FORBIDDEN,
        "billing": AccountProblem.NO_CREDIT,
        "no_credit": AccountProblem.NO_CREDIT,
        "own_spend_limit": AccountProblem.SPEND_CAP,
        "spend_cap": AccountProblem.SPEND_CAP,
        "contract_cap": AccountProblem.SPEND_CAP,
    }
    upcoming = iter(problems)

    def grant(asked):
        model.problem = next(upcoming, None)
        return asked.max_tokens

    with StandIn(Script(["Done."])) as model:
        run = await run_on(model, attempt=RecordingAttempt(grant), retries=ONE_TRY)
    assert run.ending.reason is None
    assert [call.account_problem for call in run.attempt.calls] == [*problems.values(), None]
    assert {call.error for call in run.attempt.calls[:-1]} == {ErrorKind.ACCOUNT}


@pytest.mark.parametrize("key", ["", "made-up-key\n", "made-up-key…"])
async def test_a_missing_or_mangled_key_is_a_bad_key_and_is_never_quoted(key):
    def grant_once(asked):
        if attempt.calls:
            raise OverBudgetError
        return asked.max_tokens

    attempt = RecordingAttempt(grant_once)
    with StandIn(api_key=key) as model:
        await run_on(model, attempt=attempt)
    [call] = attempt.calls
    assert (call.account_problem, call.confirmed) == (AccountProblem.BAD_KEY, True)
    assert "ANTHROPIC_API_KEY" in call.message and "made-up" not in call.message


async def test_a_cancel_in_mid_reply_reports_the_usage_so_far_as_unconfirmed(monkeypatch):
    attempt, begun, take = RecordingAttempt(), asyncio.Event(), ReplyStream.take
    monkeypatch.setattr(ReplyStream, "take", lambda *given: (take(*given), begun.set()))
    with StandIn(ONE_CLICK) as model:
        model.fail_next("stall")
        loop = asyncio.create_task(run_on(model, attempt=attempt))
        await begun.wait()
        loop.cancel()
        await asyncio.wait([loop])
    [call] = attempt.calls
    assert (loop.cancelled(), call.confirmed, call.error) == (True, False, None)
    assert call.tokens.prompt == model.served.tokens.prompt != Tokens().prompt


async def test_the_pod_caps_its_own_request_starts_retries_included():
    with StandIn(Script(["Done."])) as model:
        model.fail_next(ApiError(429, "Slow down."), "overloaded")
        began = time.monotonic()
        run = await run_on(model, retries=replace(HURRIED, requests_per_s=2))
    assert run.requests[2].arrived - began >= 1


def test_backoff_is_spread_grows_to_a_cap_and_is_never_less_than_the_server_asked():
    retries = RetrySettings()
    waits = [retries.backoff_s(1, retry_after_s=150) for _ in range(30)]
    assert min(waits) > 150 and len(set(waits)) == 30
    assert retries.backoff_s(1, None) <= 0.5 < retries.backoff_s(3, None)
    assert 15 <= retries.backoff_s(50, None) <= 30
