"""What the loop needs from the pod around it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from deskfleet.schema.pod_protocol import Call, ErrorKind
from deskfleet.schema.record import ActionRecord, Decision, EventKind, Step


class OverBudgetError(Exception):
    """No further model call fits in a budget. The text says which."""


class UnattendedError(Exception):
    """A second request in this attempt has gone unanswered, so nobody is there to go on with."""


@dataclass(frozen=True)
class Permit:
    index: int
    max_tokens: int


class Attempt(Protocol):
    """The running attempt, as its controller keeps it.

    Calls that wait last through a controller outage, and stop the task's clock meanwhile.
    The pod ends a timed-out, cancelled or lost attempt by cancelling the loop.
    """

    denials: list[str]
    """A sentence for each request that a person denied, or that nobody answered."""

    async def permit(self, prompt_tokens: int, uncached_tokens: int, max_tokens: int) -> Permit:
        """Wait for leave to call the model once. Raises OverBudgetError."""

    def note_call(self, call: Call) -> None:
        """Each `note_` goes out with the next `permit`, `flush` or the ending."""

    def note_step(self, step: Step) -> None: ...

    def note_event(self, kind: EventKind, text: str) -> None: ...

    def note_error(self, kind: ErrorKind) -> None: ...

    def advise(self, sentence: str) -> None:
        """Tell the task's owner, in its result, how to allow something that was refused."""

    def note_picture(self, png: bytes) -> str:
        """Start storing a screenshot, and give its digest."""

    async def flush(self, *, acting: bool = False) -> None:
        """Store what was noted. With `acting`, commit `acted` in the same request."""

    async def clear_to_act(self, *, changes: bool) -> bool:
        """Await this right before each action. Free when there is nothing to wait for.

        Returns once the lease holds and, if the action `changes` something, `acted` is committed.
        False means that a person has used the desktop since the model last saw it: do not act.
        """

    async def ask(
        self, text: str, *, action: ActionRecord | None, png: bytes | None, question: bool = False
    ) -> Decision:
        """Wait for a person to approve, deny or answer."""


@dataclass(frozen=True)
class ToolCall:
    """A `tool_use` block, the same whichever version of a tool it came through."""

    tool: str
    """`computer`, `bash`, `editor`, or another tool's own name."""
    name: str
    """The computer's action or the editor's command; otherwise the same as `tool`."""
    input: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    text: str = ""
    png: bytes | None = None
    is_error: bool = False
    settle_s: float = 0
    waited_s: float = 0
    """Time spent waiting for a person."""


@dataclass(frozen=True)
class CustomTool:
    name: str
    description: str
    input_schema: dict[str, Any]


class Toolbox(Protocol):
    @property
    def custom_tools(self) -> list[CustomTool]:
        """Tools beside the built-in three, in a fixed order."""

    @property
    def guidance(self) -> str:
        """System text on approvals and secrets. Equal for tasks with equal settings."""

    def changes_for_certain(self, call: ToolCall) -> bool:
        """Whether `acted` may be committed ahead of this call: it changes things, unguarded."""

    async def run(self, call: ToolCall) -> ToolResult:
        """A bad or refused call is an error result. Raises UnattendedError or DesktopError."""

    async def look(self) -> ToolResult:
        """A screenshot that the model did not ask for, with a note if it may still be loading."""


@dataclass(frozen=True)
class ExamplePicture:
    content: bytes
    note: str


@dataclass(frozen=True)
class Briefing:
    """What the loop is told beside the task itself."""

    picture: tuple[int, int]
    """The size of screenshots."""
    examples: list[ExamplePicture] = field(default_factory=list)
    review: Callable[[], Awaitable[str | None]] | None = None
    """Awaited when the model says that it is done. Text sends it back to mend its work."""
