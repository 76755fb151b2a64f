"""A row has saved, its session has ended, and something gets in the way of the new sign-in."""

from functools import partial
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from agent_pod.agent.attempt import check
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.task_commands import TaskCommands
from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy.host_health import HostHealth
from agent_pod.agent.proxy.task_hosts import start_targets
from agent_pod.desktop_protocol.interface import CommandOutput
from deskfleet.schema.task import Task

TASK = Task(instruction="Save.", start_url="http://erp.example.com/new", check="look")
[HOST] = start_targets(TASK)[:1]


class Office:
    """Each sign-in meets the next of `troubles`. An outage lasts until the host is probed."""

    def __init__(self, troubles):
        self.troubles, self.is_signed_in, self.outage = list(troubles), False, None
        self.health, self.lease = HostHealth(), SimpleNamespace(lapses=0, held=AsyncMock())

    async def look(self, *_):
        self.health.ended(HOST, self.outage)
        return CommandOutput(text="", status=0 if self.is_signed_in else 126)

    async def probe(self, *_):
        self.outage = None

    async def renew(self):
        trouble = self.troubles.pop(0) if self.troubles else None
        self.is_signed_in = trouble is None
        self.outage = Outage(str(HOST), cause="it hung up") if trouble == "outage" else None
        self.lease.lapses += trouble == "lapse"
        self.health.ended(HOST, self.outage)
        return self.is_signed_in

    async def check(self):
        clock = TaskClock()
        attempt = AsyncMock(acted=True, clock=clock, lease=self.lease, note_event=Mock())
        through = partial(TaskCommands.through_outages, SimpleNamespace(_attempt=attempt))
        commands = AsyncMock(run=self.look, through_outages=through)
        hosts = HostWatch(TASK, Mock(health=self.health, probe=self.probe), clock)
        return await check.Checker(TASK, AsyncMock(), attempt, commands, hosts).run("", self.renew)


@pytest.mark.parametrize(
    ("troubles", "reason", "untried"),
    [
        (["outage"], None, 0),
        (["lapse"], None, 0),
        (["refusal", "refusal"], "check_error", 1),
        (["outage"] * 5, "check_error", 2),
    ],
)
async def test_only_a_sign_in_that_was_cut_off_is_tried_again(
    monkeypatch, troubles, reason, untried
):
    monkeypatch.setattr(check, "_FIRST_DELAY_S", 0.001)
    office = Office(troubles)
    assert ((await office.check()).reason, len(office.troubles)) == (reason, untried)
