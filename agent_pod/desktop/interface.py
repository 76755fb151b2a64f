"""What the agent can ask of a desktop.

Cancelling a call stops its work in the desktop and lets go of every key and button.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import BaseModel

from deskfleet.actions import Action, Point

Size = tuple[int, int]

UNREAD_LABEL = "a control whose label could not be read in time"
"""Given in place of a label when the application does not answer."""


class DesktopError(Exception):
    """The desktop cannot start, or has died. The text names the part, for a person."""


class ActionError(Exception):
    """The desktop is fine, but did not do this. The text tells the model why."""


class StaleScreenError(ActionError):
    """What lies under the target is no longer what the last screenshot showed."""


@dataclass(frozen=True)
class Picture:
    png: bytes
    size: Size
    still_loading: bool = False
    """The last wait for the screen reached its cap."""


@dataclass(frozen=True)
class Done:
    text: str = ""
    """What `cursor_position` found; otherwise empty."""
    settle_s: float = 0


class CommandOutput(BaseModel):
    text: str
    """Standard output and error together, cut to a bounded head and tail."""
    status: int | None
    """None if the time limit ended the command."""


class Edit(BaseModel):
    """One command of any version of the text editor tool."""

    command: Literal["view", "create", "str_replace", "insert", "undo_edit"]
    path: str
    view_range: tuple[int, int] | None = None
    file_text: str | None = None
    old_str: str | None = None
    new_str: str | None = None
    insert_line: int | None = None
    insert_text: str | None = None


class Listing(BaseModel):
    """The files that `collect` patterns name, by path within the home folder."""

    sizes: dict[str, int]
    refused: list[str] = []
    """A sentence for each path left out, such as a link that leads outside."""


class Traffic(Protocol):
    """What the proxy knows of the desktop's requests. Times are `time.monotonic()`."""

    def unanswered_since(self, moment: float) -> int:
        """How many requests that began at or after `moment` still wait for their answer."""

    def last_answer_since(self, moment: float) -> float | None:
        """When the latest answer to such a request arrived."""


class Desktop(Protocol):
    async def configure(self, screen: Size, picture: Size, settle_ms: int) -> None:
        """Set the screen's size, and the size of screenshots, which points refer to."""

    async def open_url(self, url: str) -> None:
        """Return once the page is drawn. Raises ActionError if it cannot be loaded."""

    async def launch(self, command: str, env: dict[str, str]) -> None:
        """Return once the application's window is drawn. Raises ActionError if none comes."""

    async def act(self, action: Action, *, check_target: bool = True) -> Done:
        """Do any action but `screenshot` and `zoom`, and wait for the screen to settle."""

    async def screenshot(self) -> Picture:
        """The screen now. Later clicks are checked against it."""

    async def zoom(self, region: tuple[int, int, int, int]) -> Picture: ...

    async def preview(self) -> bytes:
        """A JPEG for people, of screenshot size. It may be asked for during any other call."""

    async def changed_since_screenshot(self) -> bool:
        """Whether the screen differs materially from the last `screenshot`."""

    async def label_at(self, point: Point | None) -> str:
        """The accessible name of the control there, or under the pointer. Empty if unknown."""

    async def focused_label(self, *, space_only: bool = False) -> str:
        """The names of what Enter or Space would press, a form's default button included.

        Space alone presses no default button, and nothing in a text field.
        """

    async def bash(self, command: str, timeout_s: float) -> CommandOutput:
        """Run a command in the model's lasting shell."""

    async def restart_bash(self) -> None:
        """End the model's shell and every process that it started."""

    async def edit(self, edit: Edit) -> str: ...

    async def run(self, command: str, env: dict[str, str], timeout_s: float) -> CommandOutput:
        """Run the task owner's command in a fresh shell with a fixed PATH."""

    async def write_file(self, path: str, content: bytes) -> None: ...

    async def list_files(self, patterns: list[str]) -> Listing: ...

    async def read_file(self, path: str) -> bytes: ...

    async def died(self) -> str:
        """Wait until the X server, the browser or the desktop itself dies, and name it."""

    async def close(self) -> None: ...
