"""The toolset's members, and what each takes. The API enforces none of this."""

from collections.abc import Collection
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator

from agent_pod.agent.tools.base import InvalidCallError, ToolCall
from agent_pod.desktop_protocol import keysyms
from agent_pod.desktop_protocol.browser_interface import PageAction
from deskfleet import limits
from deskfleet.schema.actions import CLICKS
from deskfleet.schema.task import OPTIONAL_BROWSER_MEMBERS

TAB_MEMBERS = ("new_tab", "list_tabs", "switch_tab", "close_tab")
_FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    # What each member needs, and what it also takes besides `tab_id`.
    **dict.fromkeys(CLICKS, (("target",), ("modifiers",))),
    **dict.fromkeys(
        ("hover", "mouse_move", "left_mouse_down", "left_mouse_up", "scroll_to"), (("target",), ())
    ),
    **dict.fromkeys(("screenshot", "get_page_text", "new_tab", "list_tabs"), ((), ())),
    **dict.fromkeys(("switch_tab", "close_tab"), (("tab_id",), ())),
    "navigate": (("url",), ()),
    "zoom": (("region",), ()),
    "left_click_drag": (("from", "target"), ()),
    "scroll": (("target", "scroll_direction"), ("scroll_amount",)),
    "type": (("text",), ()),
    "key": (("text",), ("repeat",)),
    "hold_key": (("text", "duration"), ()),
    "wait": (("duration",), ()),
    "read_page": ((), ("filter", "depth", "ref")),
    "find": (("query",), ()),
    "form_input": (("target", "value"), ()),
    "file_upload": (("target",), ("paths", "document_ids")),
    "javascript_exec": (("text",), ()),
    "read_console": ((), ()),
    "read_network": ((), ()),
}
_OFF_BY_DEFAULT = ("file_upload", *OPTIONAL_BROWSER_MEMBERS)
_ONLY_BY_REF = ("scroll_to", "form_input", "file_upload")
_ONLY_BY_POINT = ("left_click_drag", "left_mouse_down", "left_mouse_up", "mouse_move", "scroll")

_Id = Annotated[str, Field(pattern=r"^[!-~]{1,100}$")]
_Text = Annotated[str, Field(max_length=limits.TEXT_CHARS)]
_Paths = Annotated[list[Annotated[str, Field(max_length=4096)]], Field(max_length=100)]


class _ByPoint(BaseModel):
    model_config = ConfigDict(extra="forbid")
    type: Literal["coordinate"]
    x: int
    y: int


class _ByRef(BaseModel):
    model_config = ConfigDict(extra="forbid")
    type: Literal["ref"]
    ref: _Id


class MemberInput(BaseModel):
    name: str
    tab_id: _Id | None = None
    target: Annotated[_ByPoint | _ByRef, Field(discriminator="type")] | None = None
    start: _ByPoint | None = Field(default=None, alias="from")
    modifiers: _Text | None = None
    text: _Text | None = None
    value: StrictBool | _Text | None = None
    url: str = ""
    query: str = Field(default="", max_length=1000)
    region: tuple[int, int, int, int] | None = None
    scroll_direction: Literal["up", "down", "left", "right"] | None = None
    scroll_amount: int = Field(default=3, ge=1, le=10)
    repeat: int = Field(default=1, ge=1, le=100)
    duration: float | None = Field(default=None, ge=0, le=30)
    filter: Literal["interactive", "all"] | None = None
    depth: int = Field(default=15, ge=1)
    ref: _Id | None = None
    paths: _Paths = []
    document_ids: _Paths = []

    @field_validator("value", mode="before")
    @classmethod
    def _number_as_text(cls, value: object) -> object:
        """As a person would type it: never `1e+21`, nor `5.0` for 5."""
        if type(value) in (int, float) and (number := Decimal(str(value))).is_finite():
            return f"{number:f}".removesuffix(".0")
        return value

    def page_action(self) -> PageAction:
        target, start, text = self.target, self.start, self.text or self.modifiers
        if text and self.name != "type":
            text = keysyms.for_page(text)
        return PageAction.model_validate(
            {
                "name": "mouse_move" if self.name == "hover" else self.name,
                "tab": self.tab_id,
                "ref": target.ref if isinstance(target, _ByRef) else None,
                "point": (target.x, target.y) if isinstance(target, _ByPoint) else None,
                "start": start and (start.x, start.y),
                "text": text,
                **self.model_dump(
                    include={"value", "scroll_direction", "scroll_amount", "repeat", "duration"}
                ),
            }
        )


def read_member(call: ToolCall, switched_on: Collection[str]) -> MemberInput:
    """Raises InvalidCallError."""
    offered = [each for each in _FIELDS if each in switched_on or each not in _OFF_BY_DEFAULT]
    if (name := call.name) not in offered:
        problem = f"{name} is off for this task" if name in _FIELDS else f"There is no {name!r}"
        raise InvalidCallError(f"{problem}. Use one of: {', '.join(offered)}.")
    needed, optional = _FIELDS[name]
    taken = needed + optional + (() if name in TAB_MEMBERS else ("tab_id",))
    fields = call.given()
    if unknown := [field for field in fields if field not in taken]:
        listed = ", ".join(taken) or "no input"
        raise InvalidCallError(f"{name} does not take {', '.join(unknown)}. It takes {listed}.")
    # An empty value clears a field.
    present = {field for field, given in fields.items() if given != "" or field == "value"}
    if missing := [field for field in needed if field not in present]:
        raise InvalidCallError(f"{name} needs {' and '.join(missing)}.")
    read = ToolCall(call.tool, name, {field: fields[field] for field in present})
    member = read.parse(MemberInput, name=name)
    if name in _ONLY_BY_REF and not isinstance(member.target, _ByRef):
        raise InvalidCallError(f"{name} needs a reference. Get one from read_page or find.")
    if name in _ONLY_BY_POINT and not isinstance(member.target, _ByPoint):
        raise InvalidCallError(f"{name} needs a coordinate, not a reference.")
    return member
