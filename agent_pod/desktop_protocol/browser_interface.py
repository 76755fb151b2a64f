"""What the browser toolset can ask of a desktop. It reaches web pages, and nothing around them.

A `tab` is an id from `state`, or None for the active tab. A point is in pixels of `view`. Every
method may raise ActionError, with a text that tells the model what to do.
"""

from typing import Annotated, Literal, Protocol

from pydantic import BaseModel, Field

from agent_pod.desktop_protocol.interface import (
    Control,
    Desktop,
    Done,
    Download,
    PageLoad,
    Screenshot,
    TextPart,
    input_limit_s,
)
from deskfleet.schema.actions import Action, InputName, Point
from deskfleet.schema.lesson import PageView

READ_CHARS = 50_000
"""The most that one read of a page gives, its note on what was cut included."""
HISTORY_WORDS = ("back", "forward", "reload")
BLANK_PAGE = "about:blank"
FillManner = Literal["leave", "stay", "search"]
"""Of a routine's `form_input`, which knows what comes next. With `leave`, the field loses the
keyboard even if that may close its suggestions. A text to `search` for goes in all at once."""


class PageAction(BaseModel):
    """Input to a page."""

    name: Literal[InputName, "scroll_to", "form_input", "file_upload"]
    tab: str | None = None
    ref: str | None = None
    point: Point | None = None
    """With neither this nor `ref`, the action goes to whatever has the keyboard."""
    start: Point | None = None
    text: str | None = None
    """Text to type, keys to press, or the modifiers of a click."""
    value: str | bool | None = None
    manner: FillManner | None = None
    paths: list[str] = []
    """Within the home folder."""
    scroll_direction: Literal["up", "down", "left", "right"] | None = None
    scroll_amount: int | None = None
    repeat: int = 1
    duration: float | None = None

    def limit_s(self) -> float:
        text = self.value if isinstance(self.value, str) else self.text
        typed = Action(name="type", text=text, repeat=self.repeat, duration=self.duration)
        return input_limit_s(typed)


class Aim(BaseModel):
    """What an action would reach. Its places are in pixels of the whole desktop's screenshot."""

    controls: list[Control] = []
    """One, or both ends of a drag. For a choice, `names` include the chosen option's label."""
    label: str = ""
    """Of a reference, as a read of the page gives it: `button "Save"`."""
    box: Annotated[list[int], Field(min_length=4, max_length=4)] | None = None
    """Of a reference: left, top, right and bottom."""
    points: list[Annotated[list[int], Field(min_length=2, max_length=2)]] = Field([], max_length=2)
    """Where the pointer would go."""
    is_on_screenshot: bool = True
    """The desktop's last screenshot shows it there: nothing has scrolled or replaced it since."""


class TreeQuery(BaseModel):
    filter: Literal["visible", "interactive", "all"] = "visible"
    depth: int = 15
    ref: str | None = None
    max_chars: int = READ_CHARS
    most_beyond: int = 0
    """If no more lines than this are outside the viewport, they are given too."""


class ViewQuery(BaseModel):
    """With an action of either toolset, the view says what that would reach."""

    in_page: PageAction | None = None
    on_screen: Action | None = None
    with_texts: bool = False
    """Plain texts are among the controls, which takes longer."""
    as_screenshot: bool = False
    """A routine reads the page instead, so a dialog or a new window counts as seen from then on."""


class OpenTab(BaseModel):
    id: str
    """Such as `tab_3`. It is never used again."""
    title: str = ""
    url: str = ""
    is_active: bool = False


class BrowserState(BaseModel):
    tabs: list[OpenTab] = []
    downloads: list[Download] = []
    """Those that have started, oldest first."""


class BrowserControl(Protocol):
    async def state(self) -> BrowserState:
        """It asks no page, so it answers while one hangs or shows a dialog."""

    async def navigate(self, tab: str | None, to: str) -> PageLoad:
        """To an address or by one of `HISTORY_WORDS`, and wait for the page to settle."""

    async def open_tab(self) -> str:
        """Gives its id. It is then the active one."""

    async def switch_tab(self, tab: str) -> None: ...

    async def close_tab(self, tab: str) -> None: ...

    async def view(self, tab: str | None) -> Screenshot:
        """The viewport, always of one size, and no larger than the desktop's screenshot."""

    async def zoom(self, tab: str | None, region: tuple[int, int, int, int]) -> Screenshot: ...

    async def read(self, tab: str | None, query: TreeQuery) -> str: ...

    async def find(self, tab: str | None, query: str) -> str: ...

    async def text(self, tab: str | None) -> str: ...

    async def observe(self, query: ViewQuery) -> PageView:
        """For a routine. It raises nothing: the view says what could not be read."""

    async def aim(self, action: PageAction) -> Aim:
        """Bring its tab and its target into view, and refuse whatever `act` would refuse."""

    async def act(self, action: PageAction, part: TextPart | None = None) -> Done:
        """Aim again, do it, and wait for the page to settle. Raises InputStoppedError too."""

    async def evaluate(self, tab: str | None, expression: str, limit_s: float) -> str: ...

    async def console(self, tab: str | None) -> str:
        """A line for each entry since this was last asked of the tab."""

    async def network(self, tab: str | None) -> str:
        """A line for each request since this was last asked of the tab."""


class BrowserDesktop(Desktop, Protocol):
    @property
    def browser(self) -> BrowserControl: ...
