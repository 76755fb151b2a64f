"""Carries out the tool calls of one reply, in order, and answers every one of them."""

from dataclasses import dataclass, field

from agent_pod.loop import wording
from agent_pod.loop.blocks import Block, Json, texts, tool_result
from agent_pod.loop.meter import Meter
from agent_pod.loop.ports import Attempt, Toolbox, ToolCall, UnattendedError
from agent_pod.loop.request import GIVE_UP, read_call
from agent_pod.loop.screens import Screens
from deskfleet.schema.actions import ONLY_LOOKING
from deskfleet.schema.record import ActionRecord, Step

_SCREENSHOT = ("computer", "screenshot")
_ONLY_LOOKING = {("computer", name) for name in ONLY_LOOKING} | {("editor", "view")}


class GaveUpError(Exception):
    """The model says that it cannot do the task. The text is its own."""


@dataclass
class _Use:
    block: Json
    call: ToolCall
    record: ActionRecord
    answer: list[Block] = field(default_factory=list)


class Turn:
    def __init__(self, attempt: Attempt, toolbox: Toolbox, screens: Screens) -> None:
        self._attempt = attempt
        self._toolbox = toolbox
        self._screens = screens

    async def take(self, blocks: list[Json], step: Step, meter: Meter) -> list[Block]:
        """Fills in `step.actions` as it goes, and gives the next message. Raises GaveUpError."""
        uses = [_plan(block) for block in blocks]
        step.actions = [use.record for use in uses]
        begun = 0
        try:
            # If the pod dies from here on, the record shows what it was about to do.
            self._attempt.note_step(step.model_copy(deep=True))
            await self._attempt.flush(acting=self._will_change_something(uses))
            for use in uses:
                begun += 1
                await self._run(use, meter)
                if use.record.state == "failed":
                    break
        finally:
            for use in uses[begun:]:
                _skip(use)
        afterwards = await self._show_outcome(uses[-1], meter)
        results = [
            tool_result(use.block, use.answer, is_error=use.record.state != "done") for use in uses
        ]
        return results + afterwards

    def _will_change_something(self, uses: list[_Use]) -> bool:
        # Only the first such call tells: a later one may wait behind an approval that never comes.
        for use in uses:
            if (use.call.tool, use.call.name) not in _ONLY_LOOKING:
                return use.call.tool != GIVE_UP.name and self._toolbox.changes_for_certain(use.call)
        return False

    async def _run(self, use: _Use, meter: Meter) -> None:
        call = use.call
        if call.tool == GIVE_UP.name:
            use.record.state = "done"
            raise GaveUpError(str(call.input.get("reason") or "").strip())
        try:
            with meter.timing("action"):
                result = await self._toolbox.run(call)
        except UnattendedError:
            use.record.state = "failed"
            raise
        meter.set_aside_waits(result)
        use.record.state = "failed" if result.is_error else "done"
        use.record.output = result.text
        use.answer = texts(result.text)
        if result.png and not result.is_error:
            show = (
                self._screens.show if (call.tool, call.name) == _SCREENSHOT else self._screens.fit
            )
            use.answer.append(await show(result.png))

    async def _show_outcome(self, last: _Use, meter: Meter) -> list[Block]:
        """Saves the model a round trip for a screenshot. Gives what must follow the results."""
        if last.record.state != "done":
            # An error result may hold only text.
            return await self._screens.news(meter)
        if (last.call.tool, last.call.name) == _SCREENSHOT:
            return []
        # Inside the result, because text after results teaches the model to end its turn early.
        remark, screen = await self._screens.look(meter)
        last.answer += texts(remark)
        if screen:
            last.answer += [*texts(wording.SCREEN_NOW if last.answer else None), screen]
        elif last.call.tool == "computer" and last.call.name not in ("zoom", "cursor_position"):
            last.answer += texts(wording.SCREEN_UNCHANGED)
        return []


def _plan(block: Json) -> _Use:
    call = read_call(block)
    return _Use(block, call, ActionRecord(tool=call.tool, name=call.name, input=call.input))


def _skip(use: _Use) -> None:
    use.record.state = "skipped"
    is_computer = use.call.tool == "computer"
    use.answer = texts(wording.COMPUTER_CALL_SKIPPED if is_computer else wording.CALL_SKIPPED)
