"""Ready-made policies."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from deskfleet.schema.result import DONE_LINE
from deskfleet.standin.scripting.conversation import Conversation
from deskfleet.standin.scripting.replies import Answer, Reply, browser, screenshot

Policy = Callable[[Conversation], Answer | Awaitable[Answer]]

_PLACE = re.compile(r"\[stand-in place (\d+)\]")


def asks_for_notes(conversation: Conversation) -> bool:
    """Whether the loop is about to start a new conversation, and wants notes to carry over."""
    return re.search(r"\bnotes\b", conversation.said, re.IGNORECASE) is not None


def with_done_line(reply: Reply, conversation: Conversation) -> Reply:
    """Adds the closing line to a final reply, if the system prompt asks for one."""
    is_last = reply.text and not reply.actions and not asks_for_notes(conversation)
    if is_last and reply.says_done and DONE_LINE in conversation.system:
        return replace(reply, text=f"{reply.text}\n{DONE_LINE}")
    return reply


class Script:
    """Gives the nth reply to a conversation that holds n, and repeats the last one after that.

    It keeps no state: asked for notes, it writes its place in them, and finds it there when the
    new conversation begins. A step may be a policy itself.
    """

    def __init__(self, steps: Iterable[Answer | Policy], notes_tokens: int = 0) -> None:
        self._steps = list(steps)
        self._notes_tokens = notes_tokens

    @staticmethod
    def place(conversation: Conversation) -> int:
        return max(map(int, _PLACE.findall(conversation.task)), default=0) + conversation.turn

    def __call__(self, conversation: Conversation) -> Answer | Awaitable[Answer]:
        place = self.place(conversation)
        if asks_for_notes(conversation):
            return Reply(text=f"[stand-in place {place}]", output_tokens=self._notes_tokens)
        step = self._steps[min(place, len(self._steps) - 1)]
        return step(conversation) if callable(step) else step


class InOrder:
    """Gives the nth reply to the nth request that reaches it, and then repeats the last one."""

    def __init__(self, steps: Iterable[Answer | Policy]) -> None:
        self._steps = list(steps)

    def __call__(self, conversation: Conversation) -> Answer | Awaitable[Answer]:
        step = self._steps.pop(0) if len(self._steps) > 1 else self._steps[0]
        return step(conversation) if callable(step) else step


def look_only(conversation: Conversation) -> Answer:
    """For any task: look at the screen, touch nothing, and say so. It is a rehearsal."""
    if conversation.turn == 0 and "computer" in conversation.tools:
        return Reply([screenshot()], rehearsal=True)
    if conversation.turn == 0 and "browser" in conversation.tools:
        return Reply([browser("screenshot")], rehearsal=True)
    screen = conversation.screen
    seen = "I saw a {}x{} screen, and".format(*screen.size) if screen else "I"
    text = f"I am a stand-in, not Claude. {seen} did not attempt the task."
    return Reply(text=text, rehearsal=True)
