"""The real pipeline on a fake desktop, with an attempt that only records."""

import hashlib
from contextlib import nullcontext

from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.secrets import Secrets
from agent_pod.agent.tools.base import ToolResult
from agent_pod.agent.tools.mcp import McpTool
from agent_pod.agent.tools.mcp_schemas import OfferedSchema
from agent_pod.desktop_protocol.interface import Control
from deskfleet.schema.record import Decision, denial_in
from deskfleet.schema.task import Task
from tests.support.fake_desktop import FakeDesktop
from tests.support.loop import models, run_call

PAY, VALUE = [10, 10], "made-up-value"


class Harness:
    """A pipeline on a fake desktop. It is the attempt too, whose person gives `verdict`."""

    def __init__(self, verdict="denied", **fields):
        self.verdict, self.meanwhile = verdict, lambda: None
        self.asked, self.events, self.errors, self._remote_calls = [], [], [], []
        self.acted, self.denials, self.advice = False, [], []
        self.person_acted, self.steps, self.voided = False, [], []
        self.desktop = FakeDesktop()
        self.desktop.controls[tuple(PAY)] = Control(names=["Pay", "Card"])
        self.desktop.files["f"] = b"text"
        remote = [
            McpTool(f"bank__{name}", "", OfferedSchema({}), name, changes, self._remote)
            for name, changes in (("transfer", True), ("balance", False))
        ]
        task = Task(**{"instruction": "Do it.", "secrets": ["KEY"]} | fields)
        secrets = Secrets({"KEY": VALUE})
        model = models()[task.model]
        self.pipeline = Pipeline(task, model, self.desktop, self, secrets, nullcontext, remote)

    async def run(self, call):
        return await run_call(self.pipeline, call)

    def next_step_index(self):
        return 1

    def note_step(self, step):
        self.steps.append(step)

    async def flush(self, *, acting):
        self.acted |= acting

    def note_screenshot(self, png):
        return hashlib.sha256(png).hexdigest()

    @property
    def done(self):
        doing = ("act", "bash", "restart_bash", "edit", "browser")
        return [call for call in self.desktop.calls if call[0] in doing] + self._remote_calls

    async def _remote(self, given):
        self._remote_calls.append(given)
        return ToolResult(f"Sent with {VALUE}.")

    async def ask(self, text, *, action, png, question=False):
        assert png
        self.asked.append(text)
        self.meanwhile()
        decision = Decision(verdict=self.verdict, note="A note.")
        self.denials += filter(None, [denial_in(text, decision)])
        return decision

    def void_approval(self, why):
        self.voided.append(why)

    def advise(self, sentence):
        self.advice.append(sentence)

    async def clear_to_act(self, *, changes):
        self.acted |= changes
        untouched, self.person_acted = not self.person_acted, False
        return untouched

    def note_event(self, kind, text):
        self.events.append(kind)

    def note_error(self, kind):
        self.errors.append(kind)
