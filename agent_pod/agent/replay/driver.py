"""The driver that follows a routine. At the first doubt it stops, and the model goes on there."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TypeVar

from agent_pod.agent.interfaces import Driver, ReplayedAttempt
from agent_pod.agent.output_rules import InvalidOutputError, check_output
from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.pipeline.approvals import NotApprovedError
from agent_pod.agent.replay.log import ReplayLog
from agent_pod.agent.replay.recorder import Recorder
from agent_pod.agent.step_meter import StepMeter
from agent_pod.agent.tools.base import Json, Operation, ToolCall
from agent_pod.agent.tools.browser.uploads import uploadable
from agent_pod.desktop_protocol.browser_interface import FillManner, PageAction, ViewQuery
from agent_pod.event_loop import awake_time
from deskfleet.errors import DeskfleetError
from deskfleet.routines import matching
from deskfleet.routines.describing import quoted, spelt_control
from deskfleet.routines.matching import MismatchError
from deskfleet.routines.outputs import output_of
from deskfleet.routines.templates import RowValues, is_of_row, read
from deskfleet.schema.lesson import LessonMove, PageControl, PageView
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import ActionRecord, ActionTarget, Step
from deskfleet.schema.result import Reason
from deskfleet.schema.routine import FieldRule, HandOver, HandOverCause, ReplayTerms, RoutineStep
from deskfleet.schema.task import Task

T = TypeVar("T")
Planned = tuple[ToolCall, LessonMove]

STILL_S = 5.0
"""How long a page that does not change may take to become what a step expects."""
_LONGEST_WAIT_S = 30.0
_POLL_S = (0.05, 0.1, 0.2, 0.4)
_TRIES = 3


class _DeniedError(DeskfleetError):
    """A person has said no, or nothing."""


class Replay:
    """A `Driver`, and the `Watcher` of its own calls."""

    def __init__(
        self,
        terms: ReplayTerms,
        task: Task,
        values: RowValues,
        attempt: ReplayedAttempt,
        pipeline: Pipeline,
        recorder: Recorder,
        model: Callable[[str], Awaitable[Driver]],
    ) -> None:
        self._terms = terms
        self._task = task
        self._values = values
        self._attempt = attempt
        self._pipeline = pipeline
        self._recorder = recorder
        self._start_model = model
        self._model: Driver | None = None
        self._log = ReplayLog()
        self._quotes: dict[str, str] = {}
        """The line of each reading."""
        self._unbegun: list[Planned] = []
        self._is_done = False
        self._begun: Planned | None = None
        self._confirm: Callable[[], Awaitable[object]] | None = None
        self._stopped: MismatchError | None = None

    @property
    def has_handed_over(self) -> bool:
        return self._model is not None

    @property
    def owes_output(self) -> bool:
        """It counts on the check for that."""
        return self._terms.branch.output.source == "check"

    async def run(self, complaint: str | None = None) -> Ending:
        if self._model:
            return await self._model.run(complaint)
        why = complaint
        if why is None:
            try:
                return await self._replay()
            except _DeniedError:
                return Ending(reason=Reason.DENIED, message="The replay was stopped there.")
            except MismatchError as error:
                why, self._recorder.follows_mismatch = str(error), error.cause.is_mismatch
                await self._attempt.hand_over(HandOver(cause=error.cause, message=why))
        self._log.note_page(view := await self._recorder.view(ViewQuery()))
        if complaint or self._is_done or (view.dialog is not None and not view.lines):
            # The check would pass by now, or could not open a page beside the browser's dialog.
            self._recorder.spoilt = "The check could not be tried before the model went on."
        self._model = await self._start_model(self._log.text(why))
        return await self._model.run()

    async def before(
        self, call: ToolCall, operation: Operation, record: ActionRecord, *, has_waited: bool
    ) -> None:
        """Last of all before an action. An approval may have taken minutes."""
        if not (operation.changes or call.tool == "ask"):
            return
        try:
            if has_waited and self._confirm:
                await self._confirm()
            self._may_go_on()
        except MismatchError as error:
            self._stopped = error
            raise NotApprovedError(str(error)) from None
        if self._unbegun and self._unbegun[0][0] is call:
            self._begun = self._unbegun.pop(0)
            if (target := self._begun[1].view.target) and not record.target:
                record.target = ActionTarget(label=target.label)

    def after(self, how: str) -> None:
        begun, self._begun = self._begun, None
        if begun and begun[0].manner and how == "refused":
            self._unbegun.insert(0, begun)  # The page may only have drawn the field anew.
        elif begun:
            self._recorder.note(begun[1])
            self._log.note_move(begun[1])

    def _may_go_on(self) -> None:
        if stop := self._attempt.replay_stop():
            raise MismatchError(stop.cause, stop.message)

    async def _replay(self) -> Ending:
        await self._pipeline.look(StepMeter(), whole_screen=True)
        steps, view = self._terms.branch.steps, None
        for planned, following in zip(steps, (*steps[1:], None), strict=True):
            if planned.action == "model":
                said = f"The routine leaves the rest to the model: {planned.why}."
                raise MismatchError(HandOverCause.UNLEARNED, said)
            with self._pipeline.step(meter := StepMeter()) as step:
                step.routine = self._terms.version
                try:
                    view = await self._fill_in(planned, step, meter, view)
                    if following:
                        await self._press(planned, step, meter, view)
                        # First, so that the new page has been drawn by the time of the screenshot.
                        view = await self._recorder.view(_query_for(following))
                    else:
                        await self._until(planned, meter, self._finished, view)
                    await self._pipeline.look(meter, whole_screen=True)
                finally:
                    step.screenshot = self._pipeline.screenshot
        return self._ending(self._log.last_page)

    async def _until(
        self,
        planned: RoutineStep,
        meter: StepMeter,
        judge: Callable[[RoutineStep, PageView], T],
        view: PageView | None = None,
    ) -> tuple[PageView, T]:
        """Waits for the page that the step expects. Stillness alone proves nothing."""
        began = changed = awake_time()
        pauses, last = iter(_POLL_S), view
        with meter.timing("settle"):
            while True:
                self._may_go_on()
                view = view or await self._recorder.view(_query_for(planned))
                self._log.note_page(view)
                try:
                    self._check_page(planned, view)
                    return view, judge(planned, view)
                except MismatchError:
                    changed = changed if view == last else awake_time()
                    if awake_time() > min(changed + STILL_S, began + _LONGEST_WAIT_S):
                        raise
                last, view = view, None
                await asyncio.sleep(next(pauses, _POLL_S[-1]))

    def _check_page(self, planned: RoutineStep, view: PageView) -> None:
        matching.check_page(planned, view, self._values)
        matching.unshown(planned, view, self._values)
        # What a half-drawn page showed does not count, unless it has been typed since.
        if not any(rule.kind for rule in planned.fields):
            self._values = self._values.forgetting(each.name for each in planned.readings)
        for reading in planned.readings:
            if found := read(reading, view, self._values):
                self._values = self._values.having_read({reading.name: found[1]})
                self._quotes[reading.name] = found[0]

    async def _fill_in(
        self, planned: RoutineStep, step: Step, meter: StepMeter, view: PageView | None
    ) -> PageView:
        """Each field is set once. One may appear, or get a default, when another is set."""
        left, failures = [rule for rule in planned.fields if rule.kind], 0

        def next_fills(_: RoutineStep, view: PageView) -> list[tuple[FieldRule, Planned]]:
            fills = []
            for rule in left:
                try:
                    fills += [(rule, each) for each in self._fill(rule, view)]
                except MismatchError:
                    if not fills:
                        raise
                    break
            return fills

        while True:
            view, fills = await self._until(planned, meter, next_fills, view)
            if not fills:
                return view
            self._confirm = lambda: self._until(planned, StepMeter(), lambda *_: None)
            failures += 1
            calls = self._with_manners([each for _, each in fills], planned, view)
            begun = await self._send(calls, step, meter, failures < _TRIES)
            failures *= not begun
            left = [rule for rule in left if not any(rule is done for done, _ in fills[:begun])]
            view = None

    def _with_manners(
        self, fills: Sequence[Planned], planned: RoutineStep, view: PageView
    ) -> list[Planned]:
        """A page may change a field as it is left, so that has to come before the read-back.

        Not if the thing to press is a suggestion, which is not there until the text is.
        """
        last: FillManner = "stay"
        if planned.target is None or planned.action == "key":
            last = "stay" if planned.known_fields is None and planned.action != "end" else "leave"
        elif planned.target.role == "option":
            last = "search" if any(map(is_of_row, planned.target.names)) else "stay"
        else:
            with suppress(MismatchError):
                matching.find(planned.target, view, self._values)
                last = "leave"
        manners: list[FillManner] = ["stay"] * (len(fills) - 1)
        return [
            (replace(call, manner=manner) if call.name == "form_input" else call, move)
            for (call, move), manner in zip(fills, [*manners, last], strict=True)
        ]

    def _fill(self, rule: FieldRule, view: PageView) -> list[Planned]:
        """Nothing, if the field is to be left or holds its value."""
        name = spelt_control(rule.field)
        text, sets = matching.text_for(rule.cases, self._values, name)
        if text is None or not sets:
            return []
        control = matching.find(rule.field, view, self._values)
        if control.value == text:
            return []
        given: Json = {"value": text}
        if rule.kind == "file":
            given = {"paths": [p for p in uploadable(self._task) if PurePosixPath(p).name == text]}
        elif rule.kind == "radio":
            control, given = matching.radio_named(text, control, view), {"value": True}
        action = "file_upload" if rule.kind == "file" else "form_input"
        return [_planned(action, control, view, text, **given)]

    def _ready(self, planned: RoutineStep, view: PageView) -> PageControl | None:
        """For the press. Gives its target."""
        target = matching.find(planned.target, view, self._values) if planned.target else None
        matching.misread(planned, view, self._values)
        matching.check_notices(planned, view)
        return target

    async def _press(
        self, planned: RoutineStep, step: Step, meter: StepMeter, view: PageView | None
    ) -> None:
        self._confirm = lambda: self._until(planned, StepMeter(), self._ready)
        has_asked = not planned.asks
        for tries_left in range(_TRIES + 1, -1, -1):
            view, target = await self._until(planned, meter, self._ready, view)
            if not has_asked:
                has_asked = True
                await self._send([self._request(planned, view)], step, meter, False)
            elif planned.action == "key" and target and view.target != target:
                # A key goes to whatever has the keyboard.
                await self._send([_planned("left_click", target, view)], step, meter, True)
            elif await self._send([self._call(planned, target, view)], step, meter, tries_left > 1):
                return
            view = None
        raise MismatchError(HandOverCause.TARGET, "The field did not take the keyboard.")

    def _call(self, planned: RoutineStep, target: PageControl | None, view: PageView) -> Planned:
        text = planned.text and matching.text_for(planned.text, self._values, "the step").text
        field = {"navigate": "url", "key": "text"}.get(planned.action, "modifiers")
        return _planned(planned.action, target, view, text or "", **({field: text} if text else {}))

    def _request(self, planned: RoutineStep, view: PageView) -> Planned:
        """With this row's values, and none of the model's claims about another row."""
        what = spelt_control(planned.target, self._values) if planned.target else "next step"
        columns = (limit.column for limit in self._terms.branch.limits)
        row = "; ".join(f"{name}: {quoted(self._values.cells[name])}" for name in columns)
        text = f"The model asked here in earlier rows. Go on with the {what}? The row is {row}."
        move = LessonMove(action="ask", text=text, view=view)
        return ToolCall("ask", "ask", {"text": text}), move

    async def _send(
        self,
        planned: Sequence[Planned],
        step: Step,
        meter: StepMeter,
        may_try_again: bool,
    ) -> int:
        """How many were done. Only a call of which nothing was begun is ever sent again."""
        self._unbegun = list(planned)
        calls = [call for call, _ in planned]
        results = await self._pipeline.replay(calls, step, meter, self)
        begun, last = len(planned) - len(self._unbegun), results[-1]
        if self._attempt.denials:
            raise _DeniedError
        if self._stopped:
            raise self._stopped
        if not last.is_error:
            return begun
        if begun == len(results):
            self._log.note_failure(last.text)
            is_fill = planned[begun - 1][0].name == "form_input"
            cause = HandOverCause.READ_BACK if is_fill else HandOverCause.ACTION
            raise MismatchError(cause, last.text)
        if not may_try_again:
            raise MismatchError(HandOverCause.TARGET, last.text)
        await asyncio.sleep(_POLL_S[-1] * (not begun))
        await self._pipeline.look(meter, whole_screen=True)
        return begun

    def _finished(self, planned: RoutineStep, view: PageView) -> None:
        self._ready(planned, view)
        self._is_done = True
        if self._terms.branch.output.source in ("page", "quote"):
            self._ending(view)

    def _ending(self, view: PageView) -> Ending:
        output, schema = self._terms.branch.output, self._task.output_schema
        names = [each.name for step in self._terms.branch.steps for each in step.readings]
        if output.source == "check":
            return Ending()
        if output.source == "quote" and (self._values.readings or not names):
            lines = dict.fromkeys(
                (*map(self._quotes.__getitem__, self._values.readings), *view.alerts)
            )
            said = f" The page said: {' '.join(map(quoted, lines))}" if lines else ""
            return Ending(answer=f"Replayed with no model.{said}")
        if output.source == "page" and (found := output_of(output, self._values)) is not None:
            if schema is None:
                return Ending(answer=str(found))
            with suppress(InvalidOutputError):
                check_output(found, schema)
                return Ending(answer=json.dumps(found, ensure_ascii=False), output=found)
        said = "Every step is done. Only the answer is left, which the routine cannot read."
        raise MismatchError(HandOverCause.UNLEARNED, said)


def _query_for(planned: RoutineStep) -> ViewQuery:
    focus = PageAction(name="key") if planned.action == "key" and planned.target else None
    return ViewQuery(
        in_page=focus, with_texts=bool(planned.target and planned.target.role == "text")
    )


def _planned(
    action: str, control: PageControl | None, view: PageView, said: str = "", /, **given: object
) -> Planned:
    if control and action != "key":
        given["target"] = {"type": "ref", "ref": control.ref}
    # The move is what a later version may learn from.
    seen = view.model_copy(update={"target": control, "highlighted": None})
    move = LessonMove(action="mouse_move" if action == "hover" else action, text=said, view=seen)
    return ToolCall("browser", action, given), move
