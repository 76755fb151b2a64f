"""The driver that follows a routine. At the first doubt it stops, and the model goes on there.

It goes by what it reads of the page, so it takes screenshots only for the record: before a press
that may save, and where it ends or stops.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from agent_pod.agent.interfaces import Driver, ReplayedAttempt
from agent_pod.agent.outages import Outage
from agent_pod.agent.output_rules import InvalidOutputError, check_output
from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.pipeline.approvals import NotApprovedError
from agent_pod.agent.replay import calls
from agent_pod.agent.replay.calls import PlannedCall
from agent_pod.agent.replay.log import ReplayLog
from agent_pod.agent.replay.recorder import Recorder
from agent_pod.agent.step_meter import StepMeter
from agent_pod.agent.tools.base import Operation, ToolCall
from agent_pod.desktop_protocol.browser_interface import PageAction, ViewQuery
from agent_pod.event_loop import awake_time
from deskfleet.errors import DeskfleetError
from deskfleet.routines import matching
from deskfleet.routines.describing import quoted
from deskfleet.routines.matching import MismatchError
from deskfleet.routines.outputs import output_of
from deskfleet.routines.templates import RowValues, read
from deskfleet.schema.lesson import PageControl, PageView
from deskfleet.schema.owner_scripts import visible_files
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import ActionRecord, ActionTarget, Step
from deskfleet.schema.result import Reason
from deskfleet.schema.routine import FieldRule, HandOver, HandOverCause, ReplayTerms, RoutineStep
from deskfleet.schema.task import Task

T = TypeVar("T")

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
        outage: Callable[[], Awaitable[Outage | None]],
    ) -> None:
        self._terms = terms
        self._task = task
        self._values = values
        self._attempt = attempt
        self._pipeline = pipeline
        self._recorder = recorder
        self._start_model = model
        self._outage = outage
        self._model: Driver | None = None
        self._log = ReplayLog()
        self._quotes: dict[str, str] = {}
        """The line of each reading."""
        self._unbegun: list[PlannedCall] = []
        self._is_done = False
        self._begun: PlannedCall | None = None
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
                stop = await self._explained(error)
                why, self._recorder.follows_mismatch = stop.message, stop.cause.is_mismatch
                await self._attempt.hand_over(stop)
        self._log.note_page(view := await self._recorder.view(ViewQuery()))
        if complaint or self._is_done or (view.dialog is not None and not view.lines):
            # The check would pass by now, or could not open a page beside the browser's dialog.
            self._recorder.spoilt = "The check could not be tried before the model went on."
        self._model = await self._start_model(self._log.text(why))
        return await self._model.run()

    async def _explained(self, error: MismatchError) -> HandOver:
        """An ended session or an outage stops many rows at once, and is no change of the pages."""
        if error.cause.is_mismatch:
            if await self._pipeline.sign_in.is_asked_for():
                return HandOver(cause=HandOverCause.SIGN_IN, message=str(error))
            if (outage := await self._outage()) and not outage.is_sign_in:
                self._recorder.spoilt = "The application was down in the middle of a row."
                return HandOver(cause=HandOverCause.HOST_DOWN, message=f"{error} {outage}")
        return HandOver(cause=error.cause, message=str(error))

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
        if self._unbegun and self._unbegun[0].call is call:
            self._begun = self._unbegun.pop(0)
            is_named = record.target and record.target.label
            if (target := self._begun.move.view.target) and not is_named:
                record.target = ActionTarget(label=target.label, screenshot=call.screenshot)

    def after(self, how: str) -> None:
        begun, self._begun = self._begun, None
        if begun and begun.call.manner and how == "refused":
            self._unbegun.insert(0, begun)  # The page may only have drawn the field anew.
        elif begun:
            self._log.note_move(begun.move)
            if how == "done" or begun.call.manner:
                self._recorder.note(begun.move)

    def _may_go_on(self) -> None:
        if stop := self._attempt.replay_stop():
            raise MismatchError(stop.cause, stop.message)

    async def _replay(self) -> Ending:
        steps = self._terms.branch.steps
        for planned, following in zip(steps, (*steps[1:], None), strict=True):
            if planned.action == "model":
                said = f"The routine leaves the rest to the model: {planned.why}."
                raise MismatchError(HandOverCause.UNLEARNED, said)
            with self._pipeline.step(meter := StepMeter()) as step:
                step.routine = self._terms.version
                try:
                    view = await self._fill_in(planned, step, meter)
                    if following:
                        await self._press(planned, step, meter, view)
                    else:
                        await self._until(planned, meter, self._finished, view)
                except MismatchError:
                    step.screenshot = await self._screenshot(meter)
                    raise
                if following is None or following.action == "model":
                    step.screenshot = await self._screenshot(meter)
        return self._ending(self._log.last_page)

    async def _screenshot(self, meter: StepMeter) -> str | None:
        await self._pipeline.look(meter, whole_screen=True)
        return self._pipeline.screenshot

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

    async def _fill_in(self, planned: RoutineStep, step: Step, meter: StepMeter) -> PageView:
        """Each field is set once. One may appear, or get a default, when another is set."""
        left, failures = [rule for rule in planned.fields if rule.kind], 0

        def next_fills(_: RoutineStep, view: PageView) -> list[tuple[FieldRule, PlannedCall]]:
            fills = []
            for rule in left:
                try:
                    if fill := calls.fill(rule, view, self._values, visible_files(self._task)):
                        fills.append((rule, fill))
                except MismatchError:
                    if not fills:
                        raise
                    break
            return fills

        while True:
            view, fills = await self._until(planned, meter, next_fills)
            if not fills:
                return view
            self._confirm = lambda: self._until(planned, StepMeter(), lambda *_: None)
            failures += 1
            batch = calls.with_manners([each for _, each in fills], planned, view, self._values)
            begun = await self._send(batch, step, meter, failures < _TRIES)
            failures *= not begun
            left = [rule for rule in left if not any(rule is done for done, _ in fills[:begun])]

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
        has_asked, screenshot = not planned.asks, None
        is_shown = planned.may_save or self._task.replay_screenshots == "all"
        for tries_left in range(_TRIES + 1, -1, -1):
            view, target = await self._until(planned, meter, self._ready, view)
            if has_asked and is_shown:
                screenshot = await self._screenshot(meter)
                # The page may have changed meanwhile, as by opening a dialog.
                view, target = await self._until(planned, meter, self._ready)
            if not has_asked:
                has_asked, columns = True, [each.column for each in self._terms.branch.limits]
                request = calls.request(planned, view, self._values, columns)
                await self._send([request], step, meter, False)
            elif planned.action == "key" and target and view.target != target:
                # A key goes to whatever has the keyboard.
                await self._send([calls.focus(target, view)], step, meter, True)
            else:
                press = calls.press(planned, target, view, self._values, screenshot)
                if await self._send([press], step, meter, tries_left > 1):
                    return
            view = None
        raise MismatchError(HandOverCause.TARGET, "The field did not take the keyboard.")

    async def _send(
        self,
        planned: Sequence[PlannedCall],
        step: Step,
        meter: StepMeter,
        may_try_again: bool,
    ) -> int:
        """How many were done. Only a call of which nothing was begun is ever sent again."""
        self._unbegun = list(planned)
        results = await self._pipeline.replay([each.call for each in planned], step, meter, self)
        begun, last = len(planned) - len(self._unbegun), results[-1]
        if self._attempt.denials:
            raise _DeniedError
        if self._stopped:
            raise self._stopped
        if not last.is_error:
            return begun
        if begun == len(results):
            self._log.note_failure(last.text)
            is_fill = planned[begun - 1].call.name == "form_input"
            cause = HandOverCause.READ_BACK if is_fill else HandOverCause.ACTION
            raise MismatchError(cause, last.text)
        if not may_try_again:
            raise MismatchError(HandOverCause.TARGET, last.text)
        await asyncio.sleep(_POLL_S[-1] * (not begun))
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
    with_texts = bool(planned.target and planned.target.role == "text")
    return ViewQuery(in_page=focus, with_texts=with_texts, as_screenshot=True)
