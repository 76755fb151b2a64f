"""The model's tools. Each call is read, approved if need be, cleared, carried out and masked."""

import json
import re
import shlex
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace

from agent_pod.desktop import keys
from agent_pod.desktop.interface import ActionError, Desktop, Picture, StaleScreenError
from agent_pod.loop.ports import Attempt, CustomTool, ToolCall, ToolResult
from agent_pod.tools import inputs, wording
from agent_pod.tools.approvals import Approvals, NotApprovedError
from agent_pod.tools.inputs import InvalidCallError
from agent_pod.tools.presses import stages
from agent_pod.tools.remote import RemoteTool, ToolboxError, connect_servers
from agent_pod.tools.secret_guard import Narrow, SecretGuard, WrongHostError
from agent_pod.tools.secrets import PLACEHOLDER, SecretRefusedError, Secrets
from deskfleet.schema.actions import ONLY_LOOKING, Action, Point
from deskfleet.schema.json_values import texts_in
from deskfleet.schema.pod_protocol import ErrorKind, McpServer
from deskfleet.schema.record import EventKind
from deskfleet.schema.task import BUILT_IN_TOOLS, MCP_PREFIX, Task

__all__ = ["DesktopToolbox", "ToolboxError", "open_toolbox"]

BASH_TIMEOUT_S = 120
_DRAGS_FROM_POINTER = "computer_20241022"


@asynccontextmanager
async def open_toolbox(
    task: Task,
    desktop: Desktop,
    attempt: Attempt,
    secrets: Secrets,
    narrow: Narrow,
    mcp_servers: Mapping[str, McpServer],
    computer_tool: str = "",
) -> AsyncIterator["DesktopToolbox"]:
    """Raises ToolboxError if an MCP server that the task lists cannot be used."""
    names = [tool.removeprefix(MCP_PREFIX) for tool in task.tools if tool.startswith(MCP_PREFIX)]
    if unknown := [name for name in names if name not in mcp_servers]:
        raise ToolboxError(f"No MCP server named {unknown[0]!r} is configured.")
    async with connect_servers({name: mcp_servers[name] for name in sorted(names)}) as remote:
        yield DesktopToolbox(task, desktop, attempt, secrets, narrow, remote, computer_tool)


