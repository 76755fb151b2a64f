"""A routine: how a job's rows are done, in terms of their columns. It holds no row's data."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from deskfleet.schema.lesson import ActionAt


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Slot(Frozen):
    """The part of a text that differs from row to row."""

    kind: Literal["column", "today", "reading", "hole", "any"]
    """The last two only match, and are never typed."""
    name: str = ""
    """Of the column or the reading."""
    format: str = ""
    """One of `routines.formats`, or empty for the value as it is. For the last two, a pattern."""


Template = tuple[str | Slot, ...]


class Case(Frozen):
    """One explanation of a text. If several apply to a row, they must give the same text."""

    template: Template
    column: str | None = None
    """It applies only where this column has the value `equals`, or with none, any but empty."""
    equals: str | None = None
    period: str = ""
    """The only year, month or day in which it applies, as the start of an ISO date."""
    sets: bool = True
    """False for a field that is left as it is, and has to hold the text already."""


class Locator(Frozen):
    """What a control has had in every row that taught. Exactly one control must have it all."""

    role: str
    key: str = ""
    source: str = ""
    id: str = ""
    names: tuple[Template, ...] = ()
    row: tuple[Template, ...] = ()
    hint: str | None = None
    label: str = ""
    """For people."""


class FieldRule(Frozen):
    field: Locator
    cases: tuple[Case, ...]
    kind: str = ""
    """As a `PageControl` has it."""


class PageReading(Frozen):
    """A value that is read from the page: what stands in the `hole` of a line."""

    name: str
    line: Template


class Sighting(Frozen):
    """Where a row's record shows a step. That record may have been deleted since."""

    attempt: int
    at: ActionAt | None = None
    """The press. None for the end."""
    after: ActionAt | None = None
    """The press before it."""


class RoutineStep(Frozen):
    """On one page: fill the fields in, read them back, and press one thing."""

    page: Template = ()
    """The address without its query."""
    dialog: tuple[Template, ...] | None = None
    shows: tuple[Template, ...] = ()
    """Texts that the page must show, such as its heading and the record's name."""
    alerts: int = 0
    """The most that it may have."""
    known_fields: tuple[str, ...] | None = None
    """Before a press that matters, the digests of all that it may have."""
    usual_lines: tuple[str, ...] = ()
    other_lines: int | None = None
    """Before a press that submits: digests of the page's usual text, and how much more it may
    have. More than that could be a warning."""
    readings: tuple[PageReading, ...] = ()
    fields: tuple[FieldRule, ...] = ()
    asks: bool = False
    """A person approves before the press."""
    action: str
    """A member of the browser toolset, or `end`. With `model`, the model does all the rest."""
    target: Locator | None = None
    text: tuple[Case, ...] = ()
    """The keys, the modifiers or the address."""
    why: str = ""
    """For `model`: what could not be learned."""
    seen: tuple[Sighting, ...] = ()
    """In the rows that taught it. It is only for showing the step to people."""

    @property
    def may_save(self) -> bool:
        """Its press sends something, or matters and does more than choose a field's value."""
        chooses = self.target is not None and self.target.role == "option"
        return self.other_lines is not None or (self.known_fields is not None and not chooses)


class OutputValue(Frozen):
    path: tuple[str | int, ...]
    """Within the output. Empty for all of it, and for an answer."""
    cases: tuple[Case, ...]
    is_number: bool = False


class RoutineOutput(Frozen):
    source: Literal["page", "quote", "check", "model"]
    """With `quote`, the answer is the lines of the page that hold the routine's readings."""
    values: tuple[OutputValue, ...] = ()
    shape: str = "null"
    """The output's objects and arrays, as JSON."""


class ColumnLimit(Frozen):
    """How a row must resemble those that taught."""

    column: str
    traits: tuple[str, ...]
    """All that it may have, such as `empty`, `text` and `zero`."""
    digests: tuple[str, ...] | None = None
    """Of the only values that it may have."""


class Branch(Frozen):
    steps: tuple[RoutineStep, ...]
    output: RoutineOutput
    limits: tuple[ColumnLimit, ...]

    @property
    def is_whole(self) -> bool:
        """It leaves no action to the model."""
        return self.steps[-1].action == "end"


class Routine(Frozen):
    branches: tuple[Branch, ...]
    """A row takes the first that it fits."""
    thresholds: tuple[str, ...] = ()
    """The numbers in the job's instruction, on which the model may have decided something."""


class DescribedBranch(BaseModel):
    """A branch in sentences, which quote pages. A column is written `{name}`."""

    applies: list[str]
    """What a row needs in order to take it."""
    steps: list[str]
    """Each has a line for each thing that it does."""
    columns: list[list[str]] = []
    """For each step, those that it enters, chooses by, or looks for in the page."""
    output: str


class HandOverCause(StrEnum):
    """Why the model got a row of a job that has a routine."""

    UNLIKE = "unlike"
    """The row is unlike those that taught, so the replay did not begin."""
    UNLEARNED = "unlearned"
    """The routine leaves this step, or the output, to the model."""
    PAGE = "page"
    DIALOG = "dialog"
    TARGET = "target"
    """The control is missing, covered or disabled."""
    IDENTITY = "identity"
    """Not exactly one record has the row's values."""
    READ_BACK = "read_back"
    ACTION = "action"
    """An action failed, or a person used the desktop."""
    SIGN_IN = "sign_in"
    """The session of the task's account has ended."""
    HOST_DOWN = "host_down"
    """The application does not answer."""
    WITHDRAWN = "withdrawn"
    CHECK = "check"
    """The check failed after a replay. The model gets the row only with `check_retries`."""

    @property
    def opening(self) -> str:
        """Of the event that holds the hand-over's message."""
        return f"The replay stopped ({self}). "

    @property
    def is_mismatch(self) -> bool:
        """The application was not as expected. Many in a row mean that it has changed."""
        passing = self.SIGN_IN, self.HOST_DOWN
        return self not in (self.UNLIKE, self.UNLEARNED, *passing, self.WITHDRAWN, self.CHECK)


class HandOver(BaseModel):
    cause: HandOverCause
    message: str
    """It may quote the row or the page."""


class ReplayTerms(BaseModel):
    """What a claim says of its job's routine."""

    version: int
    branch: Branch
