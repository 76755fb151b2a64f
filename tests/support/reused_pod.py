"""A pod's real attempt, pipeline, drivers and sandboxed desktop, for one row after another.

    async with reused_pod(model) as pod:
        done = await pod.run(job, row, teaches=True)
        done.ending.lesson, done.hand_over, done.steps

A real pod starts a new desktop for each row. This one keeps it, which saves most of a row's time.
Its controller is in memory: it grants every permit, approves every request, and decides nothing.
"""

import asyncio
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agent_pod.agent.attempt.run import AttemptRun
from agent_pod.agent.clocks import Lifespan
from agent_pod.agent.controller_client import ControllerClient
from agent_pod.agent.desktop_client.bubblewrap import start_sandboxed
from agent_pod.agent.intake.claims import GrantedClaim
from agent_pod.agent.proxy.server import Proxy
from agent_pod.event_loop import real_time
from deskfleet.schema import pod_protocol as protocol
from deskfleet.schema.job import Row
from deskfleet.schema.record import Decision, Question
from deskfleet.schema.task import Task
from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.job_template import JobTemplate
from tests.support.loop import client_for, models

_LEASE_S = 3600


class Reported:
    """What an attempt has told its controller."""

    verdict = "approved"

    def __init__(self):
        self.ending = self.hand_over = None
        self.steps, self.events, self.calls, self.questions = {}, {}, {}, []
        self._asked = asyncio.Event()

    @property
    def replayed_steps(self):
        return sum(step.routine is not None for step in self.steps.values())

    def story(self):
        """For the message of a test that fails."""
        lines = [f"{self.ending.reason}: {self.ending.message}", f"hand-over: {self.hand_over}"]
        for step in self.steps.values():
            who = "model" if step.routine is None else "routine"
            lines += [
                f"{who} {a.name} {a.input} {a.state} {a.output[:200]!r}" for a in step.actions
            ]
        return "\n".join(lines + [f"{each.kind}: {each.text}" for each in self.events.values()])

    async def answer(self, route, content):
        match route:
            case "/renew":
                while protocol.Renewal.model_validate_json(content).version > len(self.questions):
                    self._asked.clear()
                    await self._asked.wait()
                decided = {each.index: Decision(verdict=self.verdict) for each in self.questions}
                return protocol.Directives(version=len(self.questions) + 1, decisions=decided)
            case "/permit":
                asked = protocol.PermitRequest.model_validate_json(content)
                self._note(asked.report)
                return protocol.PermitAnswer(verdict="granted", max_tokens=asked.max_tokens)
            case "/report":
                self._note(protocol.Report.model_validate_json(content))
            case "/ask":
                self.questions.append(Question.model_validate_json(content))
                self._asked.set()
            case "/finish":
                self.ending = protocol.Ending.model_validate_json(content)
                self._note(self.ending.report)
            case _:
                assert route.startswith("/files/"), route
        return None

    def _note(self, report):
        if report:
            self.steps |= {step.index: step for step in report.steps}
            self.events |= {event.index: event for event in report.events}
            self.calls |= {call.permit: call for call in report.calls}
            self.hand_over = report.hand_over or self.hand_over


@dataclass(frozen=True)
class _ControllerInMemory(ControllerClient):
    reported: Reported = field(default_factory=Reported)

    async def _request(self, method, route, content, kind, timeout_s):
        answer = await self.reported.answer(route, content)
        return answer.model_dump_json().encode() if answer else b"{}"


def task_of(job, row):
    fields, _ = JobTemplate(job, list(row), Allowance(0)).fill(Row(cells=row))
    return Task.model_validate({"id": "row"} | fields)


@dataclass
class ReusedPod:
    desktop: object
    proxy: Proxy
    client: object

    async def run(self, job, row, **terms):
        """`terms` are fields of the claim, such as `teaches` and `replay`."""
        task = task_of(job, row)
        names = {"attempt": 1, "token": "made-up", "number": 1, "batch": "rows"}
        claim = protocol.Claim(
            **names, task=task, model=models()[task.model], lease_s=_LEASE_S, **terms
        )
        controller = _ControllerInMemory(None, "", "")
        self.proxy.resume()  # The last attempt paused it as it ended.
        parts = controller, self.desktop, self.proxy, self.client, Lifespan(None)
        await AttemptRun(GrantedClaim(claim, real_time()), *parts).run()
        return controller.reported


@asynccontextmanager
async def reused_pod(model):
    async with AsyncExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-")))
        proxy = Proxy()
        await proxy.serve(folder / "proxy.sock")
        parts.push_async_callback(proxy.close)
        desktop = await start_sandboxed(folder, None)
        parts.push_async_callback(desktop.close)
        yield ReusedPod(desktop, proxy, await parts.enter_async_context(client_for(model)))
