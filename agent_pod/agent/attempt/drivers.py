"""An attempt's drivers, the one pipeline that they share, and the lesson that they may leave."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from agent_pod.agent.attempt.check import Checker
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.interfaces import Driver, SignIn
from agent_pod.agent.loop.driver import ModelLoop
from agent_pod.agent.loop.prompts import Example
from agent_pod.agent.model.providers.base import ModelApi
from agent_pod.agent.pipeline import messages
from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.replay.driver import Replay
from agent_pod.agent.replay.recorder import Recorder
from agent_pod.agent.secrets import Secrets
from agent_pod.agent.tools.mcp import mcp_tools
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop
from deskfleet.routines.templates import RowValues
from deskfleet.schema.pod_protocol import Claim, Ending
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.schema.routine import HandOver, HandOverCause

_PASSES_ALREADY = "The check passed before the work, so it could not show that the work was right."
_FAILS_SO_FAR = "The check was tried before the work, and did not pass."
_NOT_CLEAN = "A row was verified only after a failure, a repair, a denial or a takeover."
_NO_OUTPUT = "The check passed, but gave no output. Every step is done: only give the answer."
_ANSWER_AGAIN = (
    f"{messages.PERSON_ACTED} Look at the screen again, finish whatever is left without repeating"
    " what is done, and give your answer anew."
)


@dataclass
class Drivers:
    claim: Claim
    client: ModelApi
    desktop: BrowserDesktop
    attempt: RunningAttempt
    secrets: Secrets
    sign_in: SignIn
    proxy: Proxy
    checker: Checker
    hosts: HostWatch
    servers: AsyncExitStack = field(default_factory=AsyncExitStack)
    """It closes the task's MCP servers."""
    examples: Sequence[Example] = ()
    _pipeline: Pipeline | None = None
    """Made at its first use, since a row that is found done needs no MCP server."""
    _recorder: Recorder | None = None
    """Once the model works on a row that is to teach."""
    _replay: Replay | None = None
    _times_done: int = 0

    async def for_sign_in(self) -> Driver:
        """It has a conversation of its own, with the whole instruction, which may say how."""
        task, pipeline = self.claim.task, await self.shared_pipeline()
        instruction = f"{task.instruction}\n\n{messages.ONLY_SIGN_IN}"
        task = task.model_copy(update={"instruction": instruction, "output_schema": None})
        return ModelLoop(self.client, task, self.claim.model, self.attempt, pipeline, self.examples)

    async def aside(self, instruction: str, **fields: object) -> Driver:
        """A fresh conversation, which is told nothing of the row."""
        blank = {"instruction": instruction, "system": None, "output_schema": None, "check": None}
        task, pipeline = (
            self.claim.task.model_copy(update=blank | fields),
            await self.shared_pipeline(),
        )
        return ModelLoop(self.client, task, self.claim.model, self.attempt, pipeline)

    async def for_work(self, renew: Callable[[], Awaitable[bool]]) -> Driver:
        claim, task, pipeline = self.claim, self.claim.task, await self.shared_pipeline()
        guarded = self.sign_in.guarded
        recorder = Recorder(task, self.desktop, self.secrets, guarded, lambda: pipeline.action_at)

        async def model(handed_over: str = "") -> Driver:
            if claim.teaches and not task.remote:
                recorder.spoilt = recorder.spoilt or await self._doubt_of_check()
                self._recorder = pipeline.watcher = recorder
            given = task, claim.model, self.attempt, pipeline, self.examples
            return ModelLoop(self.client, *given, handed_over=handed_over)

        if claim.replay is None or task.remote or await self.client.is_rehearsing():
            return await model()
        if self.sign_in.may_be_under_way:
            await renew()
        values = RowValues.of(task.row, self._today())
        given = task, values, self.attempt, pipeline, recorder
        self._replay = Replay(claim.replay, *given, model, self.hosts.of_start_page)
        return self._replay

    async def note_takeover(self) -> str | None:
        """An answer from before a takeover does not stand. Text sends the driver back."""
        await self.attempt.has_the_desktop()
        is_unseen = self.attempt.takeover.take_unseen_takeover()
        # The read-back's conversation has seen such a takeover, and the driver has not.
        is_unseen |= bool(self.checker.result and self.checker.result.was_disturbed)
        if self._replay and not self._replay.has_handed_over:
            # Its last screenshot may have come after the inputs, but it reads nothing from that.
            if not self.attempt.lease.inputs:
                return None
            stop = HandOver(cause=HandOverCause.ACTION, message=messages.PERSON_ACTED)
            await self.attempt.hand_over(stop)
        elif not is_unseen:
            return None
        self.checker.result = None
        return _ANSWER_AGAIN

    async def note_done(self) -> None:
        """The driver says that it is done, and the pages are still as it left them."""
        self._times_done += 1
        if self._recorder and self._times_done == 1:
            await self._recorder.finish()

    async def note_check(self) -> str | None:
        """A check that has failed withdraws the routine. Text sends the driver back."""
        result, replay = self.checker.result, self._replay
        if not (result and replay) or replay.has_handed_over:
            return None
        if result.reason is Reason.CHECK_FAILED and not result.outage:
            stop = HandOver(cause=HandOverCause.CHECK, message=result.message or "")
            await self.attempt.hand_over(stop)
        elif replay.owes_output and not (
            result.reason or result.new_output or result.invalid_output
        ):
            stop = HandOver(cause=HandOverCause.UNLEARNED, message=_NO_OUTPUT)
            await self.attempt.hand_over(stop)
            return _NO_OUTPUT
        return None

    def with_lesson(self, ending: Ending, result: Ending) -> Ending:
        """`ending` is the driver's own, and `result` what the attempt made of it."""
        recorder, check = self._recorder, self.checker.result
        if not (recorder and result.verified) or result.reason or result.rehearsal:
            return result
        had_a_person = self.attempt.denials or self.attempt.lease.inputs
        if ending.reason or self._times_done > 1 or had_a_person:
            return result.model_copy(update={"no_lesson": _NOT_CLEAN})
        gave_output = bool(check and check.new_output)
        lesson = recorder.lesson(ending, self._today(), check_gave_output=gave_output)
        return result.model_copy(update={"lesson": lesson, "no_lesson": recorder.spoilt})

    async def _doubt_of_check(self) -> str | None:
        """A check proves a row only if it fails before the work."""
        if self.sign_in.may_be_under_way:
            return "A row had to sign in, so its check could not be tried before the work."
        if self.checker.signs_in:
            return (
                "The check uses the login's own secrets, so trying it before the work could lock"
                " the account. Use $DESKFLEET_COOKIES or deskfleet-page in it."
            )
        passes = await self.checker.passes_now()
        self.attempt.note_event(EventKind.ROUTINE, _PASSES_ALREADY if passes else _FAILS_SO_FAR)
        return _PASSES_ALREADY if passes else None

    def _today(self) -> str:
        return datetime.now(ZoneInfo(self.claim.task.timezone or "UTC")).date().isoformat()

    async def shared_pipeline(self) -> Pipeline:
        task = self.claim.task
        self._pipeline = self._pipeline or Pipeline(
            task,
            self.claim.model,
            self.desktop,
            self.attempt,
            self.secrets.only(task.models_secrets),
            self.proxy.narrowed,
            await self.servers.enter_async_context(mcp_tools(task, self.claim.mcp_servers)),
            self.proxy.refused,
            self.sign_in,
            is_watched=self.claim.teaches,
        )
        return self._pipeline
