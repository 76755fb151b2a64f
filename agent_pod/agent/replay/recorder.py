"""Keeps what each action of an attempt did to which control on which page."""

import re
from collections.abc import Callable, Collection

from agent_pod.agent.secrets import Secrets, storable
from agent_pod.agent.tools.base import Operation, ToolCall
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop, PageAction, ViewQuery
from deskfleet.routines.explaining import shows_row
from deskfleet.routines.presses import ENTERING
from deskfleet.routines.templates import RowValues
from deskfleet.schema import lesson
from deskfleet.schema.actions import Action
from deskfleet.schema.lesson import (
    ActionAt,
    Lesson,
    LessonMove,
    PageControl,
    PageView,
    with_texts_changed,
)
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import ActionRecord, ActionTarget
from deskfleet.schema.secret_names import TOTP, placeholder
from deskfleet.schema.task import Task

_MOST_LINES = 200
_MOST_LISTED_FIELDS = 40


class Recorder:
    """A `Watcher` of the model's calls. A replay notes its own moves."""

    def __init__(
        self,
        task: Task,
        desktop: BrowserDesktop,
        secrets: Secrets,
        signs_in: Collection[str] = (),
        action_at: Callable[[], ActionAt | None] = lambda: None,
    ) -> None:
        self._task = task
        self._desktop = desktop
        self._secrets = secrets
        self._signs_in = signs_in
        self._action_at = action_at
        self._moves: list[LessonMove] = []
        self._begun: LessonMove | None = None
        self._end: PageView | None = None
        self.follows_mismatch = False
        self.spoilt: str | None = None
        """Why this row cannot teach, as a sentence."""

    async def view(self, query: ViewQuery) -> PageView:
        view = await self._desktop.browser.observe(query)
        is_masked = self._task.secrets or self._task.account
        return with_texts_changed(view, self._secrets.mask_shown) if is_masked else view

    def note(self, move: LessonMove) -> None:
        if len(self._moves) < lesson.MAX_MOVES:
            kept = {"view": _only_fields(move.view), "at": self._action_at()}
            self._moves.append(move.model_copy(update=kept))
        else:
            self.spoilt = f"A row took more than {lesson.MAX_MOVES} actions."

    async def before(
        self, call: ToolCall, operation: Operation, record: ActionRecord, *, has_waited: bool
    ) -> None:
        self._begun = None
        if any(name.removeprefix(TOTP) in self._signs_in for name in operation.typed_secrets):
            self.spoilt = "A row had to sign in."
        if self.spoilt or self._end or not (named := _named(call, operation)):
            return
        action = operation.presses
        query = ViewQuery(
            in_page=action if isinstance(action, PageAction) else None,
            on_screen=action if isinstance(action, Action) else None,
            with_texts=bool(action) and named[0] not in ENTERING,
        )
        self._begun = LessonMove(action=named[0], text=named[1], view=await self.view(query))
        if (target := self._begun.view.target) and not record.target:
            record.target = ActionTarget(label=target.label)

    def after(self, how: str) -> None:
        """A click that was stopped did nothing. Text that was has changed its field."""
        move, self._begun = self._begun, None
        is_text = move and move.action in ENTERING and move.view.target
        if move and (how == "done" or (how == "stopped" and is_text)):
            self.note(move)

    async def finish(self) -> None:
        if not self.spoilt:
            self._end = _only_fields(await self.view(ViewQuery()))

    def lesson(self, ending: Ending, today: str, *, check_gave_output: bool) -> Lesson | None:
        """Of the driver's own ending. None if it is `spoilt`."""
        if self.spoilt or self._end is None:
            return None
        values = RowValues.of(self._task.row, today)
        typed = (move.text for move in self._moves)
        said = " ".join((ending.answer or "", str(ending.output or ""), *typed))
        numbers = set(re.findall(r"\d+", said))
        whole = Lesson(
            cells=self._task.row,
            today=today,
            moves=[
                move.model_copy(update={"view": _trimmed(move.view, values, numbers)})
                for move in self._moves
            ],
            end=_trimmed(self._end, values, numbers),
            answer=ending.answer,
            output=ending.output,
            has_schema=self._task.output_schema is not None,
            check_gave_output=check_gave_output,
            follows_mismatch=self.follows_mismatch,
        )
        whole = with_texts_changed(whole, lambda text: storable(self._secrets.mask(text)))
        if len(whole.model_dump_json().encode()) > lesson.MAX_BYTES:
            self.spoilt = f"The pages of a row came to more than {lesson.MAX_BYTES:,} bytes."
            return None
        return whole


def _named(call: ToolCall, operation: Operation) -> tuple[str, str] | None:
    """A move's action and text. None for what only looks at the screen, or scrolls."""
    if call.tool == "ask":
        return "question" if call.input.get("question") else "ask", str(call.input.get("text"))
    if call.tool not in ("computer", "browser"):
        return call.tool, ""  # Even if it only reads: the model may have decided by what it read.
    if (action := operation.presses) is None:
        text = operation.texts[0] if call.name == "navigate" else ""
        return (call.name, text) if operation.changes else None
    if action.name == "scroll":
        return None
    if action.name == "type" and operation.typed_secrets:
        return "type", placeholder(operation.typed_secrets[0])
    value = action.value if isinstance(action, PageAction) else None
    return action.name, (action.text or "") if value is None else str(value)


def _only_fields(view: PageView) -> PageView:
    def bare(control: PageControl | None) -> PageControl | None:
        return control and control.model_copy(update={"ref": ""})

    fields = [each for each in view.controls if each.key]
    spare = [each for each in fields if each.is_listed and each.kind in ("toggle", "radio")]
    dropped = set(map(id, spare[_MOST_LISTED_FIELDS:]))
    kept = [bare(each) for each in fields if id(each) not in dropped]
    reached = {
        name: bare(getattr(view, name)) for name in ("target", "highlighted", "default_button")
    }
    return view.model_copy(update={"controls": kept, **reached})


def _trimmed(view: PageView, values: RowValues, numbers: set[str]) -> PageView:
    """The rows of a table are other people's records, unless they show something of this row."""

    def is_kept(line: str) -> bool:
        if "\t" not in line or "[" in line:
            return True
        return shows_row(line, values) or not numbers.isdisjoint(re.findall(r"\d+", line))

    lines = [*filter(is_kept, view.lines)]
    lines.sort(key=lambda line: "\t" in line and sum(c in line for c in values.cells.values()) < 2)
    return view.model_copy(update={"lines": lines[:_MOST_LINES]})
