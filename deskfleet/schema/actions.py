"""What a mouse and keyboard can be told to do, by the model or by a person who took over."""

from typing import Literal

from pydantic import BaseModel, Field

Point = tuple[int, int]

InputName = Literal[
    "mouse_move",
    "left_click",
    "right_click",
    "middle_click",
    "double_click",
    "triple_click",
    "left_click_drag",
    "left_mouse_down",
    "left_mouse_up",
    "scroll",
    "type",
    "key",
    "hold_key",
]
ActionName = Literal["screenshot", "zoom", "cursor_position", "wait", InputName]
KEY_ACTIONS = ("type", "key", "hold_key")
CLICKS = ("left_click", "right_click", "middle_click", "double_click", "triple_click")


class Action(BaseModel):
    """One action, in the computer toolset's words. Points are pixels of the screenshot."""

    name: ActionName
    coordinate: Point | None = None
    start_coordinate: Point | None = None
    text: str | None = None
    scroll_direction: Literal["up", "down", "left", "right"] | None = None
    scroll_amount: int | None = Field(default=None, ge=0, le=1000)
    repeat: int = Field(default=1, ge=1, le=100)
    duration: float | None = Field(default=None, ge=0, le=300)
    region: tuple[int, int, int, int] | None = None
    paste: Literal["text", "clipboard"] | None = None
    """For a person's `type`: insert the text, so that its tabs and line breaks press no key.
    With `clipboard`, whatever was copied in the desktop is pasted in its place."""
