"""Holds an action until a person has approved it, and makes sure that it is still that action."""

import time
from collections.abc import Sequence

from agent_pod.desktop.interface import UNREAD_LABEL, Desktop, StaleScreenError
from agent_pod.loop.ports import Attempt, ToolCall
from agent_pod.tools import wording
from agent_pod.tools.inputs import AskCall
from agent_pod.tools.patterns import first_match
from agent_pod.tools.presses import labels_pressed
from deskfleet.actions import Action
from deskfleet.record import ActionRecord, Decision
from deskfleet.task import Task


class NotApprovedError(Exception):
    """The text tells the model what the person decided."""


class Approvals:
    def __init__(self, task: Task, desktop: Desktop, attempt: Attempt) -> None:
        self._task = task
        self._desktop = desktop
        self._attempt = attempt
        self.was_denied = False
        self.waited_s = 0.0

    @property
    def may_hold(self) -> bool:
        return self._task.approval == "always" or bool(self._task.approve_when)

    async def ask(self, asked: AskCall) -> str:
        """The model's own request. Approving it does not lift `always` or `approve_when`."""
        decision = await self._decide(asked.text, None, question=asked.question)
        return wording.decided(decision, question=asked.question)

    async def guard(
        self, call: ToolCall, texts: Sequence[str], *, changes: bool, stage: Action | None = None
    ) -> None:
        """Return if the call may go ahead. `texts` are searched, with what `stage` would press."""
        if not self.may_hold:
            return
        labels = await labels_pressed(self._desktop, stage) if stage else []
        pattern = first_match(self._task.approve_when, [*texts, *labels])
        unsure = UNREAD_LABEL in labels and bool(self._task.approve_when)
        if pattern is None and not unsure and not (changes and self._task.approval == "always"):
            return
        action = ActionRecord(tool=call.tool, name=call.name, input=call.input)
        await self._decide(wording.proposal(call, labels, pattern), action)
        if stage and (
            await self._desktop.changed_since_screenshot()
            or await labels_pressed(self._desktop, stage) != labels
        ):
            raise StaleScreenError(wording.CHANGED_WHILE_WAITING)

    async def _decide(
        self, text: str, action: ActionRecord | None, *, question: bool = False
    ) -> Decision:
        png = (await self._desktop.screenshot()).png if "computer" in self._task.tools else None
        began = time.monotonic()
        decision = await self._attempt.ask(text, action=action, png=png, question=question)
        self.waited_s += time.monotonic() - began
        if decision.verdict != "approved":
            self.was_denied |= decision.verdict != "handed_back"
            raise NotApprovedError(wording.decided(decision, question=question))
        return decision
