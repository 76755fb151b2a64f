"""What a routine is learned from: each action of a verified row, and the page that it met."""

from collections.abc import Callable
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, JsonValue

Model = TypeVar("Model", bound=BaseModel)

ActionAt = tuple[int, int]
"""In an attempt's record: a step's index, and an action's number there, counted from 1."""

MAX_MOVES = 400
MAX_BYTES = 1_000_000
"""Of a lesson as JSON. A row that leaves more teaches nothing."""


class PageControl(BaseModel):
    """A control or a text. Secrets in it are placeholders."""

    role: str
    name: str = ""
    key: str = ""
    """Of a field: what tells it from the page's other fields. Empty for anything else."""
    source: str = ""
    """Its `name` in the page's source."""
    id: str = ""
    value: str | None = None
    """Of a field. A toggle's is `true` or `false`, and a filled password box's is `HIDDEN`."""
    kind: Literal["", "text", "lines", "password", "select", "toggle", "radio", "file"] = ""
    """How `form_input` or `file_upload` sets it. Empty if neither can."""
    leads_to: str = ""
    """A link's address, or the form that a button submits. Controls that share it are one."""
    row: list[str] = []
    """The texts of the table row, list item or card that it is in."""
    is_listed: bool = False
    """That is one of a list of records, or may be."""
    hint: str = ""
    """Of a field: its type, placeholder and description, which say how it wants a value."""
    ref: str = ""
    """For the browser toolset. A lesson has none."""

    @property
    def label(self) -> str:
        name = self.name or self.source
        return f'{self.role} "{name}"' if name else self.role


HIDDEN = "(hidden)"


class PageView(BaseModel):
    """The browser's active tab. Behind a dialog, nothing is listed."""

    address: str = ""
    dialog: str | None = None
    """The heading or the question of the modal dialog on top, if there is one."""
    controls: list[PageControl] = []
    """A lesson keeps only the fields."""
    lines: list[str] = []
    """Its text, with a tab between cells. A lesson keeps those that bear on its row."""
    headings: list[str] = []
    alerts: list[str] = []
    """What the page announces, and the fields that it calls invalid."""
    target: PageControl | None = None
    """What the action that was asked about would reach."""
    highlighted: PageControl | None = None
    """The option that Enter would choose from there."""
    default_button: PageControl | None = None
    place: Literal["page", "browser", "outside"] = "page"
    """Where that action goes: the page, the browser's own bars and lists, or another program."""
    writes: int = 0
    """How many requests that could change something the browser has sent so far."""
    unread: str = ""
    """Why this is not the whole page."""


class LessonMove(BaseModel):
    """One input, or one use of another tool."""

    action: str
    """As the toolsets name it, such as `left_click`; otherwise the tool's name."""
    text: str = ""
    """What it typed, the keys or modifiers, the address, or what it asked."""
    view: PageView = PageView()
    """Just before it."""
    at: ActionAt | None = None


class Lesson(BaseModel):
    """A row whose check failed before the work, and passed after it."""

    cells: dict[str, str]
    today: str
    """In the task's time zone, as YYYY-MM-DD."""
    moves: list[LessonMove] = Field(max_length=MAX_MOVES)
    end: PageView
    answer: str | None = None
    output: JsonValue = None
    has_schema: bool = False
    check_gave_output: bool = False
    follows_mismatch: bool = False
    """A replay began the row, and stopped at a page that it did not expect."""
    attempt: int | None = None
    """The key of the one that recorded it. The controller fills it in."""


_NOT_FREE_TEXT = ("role", "kind", "place", "ref", "action", "today")


def with_texts_changed(record: Model, change: Callable[[str], str]) -> Model:
    """Of a view or a lesson, as for masking its secrets."""

    def changed(value: object) -> object:
        match value:
            case str():
                return change(value)
            case BaseModel():
                return with_texts_changed(value, change)
            case list():
                return list(map(changed, value))
            case dict():
                return {name: changed(each) for name, each in value.items()}
        return value

    texts = {name: changed(value) for name, value in record if value and name not in _NOT_FREE_TEXT}
    return record.model_copy(update=texts)
