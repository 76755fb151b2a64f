"""Which of a page's timers are the input's, read from a trace."""

import asyncio
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from agent_pod.desktop.browser.loading.timers import InputTimers, TimerTrace
from agent_pod.desktop.processes import until


def event(name, ms, **data):
    return {"name": name, "ts": ms * 1000, "dur": 1000, "pid": 1, "args": {"data": data}}


def install(ms, number, timeout, once=True):
    return event("TimerInstall", ms, frame="f", timerId=number, timeout=timeout, singleShot=once)


def fire(ms, number):
    return event("TimerFire", ms, frame="f", timerId=number)


def next_look(*events, now=0.0):
    timers = InputTimers()
    timers.read([event("EventDispatch", 0, type="keydown"), *events])
    return timers.next_look(now)


@pytest.mark.parametrize(
    ("events", "due"),
    [
        ([install(0, 1, 300)], 0.3),
        ([install(20, 1, 1000)], 1.02),
        ([install(0, 1, 300), fire(300, 1), install(300, 2, 40)], 0.34),
    ],
    ids=["by the handler", "by a framework, later", "set again for the rest"],
)
def test_a_short_timer_that_follows_input_is_waited_for(events, due):
    assert next_look(*events) == pytest.approx(due)


@pytest.mark.parametrize(
    "events",
    [
        [install(0, 1, 3000)],
        [install(0, 1, 300, once=False)],
        [install(500, 1, 300)],
        [install(0, 1, 300), event("TimerRemove", 5, frame="f", timerId=1)],
        [install(0, 1, 300), event("CommitLoad", 50, frame="f")],
        [fire(10, 7), install(10, 8, 300)],
        [install(0, 1, 300), fire(300, 1), install(300, 2, 300)],
    ],
    ids=["long", "interval", "late", "cleared", "page left", "an old clock", "a new clock"],
)
def test_other_timers_are_not(events):
    assert next_look(*events) is None


def test_keys_that_were_not_traced_put_a_timer_off():
    assert next_look(install(0, 1, 300), event("Resumed", 900), now=0.95) == pytest.approx(1.2)


def test_a_timer_that_was_not_seen_to_fire_gets_its_delay_once_more():
    assert next_look(install(0, 1, 300), now=0.4) == pytest.approx(0.6)
    assert next_look(install(0, 1, 300), now=0.7) is None


async def test_a_slow_timer_is_waited_for_until_its_own_page_has_gone(monkeypatch):
    monkeypatch.setattr("agent_pod.desktop.browser.loading.timers.until_idle", AsyncMock())
    ms = time.monotonic() * 1000
    events = [event("EventDispatch", ms, type="keydown"), install(ms, 1, 4000)]

    async def call(method, **_):
        if method == "Tracing.end":
            tell("Tracing.dataCollected", {"value": events}, None)
            tell("Tracing.tracingComplete", {}, None)

    trace = TimerTrace(devtools := SimpleNamespace(listeners=[], call=call), AsyncMock())
    [tell] = devtools.listeners
    await trace.start()
    await trace.until_fired()
    tell("Page.frameNavigated", {"frame": {"id": "another"}}, None)
    assert trace.slow_until >= ms / 1000 + 4
    tell("Page.frameNavigated", {"frame": {"id": "f"}}, None)
    assert trace.slow_until < time.monotonic()


async def test_actions_share_a_trace_until_one_sets_a_timer(monkeypatch):
    monkeypatch.setattr("agent_pod.desktop.browser.loading.timers.until_idle", AsyncMock())
    monkeypatch.setattr("agent_pod.desktop.browser.loading.timers._OLDEST_S", 600)
    calls = []

    async def call(method, **_):
        calls.append(method)
        if method == "Tracing.end":
            devtools.listeners[0]("Tracing.tracingComplete", {}, None)

    devtools = SimpleNamespace(listeners=[], call=call)
    trace = TimerTrace(devtools, AsyncMock(side_effect=[False, False, True, False]))
    for _ in range(4):
        trace.start_ahead()
        await trace.start()
        await trace.until_fired()
        trace.stop_soon()
    assert calls == ["Tracing.start", "Tracing.end", "Tracing.start"]
    async with asyncio.timeout(60):
        await until(lambda: calls[3:] == ["Tracing.end"])


async def test_a_trace_that_is_renewed_as_it_starts_still_records_the_next_action():
    devtools = SimpleNamespace(listeners=[], call=AsyncMock())
    trace = TimerTrace(devtools, AsyncMock())
    trace.start_ahead()
    trace.renew(600)
    await trace.start()
    assert [each.args for each in devtools.call.await_args_list] == [("Tracing.start",)]
