"""A task's conversation with the model, from the opening screen to an ending."""

import asyncio
from datetime import UTC, datetime

from anthropic import AsyncAnthropic
from PIL.Image import DecompressionBombError

from agent_pod.loop import wording
from agent_pod.loop.caller import Caller, ModelError, Pacing
from agent_pod.loop.conclusion import Conclusion
from agent_pod.loop.history import History
from agent_pod.loop.meter import Meter
from agent_pod.loop.output import InvalidOutputError, read_output
from agent_pod.loop.ports import (
    Attempt,
    Briefing,
    OverBudgetError,
    Permit,
    Toolbox,
    UnattendedError,
)
from agent_pod.loop.reply import Reply
from agent_pod.loop.request import make_preamble
from agent_pod.loop.screens import Screens
from agent_pod.loop.stuck import STOP_AT, WARN_AT, StuckWatch
from agent_pod.loop.turn import GaveUpError, Turn
from deskfleet.models import ModelSpec
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import EventKind, Step
from deskfleet.schema.result import Reason
from deskfleet.schema.task import Task

# Budgets reserve all of `max_tokens`, so it starts low and doubles when a reply needs more.
_MAX_TOKENS = 8192
_MAX_TOKENS_BY_EFFORT = {"high": 16_384, "xhigh": 32_768, "max": 32_768}
_DISCARDS_IN_A_ROW = 3
_OUTPUT_MENDS = 2


async def run_loop(
    client: AsyncAnthropic,
    task: Task,
    model: ModelSpec,
    briefing: Briefing,
    attempt: Attempt,
    toolbox: Toolbox,
    *,
    pacing: Pacing | None = None,
) -> Ending:
    """Run the task to an ending. Cancelling this notes the open call and step on the way out."""
    try:
        preamble = await asyncio.to_thread(make_preamble, task, model, briefing, toolbox)
    except (OSError, DecompressionBombError):
        message = "One of the task's examples cannot be read as a PNG or JPEG picture."
        return Ending(reason=Reason.SETUP_FAILED, message=message)

    screens = Screens(model, attempt, toolbox, visible="computer" in task.tools)
    first = await screens.news(Meter())
    if screens.digest:
        now = datetime.now(UTC)
        attempt.note_step(Step(index=0, screenshot=screens.digest, complete=True, at=now))
    history = History(task, preamble, attempt, screens, first)
    caller = Caller(client, attempt, pacing or Pacing())
    try:
        return await _Loop(task, briefing, attempt, toolbox, screens, history, caller).run()
    except OverBudgetError as error:
        return Ending(reason=Reason.BUDGET, message=str(error))
    except ModelError as error:
        return Ending(reason=Reason.MODEL_ERROR, message=str(error))
    except UnattendedError:
        message = "That was the second request with no answer, so the task was ended."
        return Ending(reason=Reason.DENIED, message=message)
    except GaveUpError as error:
        message = f"The model gave up: {error}" if str(error) else "The model gave up."
        return Ending(reason=Reason.GAVE_UP, message=message, answer=str(error) or None)


