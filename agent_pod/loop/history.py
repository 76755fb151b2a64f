"""The model's memory of a task: one conversation at a time, and the handover to the next."""

from collections.abc import Sequence
from datetime import UTC, datetime

from agent_pod.loop import wording
from agent_pod.loop.blocks import Block, texts
from agent_pod.loop.conversation import Conversation
from agent_pod.loop.journal import Journal
from agent_pod.loop.ports import Attempt
from agent_pod.loop.reply import Reply
from agent_pod.loop.request import Preamble
from agent_pod.loop.restarts import RestartPolicy, passed_limit
from agent_pod.loop.screens import CARRIED_OVER, Screens
from deskfleet.schema.record import EventKind, Step
from deskfleet.schema.task import Task


class History:
    def __init__(
        self, task: Task, preamble: Preamble, attempt: Attempt, screens: Screens, first: list[Block]
    ) -> None:
        self._task = task
        self._attempt = attempt
        self._screens = screens
        self._journal = Journal()
        screen_tokens = sum(block.weight.likely_tokens for block in first)
        self._policy = RestartPolicy(preamble.model, screen_tokens * CARRIED_OVER)
        self._notes_wanted: str | None = None
        """Why, if the last message asked for notes."""
        self.conversation = Conversation(preamble, self._circumstances(0) + first)

    def count(self, reply: Reply) -> None:
        """For every reply, kept or not."""
        self._policy.count(reply.tokens)

    @property
    def awaits_notes(self) -> bool:
        return self._notes_wanted is not None

    def add_turn(self, reply: Reply, step: Step, results: list[Block], warning: str | None) -> None:
        self._journal.add_step(step)
        self.conversation.add_reply(reply.content, reply.tokens.output)
        if self._notes_wanted:
            # It acted instead, so the log stands in for notes.
            self._restart(f"{self._notes_wanted} The model wrote no notes.", step.index, warning)
            return
        self.conversation.add_user(results + texts(warning))
        if why := passed_limit(self.conversation):
            self._restart(why, step.index, warning)
        elif why := self._policy.reason(self.conversation, self._task.max_steps - step.index):
            self._notes_wanted = why
            self.conversation.add_postscript(wording.NOTES_REQUEST)

    def send_back(
        self, reply: Reply | None, step: Step, message: str, screen: Sequence[Block] = ()
    ) -> None:
        """Answer a reply that called no tool. None stands for one that must not be kept."""
        if reply:
            self.conversation.add_reply(reply.content, reply.tokens.output)
            self._journal.add_step(step)
        self._journal.add_message(message)
        self.conversation.add_user([*texts(message), *screen])

    def take_notes(self, notes: str, steps_done: int) -> None:
        if notes:
            self._journal.replace_notes(notes)
        self._restart(self._notes_wanted or "", steps_done)

    def abandon(self, why: str, steps_done: int) -> bool:
        """Leave a conversation that the API will not go on with. False if that cannot help."""
        if not self.conversation.replies:
            return False
        self._restart(why, steps_done)
        return True

    def _restart(self, why: str, steps_done: int, warning: str | None = None) -> None:
        old = self.conversation
        first = self._circumstances(steps_done) + texts(self._journal.handover(), warning)
        self.conversation = Conversation(
            old.preamble, first + self._screens.latest(), old.cached_at
        )
        self._notes_wanted = None
        self._policy.restarted()
        self._attempt.note_event(EventKind.NEW_CONVERSATION, f"After step {steps_done}: {why}")

    def _circumstances(self, steps_done: int) -> list[Block]:
        today = datetime.now(UTC).date()
        return texts(wording.circumstances(self._task, today, self._task.max_steps - steps_done))
