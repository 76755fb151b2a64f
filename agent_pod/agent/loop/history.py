"""The model's memory of a task: one conversation at a time, and what carries over to the next."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from agent_pod.agent.interfaces import Attempt
from agent_pod.agent.loop import prompts
from agent_pod.agent.loop.restart_policy import RestartPolicy, passed_limit
from agent_pod.agent.loop.tool_results import CARRIED_OVER, ToolResults
from agent_pod.agent.loop.work_notes import WorkNotes
from agent_pod.agent.model.blocks import Block, texts
from agent_pod.agent.model.conversation import Conversation, Preamble
from agent_pod.agent.model.reply import ModelReply
from agent_pod.agent.tools.hand_in import HandInTool
from deskfleet.schema.record import EventKind, Step
from deskfleet.schema.task import Task


class ConversationHistory:
    def __init__(
        self,
        task: Task,
        preamble: Preamble,
        attempt: Attempt,
        results: ToolResults,
        first: list[Block],
        pages: HandInTool | None,
        handed_over: str = "",
    ) -> None:
        self._task = task
        self._attempt = attempt
        self._results = results
        self._pages = pages
        self._handed_over = handed_over
        """What a replay did before the model began. Every conversation is told."""
        self._work_notes = WorkNotes()
        self._last_step = 0
        self.replies_left = task.max_steps
        screen_tokens = sum(block.size.likely_tokens for block in first)
        self._policy = RestartPolicy(preamble.model, screen_tokens * CARRIED_OVER)
        self._notes_wanted: str | None = None
        """Why, if the last message asked for notes."""
        self.conversation = Conversation(preamble, self._circumstances() + first)

    def count(self, reply: ModelReply, step: Step) -> None:
        """For every reply, kept or not."""
        self._policy.count(reply.tokens)
        self._last_step = step.index
        self.replies_left -= 1

    @property
    def awaits_notes(self) -> bool:
        return self._notes_wanted is not None

    def add_step(
        self, reply: ModelReply, step: Step, results: list[Block], warning: str | None
    ) -> None:
        self._work_notes.add_step(step)
        self.conversation.add_reply(reply.content, reply.tokens.output)
        if self._notes_wanted:
            # It acted instead, so the log stands in for notes.
            self._restart(f"{self._notes_wanted} The model wrote no notes.", warning)
            return
        self.conversation.add_user(results + texts(warning))
        if why := passed_limit(self.conversation):
            self._restart(why, warning)
        elif why := self._policy.reason(self.conversation, self.replies_left):
            self._notes_wanted = why
            self.conversation.add_postscript(prompts.NOTES_REQUEST)

    def send_back(
        self, reply: ModelReply | None, step: Step, message: str, screen: Sequence[Block] = ()
    ) -> None:
        """Answer a reply that called no tool. None stands for one that must not be kept."""
        if reply:
            self.conversation.add_reply(reply.content, reply.tokens.output)
            self._work_notes.add_step(step)
        self._work_notes.add_message(message)
        self.conversation.add_user([*texts(message), *screen])

    def take_notes(self, notes: str) -> None:
        if notes:
            self._work_notes.replace_notes(notes)
        self._restart(self._notes_wanted or "")

    def abandon(self, why: str) -> bool:
        """Leave a conversation that the API will not go on with. False if that cannot help."""
        if not self.conversation.replies:
            return False
        self._restart(why)
        return True

    def _restart(self, why: str, warning: str | None = None) -> None:
        old = self.conversation
        so_far = self._work_notes.text(self._pages.progress() if self._pages else "")
        first = self._circumstances() + texts(so_far, warning)
        self.conversation = Conversation(
            old.preamble, first + self._results.latest_screens(), old.cached_at
        )
        self._notes_wanted = None
        self._policy.restarted()
        self._attempt.note_event(EventKind.NEW_CONVERSATION, f"After step {self._last_step}: {why}")

    def _circumstances(self) -> list[Block]:
        today = datetime.now(ZoneInfo(self._task.timezone or "UTC")).date()
        return texts(prompts.circumstances(self._task, today, self.replies_left), self._handed_over)