class _Loop:
    """Each method that takes a reply gives the task's ending, or None to go on."""

    def __init__(
        self,
        task: Task,
        briefing: Briefing,
        attempt: Attempt,
        toolbox: Toolbox,
        screens: Screens,
        history: History,
        caller: Caller,
    ) -> None:
        self._task = task
        self._review = briefing.review
        self._attempt = attempt
        self._screens = screens
        self._history = history
        self._caller = caller
        self._turn = Turn(attempt, toolbox, screens)
        self._watch = StuckWatch()
        preamble = history.conversation.preamble
        self._output_cap = preamble.model.max_output_tokens
        self._max_tokens = _MAX_TOKENS_BY_EFFORT.get(preamble.effort or "", _MAX_TOKENS)
        self._discards = 0
        self._mends = 0
        self._queried: Conclusion | None = None

    async def run(self) -> Ending:
        for index in range(1, self._task.max_steps + 1):
            meter = Meter()
            reply, permit = await self._ask(index, meter)
            step = Step(
                index=index,
                text=reply.text,
                thinking=reply.thinking,
                stop_reason=reply.stop_reason,
                tokens=meter.tokens,
                cost_usd=meter.cost_usd,
                at=datetime.now(UTC),
            )
            try:
                ending = await self._take(reply, permit, step, meter)
            finally:
                step.seconds, step.complete = meter.seconds(), True
                self._attempt.note_step(step)
            if ending:
                return ending
        message = f"The task was not finished within max_steps ({self._task.max_steps})."
        return Ending(reason=Reason.STEP_LIMIT, message=message)

    async def _ask(self, index: int, meter: Meter) -> tuple[Reply, Permit]:
        self._max_tokens = min(self._max_tokens, self._output_cap)
        while True:
            try:
                return await self._caller.call(self._history.conversation, self._max_tokens, meter)
            except ModelError as error:
                if not (
                    error.fault.blames_history and self._history.abandon(str(error), index - 1)
                ):
                    raise

    async def _take(self, reply: Reply, permit: Permit, step: Step, meter: Meter) -> Ending | None:
        self._history.count(reply)
        match reply.stop_reason:
            case "tool_use" if reply.intact and reply.uses:
                self._discards, self._queried = 0, None
                return await self._act(reply, step, meter)
            case "end_turn" | "stop_sequence" if reply.intact and not reply.uses:
                self._discards = 0
                if self._history.awaits_notes:
                    self._history.take_notes(reply.text, step.index)
                    return None
                return await self._conclude(reply, step, meter)
            case "tool_use" | "end_turn" | "stop_sequence" | "schema_enforcement_failed":
                return self._discard(step, wording.MALFORMED, "were malformed")
            case "max_tokens" if permit.max_tokens < self._max_tokens:
                message = (
                    f"The budget left {permit.max_tokens} tokens for a reply that needed more."
                )
                return Ending(reason=Reason.BUDGET, message=message)
            case "max_tokens":
                self._max_tokens *= 2
                return self._discard(step, wording.CUT_OFF, "were cut off at the output limit")
            case "model_context_window_exceeded":
                why = "The model's context window was full."
                restarted = self._history.abandon(why, step.index)
                return None if restarted else Ending(reason=Reason.MODEL_ERROR, message=why)
            case "refusal":
                step.text = step.thinking = ""
                return Ending(reason=Reason.REFUSED, message=_describe_refusal(reply))
            case unknown:
                message = f"The model stopped for a reason that deskfleet does not know: {unknown}."
                return Ending(reason=Reason.MODEL_ERROR, message=message)

    async def _act(self, reply: Reply, step: Step, meter: Meter) -> Ending | None:
        results = await self._turn.take(reply.uses, step, meter)
        step.screenshot = self._screens.digest
        verdict = self._watch.judge(step)
        if verdict == "stop":
            message = f"The model repeated itself {STOP_AT} times, and nothing changed."
            return Ending(reason=Reason.STUCK, message=message)
        if verdict == "warn":
            told = f"The model was told that it had repeated itself {WARN_AT} times to no effect."
            self._attempt.note_event(EventKind.STUCK_WARNING, told)
        self._history.add_turn(reply, step, results, wording.STUCK if verdict == "warn" else None)
        return None

    def _discard(self, step: Step, explanation: str, fault: str) -> Ending | None:
        self._discards += 1
        if self._discards == _DISCARDS_IN_A_ROW:
            message = f"{self._discards} replies in a row {fault}."
            return Ending(reason=Reason.MODEL_ERROR, message=message)
        self._history.send_back(None, step, explanation)
        return None

    async def _conclude(self, reply: Reply, step: Step, meter: Meter) -> Ending | None:
        """The model has ended its turn, which is not always the same as being done."""
        said, kept = Conclusion.read(reply.text), reply if reply.text else None
        answer = step.text = said.answer
        is_last = step.index == self._task.max_steps
        step.screenshot = self._screens.digest
        # Valid output says as much as the closing line, and a check says more.
        checked = bool(self._task.check)
        doubtful = not said.reports_success(self._queried, checked=checked)
        if doubtful and self._task.output_schema is None:
            if self._queried is None and not (is_last and checked):
                self._queried = said
                self._history.send_back(kept, step, wording.UNFINISHED)
                return None
            if not checked:
                message = f"The model stopped without saying that the task was done. {answer}"
                return Ending(reason=Reason.GAVE_UP, message=message.strip(), answer=answer or None)

        output = None
        if self._task.output_schema is not None:
            try:
                output = await asyncio.to_thread(read_output, answer, self._task.output_schema)
            except InvalidOutputError as error:
                self._mends += 1
                if self._mends > _OUTPUT_MENDS or is_last:
                    message = f"The answer does not fit output_schema: {error}"
                    return Ending(reason=Reason.INVALID_OUTPUT, message=message, answer=answer)
                self._history.send_back(kept, step, wording.invalid_output(str(error)))
                return None

        if self._review:
            with meter.timing("action"):
                complaint = await self._review()
            if complaint:
                self._history.send_back(kept, step, complaint, await self._screens.news(meter))
                return None
        return Ending(answer=answer or None, output=output)


def _describe_refusal(reply: Reply) -> str:
    category, explanation = map(reply.stop_details.get, ("category", "explanation"))
    sentence = f"The model refused ({category})." if category else "The model refused."
    return f"{sentence} {explanation}" if explanation else sentence
