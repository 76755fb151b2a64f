"""Holds an action until a person has approved it, and makes sure that it is still that action."""

import time
from collections.abc import Sequence

from agent_pod.desktop.interface import Desktop, StaleScreenError
from agent_pod.loop.ports import Attempt, ToolCall, UnattendedError
from agent_pod.tools import wording
from agent_pod.tools.inputs import AskCall
from agent_pod.tools.patterns import first_match
from agent_pod.tools.presses import Pressed, pressed_by
from deskfleet.schema.actions import Action
from deskfleet.schema.record import ActionRecord, Decision
from deskfleet.schema.task import Task

_MOST_UNANSWERED = 2


class NotApprovedError(Exception):
    """The text tells the model what the person decided."""


class Approvals:
    def __init__(self, task: Task, desktop: Desktop, attempt: Attempt) -> None:
        self._task = task
        self._desktop = desktop
        self._attempt = attempt
        self._unanswered = 0
        self.waited_s = 0.0

    @property
    def may_hold(self) -> bool:
        return self._holds_every_change or bool(self._task.approve_when)

    @property
    def _holds_every_change(self) -> bool:
        """After a denial, the model could reach the same end by a way that no pattern names."""
        return self._task.approval == "always" or bool(self._attempt.denials)

    async def ask(self, asked: AskCall) -> str:
        """The model's own request. Approving it lifts no other guard."""
        decision = await self._decide(asked.text, None, question=asked.question)
        return wording.decided(decision, question=asked.question)

    async def guard(
        self, call: ToolCall, texts: Sequence[str], *, changes: bool, stage: Action | None = None
    ) -> None:
        """Return if the call may go ahead. `texts` are searched, with what `stage` would press."""
        if not self.may_hold:
            return
        patterns = self._task.approve_when
        pressed = await pressed_by(self._desktop, stage) if stage else Pressed()
        match = first_match(patterns, [*texts, *pressed.labels, *pressed.choices, *pressed.keys])
        if match:
            why = wording.matched(match.pattern, match.text, pressed)
        elif patterns and pressed.unread:
            why = wording.unread(pressed.unread)
        elif changes and self._holds_every_change:
            why = "" if self._task.approval == "always" else wording.AFTER_A_DENIAL
        else:
            return
        action = ActionRecord(tool=call.tool, name=call.name, input=call.input)
        await self._decide(wording.proposal(call, pressed.labels, why), action)
        if stage and (
            await self._desktop.changed_since_screenshot()
            # What could not be read was approved by its picture alone.
            or (not pressed.unread and await pressed_by(self._desktop, stage) != pressed)
        ):
            raise StaleScreenError(wording.CHANGED_WHILE_WAITING)

    async def _decide(
        self, text: str, action: ActionRecord | None, *, question: bool = False
    ) -> Decision:
        png = (await self._desktop.screenshot()).png if "computer" in self._task.tools else None
        began = time.monotonic()
        decision = await self._attempt.ask(text, action=action, png=png, question=question)
        self.waited_s += time.monotonic() - began
        self._unanswered += decision.verdict == "expired"
        if self._unanswered >= _MOST_UNANSWERED:
            raise UnattendedError
        if decision.verdict != "approved":
            raise NotApprovedError(wording.decided(decision, question=question))
        return decision
