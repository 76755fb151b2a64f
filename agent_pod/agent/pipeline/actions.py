"""The one way in which an action happens: read, approve, lease, run, mask, record."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, Protocol

from agent_pod.agent.interfaces import Attempt, LookAgainError, SignIn, SignInError
from agent_pod.agent.pipeline import messages, notices
from agent_pod.agent.pipeline.approvals import Approvals, NotApprovedError, UnattendedError
from agent_pod.agent.pipeline.secret_guard import Narrow, SecretGuard, WrongHostError
from agent_pod.agent.secrets import SecretRefusedError, Secrets
from agent_pod.agent.step_meter import StepMeter
from agent_pod.agent.tools.base import (
    InvalidCallError,
    Operation,
    Tool,
    ToolCall,
    ToolContext,
    ToolResult,
)
from agent_pod.agent.tools.browser.tool import BrowserTool
from agent_pod.agent.tools.registry import tools_of
from agent_pod.desktop_protocol.browser_interface import Aim, BrowserDesktop
from agent_pod.desktop_protocol.interface import (
    ActionError,
    InputStoppedError,
    SignInState,
    StaleScreenError,
)
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.pod_protocol import Ending, ErrorKind
from deskfleet.schema.record import ActionRecord, ActionTarget, EventKind, Step
from deskfleet.schema.task import Task

_DID_NOTHING = (SecretRefusedError, NotApprovedError, StaleScreenError)
_REFUSALS = (InvalidCallError, SecretRefusedError, NotApprovedError, ActionError)


class Watcher(Protocol):
    """Sees each operation that has been approved."""

    async def before(
        self, call: ToolCall, operation: Operation, record: ActionRecord, *, has_waited: bool
    ) -> None:
        """It stops the call by raising NotApprovedError. The wait was for a person."""

    def after(self, how: Literal["done", "refused", "stopped"]) -> None:
        """One that was `refused` did nothing. One that was `stopped` may have done a part."""


class Pipeline:
    """An attempt's drivers share one. Only the read-back has its own."""

    def __init__(
        self,
        task: Task,
        model: ModelSpec,
        desktop: BrowserDesktop,
        attempt: Attempt,
        secrets: Secrets,
        narrow: Narrow,
        more_tools: Sequence[Tool] = (),
        refused_hosts: Sequence[object] = (),
        sign_in: SignIn | None = None,
        *,
        is_watched: bool = False,
    ) -> None:
        self.sign_in = sign_in = sign_in or SignIn()
        self._attempt = attempt
        self._desktop = desktop
        self._secrets = secrets
        self._approvals = Approvals(task, desktop, attempt, secrets.mask_shown)
        self._secret_guard = SecretGuard(task, desktop, secrets, narrow, sign_in)
        self._size = size = model.screenshot_size((task.screen.width, task.screen.height))
        in_parts = bool(task.approve_when) or is_watched
        context = ToolContext(
            task, model, desktop, size, secrets, self._approvals.ask, in_parts, is_watched
        )
        tools = [*(tool(context) for tool in tools_of(task)), *more_tools]
        self.tools = {tool.name: tool for tool in tools}
        self._context = context
        self._replaying: Watcher | None = None
        self.watcher: Watcher | None = None
        """Of the model's calls."""
        self._screen_tools = [tool for tool in tools if tool.look(may_quote=False)]
        """The one that was used last comes first."""
        self._approvals.with_screenshot = bool(self._screen_tools)
        self.guidance = messages.guidance(task, secrets.seeds, sign_in.user)
        """System text on approvals and secrets. Equal for tasks with equal settings."""
        self._refused_hosts = refused_hosts
        """The proxy's own list, which grows. The model is told of each once."""
        self._hosts_told = 0
        self._has_steps = False
        self.screenshot: str | None = None
        """The digest of the latest one."""
        self._screenshot_before: str | None = None
        """The present step's."""
        self.action_at = (0, 0)
        """The latest action's step, and its number there, counted from 1."""

    @contextmanager
    def step(self, meter: StepMeter) -> Iterator[Step]:
        """The attempt's next step, which is recorded however the block ends."""
        self._has_steps, self._screenshot_before = True, self.screenshot
        index, now = self._attempt.next_step_index(), datetime.now(UTC)
        step = Step(index=index, tokens=meter.tokens, cost_usd=meter.cost_usd, at=now)
        try:
            yield step
        finally:
            step.seconds, step.complete = meter.seconds(), True
            self._attempt.note_step(step)

    async def run_calls(
        self, calls: Sequence[ToolCall], step: Step, meter: StepMeter
    ) -> list[ToolResult]:
        """Run them in order, up to the first that fails or ends the task. Adds them to the step.

        Gives the results of those that ran. Raises UnattendedError, SignInError or DesktopError.
        """
        records = [call.record() for call in calls]
        step.actions += records
        results: list[ToolResult] = []
        begun = 0
        self._desktop.note_reply(running=True)
        try:
            # If the pod dies from here on, the record shows what it was about to do.
            self._attempt.note_step(step.model_copy(deep=True))
            await self._attempt.flush(acting=self.will_act(calls))
            for call, record in zip(calls, records, strict=True):
                begun += 1
                self.action_at = step.index, len(step.actions) - len(records) + begun
                results.append(result := await self._run(call, record, meter))
                record.state, record.output = "failed" if result.is_error else "done", result.text
                if result.ending and self.sign_in.is_all_there_is:
                    await self.look(meter)
                    step.screenshot = self.screenshot
                if result.is_error or result.ending:
                    break
        except (UnattendedError, SignInError):
            records[begun - 1].state = "failed"
            raise
        finally:
            self._desktop.note_reply(running=False)
            for record in records[begun:]:
                record.state = "skipped"
        return results

    async def replay(
        self,
        calls: Sequence[ToolCall],
        step: Step,
        meter: StepMeter,
        watcher: Watcher,
    ) -> list[ToolResult]:
        """As `run_calls`. A routine has the browser toolset, even if the model has not."""
        offered, self._replaying = self.tools, watcher
        self.tools = offered | {"browser": BrowserTool(self._context)}
        self._desktop.note_replay(running=True)
        try:
            return await self.run_calls(calls, step, meter)
        finally:
            self._desktop.note_replay(running=False)
            self.tools, self._replaying = offered, None

    async def look(
        self, meter: StepMeter, *, may_quote: bool = False, whole_screen: bool = False
    ) -> ToolResult:
        """A screenshot that no call asked for. It has no `png` if no tool uses the screen."""
        look = self._screen_tools[0].look(may_quote=may_quote) if self._screen_tools else None
        look = Operation.screenshot(self._desktop) if whole_screen else look
        with meter.timing("action"):
            seen = await self._perform(look) if look else ToolResult()
        if self.screenshot and not self._has_steps:
            opening = Step(index=0, screenshot=self.screenshot, complete=True, at=datetime.now(UTC))
            self._attempt.note_step(opening)
        return self._for_the_model(seen)

    def will_act(self, calls: Sequence[ToolCall]) -> bool:
        """Whether `acted` can go out with the planned step, which saves a request.

        Only if no guard can stop the first change: an attempt that has acted is not run again.
        """
        if not (self._approvals.may_hold or self.sign_in.may_be_under_way):
            with suppress(*_REFUSALS):
                for operation in (each for call in calls for each in self._read(call)):
                    if operation.changes or not operation.only_looks:
                        return operation.changes
        return False

    async def _run(self, call: ToolCall, record: ActionRecord, meter: StepMeter) -> ToolResult:
        """A malformed, refused or failed call gives an error result."""
        self._approvals.waited_s = settle_s = 0.0
        self._approvals.is_approved = False
        self._screen_tools.sort(key=lambda tool: tool.name != call.tool)
        result, changed, aimed = ToolResult(), False, None
        with meter.timing("action"):
            try:
                for operation in self._read(call):
                    target = aimed or record.target
                    await self._approvals.guard(call, operation, target, changed=changed)
                    result = await self._watched(call, operation, record)
                    if result.aim:
                        aimed = self._target_of(result.aim)
                        record.target = await self._as_recorded(call, aimed, result.aim)
                    changed, settle_s = changed or operation.changes, settle_s + result.settle_s
                    if result.is_error:
                        break
            except LookAgainError as error:
                result = ToolResult(str(error), is_error=True)
                self._approvals.note_not_done(error)
            except _REFUSALS as error:
                text = f"{error} {messages.PARTLY_DONE}" if changed else str(error)
                result = ToolResult(text, is_error=True)
                self._note_refusal(error)
                if isinstance(error, _DID_NOTHING):
                    self._approvals.note_not_done(error)
            # Before anything is masked, since the call may have brought a new cookie.
            if await self.sign_in.after_call():
                result = replace(result, ending=Ending())
        meter.set_aside_waits(settle_s, self._approvals.waited_s)
        if result.error_kind:
            self._attempt.note_error(result.error_kind)
        if self._replaying or any(tool.name == call.tool for tool in self._screen_tools):
            result = replace(result, text=self._secrets.mask_shown(result.text))
        return result if result.is_only_state else self._for_the_model(result)

    async def _watched(
        self, call: ToolCall, operation: Operation, record: ActionRecord
    ) -> ToolResult:
        watcher = self._replaying or self.watcher
        if watcher is None or self.sign_in.is_all_there_is:
            return await self._perform(operation)
        await watcher.before(call, operation, record, has_waited=self._approvals.waited_s > 0)
        try:
            result = await self._perform(operation)
        except (*_REFUSALS, LookAgainError) as error:
            watcher.after("stopped" if isinstance(error, InputStoppedError) else "refused")
            raise
        watcher.after("stopped" if result.is_error else "done")
        return result

    def _target_of(self, aim: Aim) -> ActionTarget:
        label = self._secrets.mask_shown(aim.label)
        return ActionTarget.model_validate({"label": label, "box": aim.box, "points": aim.points})

    async def _as_recorded(self, call: ToolCall, target: ActionTarget, aim: Aim) -> ActionTarget:
        """With a screenshot of its own, if the one before the step does not show it."""
        if self._replaying:
            # A routine takes its own screenshots, and without one a place means nothing.
            is_shown = call.screenshot and aim.is_on_screenshot
            kept = target if is_shown else ActionTarget(label=target.label)
            return kept.model_copy(update={"screenshot": call.screenshot})
        shown_in = self.screenshot
        if not aim.is_on_screenshot or self._approvals.took_screenshot:
            # A zoom, since the desktop takes each screenshot for one that the model has seen.
            whole = await self._desktop.zoom((0, 0, *self._size))
            shown_in = self._attempt.note_screenshot(whole.png)
        own = None if shown_in == self._screenshot_before else shown_in
        return target.model_copy(update={"screenshot": own})

    def _for_the_model(self, result: ToolResult) -> ToolResult:
        """Masked, and with what has happened since the last result."""
        mask_shown = self._secrets.mask_shown
        told = [notices.sentence(each, mask_shown) for each in self._desktop.take_notices()]
        for text in told:
            self._attempt.note_event(EventKind.BROWSER, text)
        if hosts := self._refused_hosts[self._hosts_told :]:
            self._hosts_told += len(hosts)
            told.append(notices.on_refused_hosts(list(map(str, hosts)), self._secrets.mask))
        said = [self._secrets.mask(result.text), *told]
        return replace(result, text="\n".join(filter(None, said)))

    def _read(self, call: ToolCall) -> list[Operation]:
        if not (tool := self.tools.get(call.tool)):
            offered = ", ".join(self.tools)
            raise InvalidCallError(f"This task has no tool {call.tool!r}. It has: {offered}.")
        try:
            json.dumps(call.input, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise InvalidCallError("The input holds half of a surrogate pair.") from None
        if not tool.allows_secrets(call) and self._secrets.named_in(call.input):
            raise SecretRefusedError(messages.SECRET_OUT_OF_PLACE)
        operations = tool.plan(call)
        # The guards know only of the secrets that a plan declares.
        declared = {name for op in operations for name in (*op.typed_secrets, *op.command_secrets)}
        if any(op.changes for op in operations) and self._secrets.named_in(call.input) - declared:
            raise SecretRefusedError(messages.SECRET_OUT_OF_PLACE)
        return operations

    async def _perform(self, operation: Operation) -> ToolResult:
        page = await self.sign_in.page() if operation.presses else SignInState.UNKNOWN
        if operation.changes and not page.is_signing_in and self.sign_in.is_all_there_is:
            if not operation.presses:
                raise NotApprovedError(messages.ONLY_ON_THE_PAGE)
            return ToolResult(messages.SIGNED_IN, is_error=True, ending=Ending())
        focus = await self._secret_guard.before(operation)
        began, acts = time.monotonic(), operation.changes and not page.is_only_sign_in
        # Nothing may be awaited between this and the run: the lease could expire meanwhile.
        untouched = await self._attempt.clear_to_act(changes=acts)
        if not untouched and not operation.is_screenshot:
            self._approvals.waited_s += time.monotonic() - began
            raise NotApprovedError(messages.LOOK_AGAIN)
        with self._secret_guard.limiting_hosts(operation) as refusals:
            result = await operation.run()
        await self._secret_guard.after(focus)
        if refusals:
            self._note_refusal(refusals[0])
            return replace(result, text=f"{result.text}\n[{refusals[0]}]")
        if operation.is_screenshot and (png := result.whole_screen or result.png):
            self.screenshot = self._attempt.note_screenshot(png)
            self._approvals.took_screenshot = False
            text = result.text if untouched else f"{messages.PERSON_ACTED} {result.text}".strip()
            return replace(result, text=text, is_screenshot=True)
        return result

    def _note_refusal(self, error: Exception) -> None:
        match error:
            case SecretRefusedError():
                self._attempt.note_event(EventKind.SECRET_REFUSED, str(error))
                if isinstance(error, WrongHostError):
                    self._attempt.advise(str(error))
                self._attempt.note_error(ErrorKind.INVALID_CALL)
            case InvalidCallError():
                self._attempt.note_error(ErrorKind.INVALID_CALL)
            case StaleScreenError():
                self._attempt.note_error(ErrorKind.STALE_SCREEN)
            case InputStoppedError():
                self._attempt.note_error(ErrorKind.INPUT_STOPPED)
            case ActionError():
                self._attempt.note_error(ErrorKind.ACTION_FAILED)