class DesktopToolbox:
    def __init__(
        self,
        task: Task,
        desktop: Desktop,
        attempt: Attempt,
        secrets: Secrets,
        narrow: Narrow,
        remote: list[RemoteTool],
        computer_tool: str,
    ) -> None:
        self._task = task
        self._desktop = desktop
        self._attempt = attempt
        self._secrets = secrets
        self._remote = {tool.offer.name: tool for tool in remote}
        self._drags_from_pointer = computer_tool == _DRAGS_FROM_POINTER
        self._approvals = Approvals(task, desktop, attempt)
        self._secret_guard = SecretGuard(task, desktop, secrets, narrow)
        self._held_s = 0.0
        asking = [] if task.approval == "never" else [wording.ASK]
        self.custom_tools: list[CustomTool] = [*asking, *(tool.offer for tool in remote)]
        self.guidance = wording.guidance(task)
        built_in = [tool for tool in task.tools if tool in BUILT_IN_TOOLS]
        self._offered = [*built_in, *(tool.name for tool in self.custom_tools)]

    def changes_for_certain(self, call: ToolCall) -> bool:
        with suppress(InvalidCallError, SecretRefusedError):
            self._admit(call)
            if self._approvals.may_hold:
                return False
            match call.tool:
                case "computer":
                    return self._read_action(call).name not in ONLY_LOOKING
                case "bash":
                    return bool(inputs.read_bash(call.input))
                case "editor":
                    return inputs.read_edit(call.name, call.input).command != "view"
            return call.tool in self._remote and self._remote[call.tool].changes
        return False

    async def run(self, call: ToolCall) -> ToolResult:
        self._approvals.waited_s = self._held_s = 0
        try:
            self._admit(call)
            result = await self._dispatch(call)
        except (InvalidCallError, SecretRefusedError, NotApprovedError, ActionError) as error:
            self._note(error)
            text = " ".join([str(error), *getattr(error, "__notes__", ())])
            result = ToolResult(text, is_error=True)
        waited_s = self._approvals.waited_s + self._held_s
        return replace(result, text=self._secrets.mask(result.text), waited_s=waited_s)

    async def look(self) -> ToolResult:
        untouched = await self._attempt.clear_to_act(changes=False)
        seen = _shown(await self._desktop.screenshot())
        if untouched:
            return seen
        return replace(seen, text=f"{wording.PERSON_ACTED} {seen.text}".strip())

    def _admit(self, call: ToolCall) -> None:
        if call.tool not in self._offered:
            offered = ", ".join(self._offered) or "none"
            raise InvalidCallError(f"This task has no tool {call.tool!r}. It has: {offered}.")
        inputs.check_text(call.input)
        if call.tool == wording.ASK.name:
            return
        fills = call.tool == "bash" or (call.tool, call.name) == ("computer", "type")
        if self._secrets.named_in(call.input) and not fills:
            raise SecretRefusedError(wording.SECRET_OUT_OF_PLACE)

    async def _dispatch(self, call: ToolCall) -> ToolResult:
        match call.tool:
            case "computer":
                return await self._use_computer(call)
            case "bash":
                return await self._use_bash(call)
            case "editor":
                return await self._use_editor(call)
            case wording.ASK.name:
                return ToolResult(await self._approvals.ask(inputs.read_ask(call.input)))
        return await self._use_remote(call)

    async def _use_computer(self, call: ToolCall) -> ToolResult:
        action = self._read_action(call)
        if action.name == "screenshot":
            return await self.look()
        if action.name in ONLY_LOOKING:
            await self._clear(changes=False)
            if action.region:
                return _shown(await self._desktop.zoom(action.region))
            done = await self._desktop.act(action)
            return ToolResult(done.text or wording.DONE, settle_s=done.settle_s)
        if action.name == "left_click_drag" and action.start_coordinate is None:
            action.start_coordinate = await self._pointer()
        return await self._act(call, action)

    async def _act(self, call: ToolCall, action: Action) -> ToolResult:
        typed = [action.text or ""] if action.name == "type" else []
        settle_s = 0.0
        for index, (stage, secret) in enumerate(self._stages(action)):
            first = index == 0
            try:
                await self._approvals.guard(call, typed * first, changes=first, stage=stage)
                async with self._secret_guard.typing(secret) if secret else nullcontext():
                    await self._clear(changes=True)
                    settle_s += (await self._desktop.act(stage)).settle_s
            except (NotApprovedError, SecretRefusedError, ActionError) as error:
                if not first:
                    error.add_note(wording.PARTLY_DONE)
                raise
        return ToolResult(wording.DONE, settle_s=settle_s)

    def _stages(self, action: Action) -> list[tuple[Action, str | None]]:
        """Its parts, between which a guard looks again, each with the secret that it types."""
        parts: list[tuple[Action, str | None]] = [(action, None)]
        if action.name == "type":
            pieces = self._secrets.pieces(action.text or "")
            # Text that cannot be typed is refused before any part of it is.
            keys.keysyms_of_text("".join(text for text, _ in pieces))
            parts = [(Action(name="type", text=text), secret) for text, secret in pieces]
        split = stages if self._task.approve_when else lambda whole: [whole]
        return [(stage, secret) for part, secret in parts for stage in split(part)]

    async def _use_bash(self, call: ToolCall) -> ToolResult:
        given = inputs.read_bash(call.input)
        command, variables = self._secrets.for_shell(given.command)
        if variables:
            # Set for this command alone, so that they are not left in the lasting shell.
            settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
            command = " ".join([*settings, "eval", "--", shlex.quote(command)])
        await self._approvals.guard(call, [given.command], changes=True)
        await self._clear(changes=True)
        if given.restart:
            await self._desktop.restart_bash()
            if not command.strip():
                return ToolResult(wording.SHELL_RESTARTED)
        async with self._secret_guard.running(PLACEHOLDER.findall(given.command)) as refusals:
            output = await self._desktop.bash(command, BASH_TIMEOUT_S)
        if output.status is None:
            self._attempt.note_error(ErrorKind.ACTION_FAILED)
        parts = [output.text.removesuffix("\n"), wording.ended(output.status, BASH_TIMEOUT_S)]
        if refusals:
            self._note(refusals[0])
            parts.append(f"[{refusals[0]}]")
        text = "\n".join(part for part in parts if part.strip())
        return ToolResult(text or wording.NO_OUTPUT, is_error=output.status != 0)

    async def _use_editor(self, call: ToolCall) -> ToolResult:
        edit = inputs.read_edit(call.name, call.input)
        changes = edit.command != "view"
        await self._approvals.guard(call, list(texts_in(call.input)) * changes, changes=changes)
        await self._clear(changes=changes)
        return ToolResult(await self._desktop.edit(edit))

    async def _use_remote(self, call: ToolCall) -> ToolResult:
        tool = self._remote[call.tool]
        whole = f"{call.tool} {json.dumps(call.input, ensure_ascii=False)}"
        texts = [whole, call.tool, tool.own_name, *texts_in(call.input)]
        await self._approvals.guard(call, texts, changes=tool.changes)
        await self._clear(changes=tool.changes)
        result = await tool.call(call.input)
        if result.is_error:
            self._attempt.note_error(ErrorKind.ACTION_FAILED)
        return result

    def _read_action(self, call: ToolCall) -> Action:
        return inputs.read_action(
            call.name, call.input, drags_from_pointer=self._drags_from_pointer
        )

    async def _pointer(self) -> Point:
        position = await self._desktop.act(Action(name="cursor_position"))
        if not (found := re.search(r"(\d{1,5})\D+(\d{1,5})", position.text)):
            raise ActionError("The pointer's position is unknown.")
        return int(found[1]), int(found[2])

    async def _clear(self, *, changes: bool) -> None:
        began = time.monotonic()
        if not await self._attempt.clear_to_act(changes=changes):
            self._held_s += time.monotonic() - began
            raise NotApprovedError(wording.LOOK_AGAIN)

    def _note(self, error: Exception) -> None:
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
            case ActionError():
                self._attempt.note_error(ErrorKind.ACTION_FAILED)


def _shown(picture: Picture) -> ToolResult:
    return ToolResult(wording.STILL_LOADING if picture.still_loading else "", png=picture.png)
