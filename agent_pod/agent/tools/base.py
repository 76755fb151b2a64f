"""What a tool is: a definition for the model, and a plan of operations for each call."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.browser_interface import Aim, BrowserDesktop, FillManner, PageAction
from agent_pod.desktop_protocol.interface import Desktop, Screenshot, Size
from deskfleet.errors import DeskfleetError
from deskfleet.schema.actions import Action
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.pod_protocol import Ending, ErrorKind
from deskfleet.schema.record import ActionRecord, ActionTarget
from deskfleet.schema.task import Task

Json = dict[str, Any]
_Input = TypeVar("_Input", bound=BaseModel)


class InvalidCallError(DeskfleetError):
    """The call is malformed. The text tells the model how."""


@dataclass(frozen=True)
class ToolCall:
    """A call, the same whichever driver made it and whichever version of a tool it came through."""

    tool: str
    name: str
    """The action within the tool, such as `left_click`; otherwise the same as `tool`."""
    input: Json
    manner: FillManner | None = None
    """Only a routine gives one."""
    screenshot: str | None = None
    """The digest of the one that a routine has taken just before it."""

    def record(self) -> ActionRecord:
        target = ActionTarget(screenshot=self.screenshot) if self.screenshot else None
        return ActionRecord(tool=self.tool, name=self.name, input=self.input, target=target)

    def given(self) -> Json:
        """The input without its nulls, which models write for a field that they leave out."""
        return {field: value for field, value in self.input.items() if value is not None}

    def parse(self, kind: type[_Input], **more: object) -> _Input:
        """Raises InvalidCallError."""
        try:
            return kind.model_validate(self.given() | more)
        except ValidationError as error:
            found = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            raise InvalidCallError(" ".join(found)) from None


@dataclass(frozen=True)
class ToolResult:
    text: str = ""
    png: bytes | None = None
    is_error: bool = False
    error_kind: ErrorKind | None = None
    """What the metrics count it as."""
    is_screenshot: bool = False
    """`png` is all that its tool sees, as it is now."""
    whole_screen: bytes | None = None
    """For the record, if `png` is the browser's viewport."""
    browser_state: Json | None = None
    is_only_state: bool = False
    """The API takes nothing else in this result, so notices wait for the next."""
    aim: Aim | None = None
    """What the call's next operation will reach."""
    expects_screen_change: bool = False
    """The screen is where its effect shows, so it is worth saying if nothing changed there."""
    settle_s: float = 0
    ending: Ending | None = None
    """The task ends with this call."""

    @classmethod
    def of_image(cls, image: Screenshot) -> Self:
        text = "The page may still be loading." if image.still_loading else image.remark
        return cls(text, image.png)


@dataclass(frozen=True)
class Operation:
    """A part of a call that the guards can judge beforehand. Most calls have only one."""

    run: Callable[[], Awaitable[ToolResult]]
    changes: bool
    """It can change something, so it makes the attempt one that has `acted`."""
    texts: Sequence[str] = ()
    """What `approve_when` searches. A change with neither this nor `presses` is always held."""
    presses: Action | PageAction | None = None
    """Mouse or keyboard input: `approve_when` also searches the control that it would reach."""
    typed_secrets: Sequence[str] = ()
    command_secrets: Sequence[str] = ()
    is_screenshot: bool = False
    only_looks: bool = False
    """It reads this desktop and no more, so the calls after it can be expected to run."""

    @classmethod
    def screenshot(cls, desktop: Desktop) -> Self:
        async def run() -> ToolResult:
            return ToolResult.of_image(await desktop.screenshot())

        return cls(run, changes=False, is_screenshot=True, only_looks=True)


@dataclass(frozen=True)
class Definition:
    wire: Json
    """Its entry in a request's `tools`."""
    tokens: int | None = None
    """For a tool that the API itself describes: the most that this adds to a prompt."""
    beta: str | None = None
    prompt: str | None = None
    """A paragraph for the system prompt."""

    @classmethod
    def custom(cls, name: str, description: str, input_schema: Json) -> Self:
        schema = {"type": "object", **input_schema}
        return cls({"name": name, "description": description, "input_schema": schema})


@dataclass(frozen=True)
class ToolContext:
    task: Task
    model: ModelSpec
    desktop: BrowserDesktop
    screenshot_size: Size
    secrets: Secrets
    ask_person: Callable[[str, bool], Awaitable[str]]
    """Given a text and whether it is a question, gives the person's answer."""
    one_press_at_a_time: bool = False
    """The guards need to see each press by itself, at some cost in speed."""
    text_apart_from_keys: bool = False
    """A lesson needs to see what a field holds before Enter or Tab takes it away."""


class Tool(ABC):
    name: str
    """As tasks and records know it. The API may know it by another."""
    skipped_text = "Not executed: an earlier call in this turn failed."

    def __init__(self, context: ToolContext) -> None:
        self.context = context

    @abstractmethod
    def definition(self) -> Definition: ...

    @abstractmethod
    def plan(self, call: ToolCall) -> list[Operation]:
        """Check the call and say what it would do, doing none of it. Raises InvalidCallError."""

    def look(self, *, may_quote: bool) -> Operation | None:
        """What the model is shown unasked, if this tool uses the screen.

        Only with `may_quote` does it go in a tool's result, where a page's words count as data.
        """
        return None

    def read_call(self, given: Json) -> ToolCall:
        """From the input of a `tool_use` block."""
        return ToolCall(self.name, self.name, given)

    def allows_secrets(self, call: ToolCall) -> bool:
        """Whether the call may hold `{{secret:NAME}}`."""
        return False
