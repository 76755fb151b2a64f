"""The browser toolset's definition, and the operations that each call becomes."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import unquote_plus

from agent_pod.agent.tools.base import (
    Definition,
    Json,
    Operation,
    Tool,
    ToolCall,
    ToolContext,
    ToolResult,
)
from agent_pod.agent.tools.browser.addresses import checked_address
from agent_pod.agent.tools.browser.members import TAB_MEMBERS, MemberInput, read_member
from agent_pod.agent.tools.browser.new_controls import NewControls
from agent_pod.agent.tools.browser.state import StateBlocks
from agent_pod.agent.tools.browser.uploads import checked_paths
from agent_pod.agent.tools.input_parts import NOTHING_DONE, plan_input
from agent_pod.desktop_protocol.browser_interface import (
    READ_CHARS,
    FillManner,
    PageAction,
    TreeQuery,
)
from agent_pod.desktop_protocol.interface import ActionError, InputStoppedError, TextPart
from deskfleet.schema.actions import Action
from deskfleet.schema.owner_scripts import visible_files
from deskfleet.schema.task import OPTIONAL_BROWSER_MEMBERS

_PROMPT = """\
The browser tools work in Chromium, where whatever the task needs is usually open already.
- You get a screenshot with the task, and another after the last action of each reply, taken once \
the page has settled. So you seldom need to take one or to wait. If none comes, nothing has changed.
- Prefer references to coordinates. Start with read_page, whose filter "all" gives a whole form, \
or find for a few controls of a long page. After that, controls that are new in view, such as a \
new page's, a dialog's or a list's, come with the screenshot. A reference ends when its page does.
- form_input replaces what a field holds, and also sets checkboxes and plain dropdowns. Give a \
date box YYYY-MM-DD. For a dropdown or suggestions that the page draws itself, click or type, then \
click the option in your next reply. In `type`, a line break presses Enter and a tab presses Tab.
- Put actions whose outcome you can foresee into one reply, such as filling every field of a form. \
They run in order and stop at the first failure. Check what they did before you submit it.
- A page's alert or question waits for you to click one of its buttons."""
_BESIDE_COMPUTER = """
- The computer tools work in the same Chromium. Their coordinates are those of the whole screen, \
and the browser tools' are those of the viewport. The unasked screenshot is that of the tools that \
you used last. The browser tools close print preview and the browser's sign-in prompt, so open and \
answer those with the computer tools alone."""

_UNASKED_READ = TreeQuery(filter="interactive", max_chars=20_000, most_beyond=8)
_SCRIPT_S = 10
_READING = ("read_page", "find")
_CUT = "\n[Cut here: the answer is too long.]"


class BrowserTool(Tool):
    name = "browser"
    # The toolset's protocol fixes this sentence, word for word.
    skipped_text = "Not executed: an earlier action in this turn failed."

    def __init__(self, context: ToolContext) -> None:
        super().__init__(context)
        task = context.task
        self._browser = context.desktop.browser
        self._files = visible_files(task)
        asked = [each for each in OPTIONAL_BROWSER_MEMBERS if f"browser:{each}" in task.tools]
        self._switched_on = [*(["file_upload"] if self._files else []), *asked]
        reads_files = not {"bash", "editor"}.isdisjoint(task.tools)
        self._blocks = StateBlocks(context.secrets.mask_shown, shows_paths=reads_files)
        self._new_controls = NewControls()

    def definition(self) -> Definition:
        model = self.context.model
        wire: Json = {"type": model.browser_tool}
        if self._switched_on:
            wire["configs"] = {member: {"enabled": True} for member in self._switched_on}
        prompt = _PROMPT + _BESIDE_COMPUTER * ("computer" in self.context.task.tools)
        return Definition(wire, model.browser_tool_tokens, prompt=prompt)

    def allows_secrets(self, call: ToolCall) -> bool:
        return call.name in ("type", "form_input")

    def look(self, *, may_quote: bool) -> Operation:
        run = partial(self._look, may_quote)
        return Operation(run, changes=False, is_screenshot=True, only_looks=True)

    def plan(self, call: ToolCall) -> list[Operation]:
        member = read_member(call, self._switched_on)
        if call.manner:
            # A routine has just found the field, and reads no state.
            return self._input(member, call.manner)[1:]
        *first, last = self._operations(member)
        return [*first, replace(last, run=partial(self._with_state, member, last.run))]

    def _operations(self, member: MemberInput) -> list[Operation]:
        browser, tab = self._browser, member.tab_id
        match member.name:
            case "screenshot":
                run = partial(self._screenshot, tab)
                return [Operation(run, changes=False, is_screenshot=True, only_looks=True)]
            case "navigate":
                to = checked_address(member.url)
                run = partial(self._navigate, tab, to)
                return [Operation(run, changes=True, texts=[to, unquote_plus(to)])]
            case "close_tab":
                # A page may save or send something as it closes.
                return [Operation(partial(self._tabs, member), changes=True, texts=[tab or ""])]
            case name if name in TAB_MEMBERS:
                return [Operation(partial(self._tabs, member), changes=False)]
            case "javascript_exec":
                # With no `texts`: no pattern can tell what code does.
                script = partial(browser.evaluate, tab, member.text or "", _SCRIPT_S)
                return [Operation(partial(self._as_text, script), changes=True)]
            case "zoom" | "wait":
                return [Operation(partial(self._watch, member), changes=False)]
        if read := self._reader(member):
            return [Operation(partial(self._as_text, read), changes=False)]
        return self._input(member)

    def _reader(self, member: MemberInput) -> Callable[[], Awaitable[str]] | None:
        browser, tab = self._browser, member.tab_id
        query = TreeQuery(filter=member.filter or "visible", depth=member.depth, ref=member.ref)
        return {
            "read_page": partial(browser.read, tab, query),
            "find": partial(browser.find, tab, member.query),
            "get_page_text": partial(browser.text, tab),
            "read_console": partial(browser.console, tab),
            "read_network": partial(browser.network, tab),
        }.get(member.name)

    def _input(self, member: MemberInput, manner: FillManner | None = None) -> list[Operation]:
        action = member.page_action()
        action.manner = manner
        if action.name == "file_upload":
            action.paths = checked_paths([*member.paths, *member.document_ids], self._files)
        # Aiming comes apart from acting, so that a stale reference is not an attempt that acted.
        # It also comes before the guards, whose own aiming must not disturb a person who took over.
        aim = Operation(partial(self._aim, action), changes=False)
        if action.name == "scroll_to":
            return [aim, Operation(partial(self._act, action, TextPart()), changes=False)]
        if action.name not in ("form_input", "file_upload"):
            return [aim, *plan_input(action, self.context, self._act)]
        texts, names = action.paths, []
        if isinstance(action.value, str):
            texts = [action.value]
            names = [name for _, name in self.context.secrets.pieces(action.value) if name]
        run = partial(self._fill, action, TextPart(is_secret=bool(names)))
        return [aim, Operation(run, True, texts, presses=action, typed_secrets=names)]

    async def _fill(self, action: PageAction, part: TextPart) -> ToolResult:
        if part.is_secret:
            pieces = self.context.secrets.pieces(str(action.value))
            action = action.model_copy(update={"value": "".join(text for text, _ in pieces)})
        return await self._act(action, part)

    async def _aim(self, action: PageAction) -> ToolResult:
        try:
            aim = await self._browser.aim(action)
        except InputStoppedError as stop:
            raise InputStoppedError(f"{stop} {NOTHING_DONE}") from None
        return ToolResult(aim=aim if aim.label or aim.points else None)

    async def _act(self, action: PageAction, part: TextPart) -> ToolResult:
        done = await self._browser.act(action, part)
        return ToolResult(done.text or "Done.", expects_screen_change=True, settle_s=done.settle_s)

    async def _navigate(self, tab: str | None, to: str) -> ToolResult:
        page = await self._browser.navigate(tab, to)
        if page.problem:
            raise ActionError(page.problem)
        if page.is_download:
            return ToolResult("That address is a download, so the tab shows what it did before.")
        status = f" (HTTP {page.status})" if page.status else ""
        url = json.dumps(self.context.secrets.mask_shown(page.url)[:500], ensure_ascii=False)
        return ToolResult(f"Navigated to {url}{status}.")

    async def _tabs(self, member: MemberInput) -> ToolResult:
        opened = await self._browser.open_tab() if member.name == "new_tab" else None
        if member.tab_id:
            by_name = {"switch_tab": self._browser.switch_tab, "close_tab": self._browser.close_tab}
            await by_name[member.name](member.tab_id)
        block = self._blocks.block(await self._browser.state(), opened=opened)
        return ToolResult(browser_state=block, is_only_state=True)

    async def _watch(self, member: MemberInput) -> ToolResult:
        if member.region:
            return ToolResult.of_image(await self._browser.zoom(member.tab_id, member.region))
        await self.context.desktop.act(Action(name="wait", duration=member.duration))
        return ToolResult("Done.", expects_screen_change=True)

    async def _as_text(self, read: Callable[[], Awaitable[str]]) -> ToolResult:
        # Masked first, since a placeholder can be longer than its secret.
        text = self.context.secrets.mask_shown(await read())
        if len(text) > READ_CHARS:
            text = text[: READ_CHARS - len(_CUT)] + _CUT
        return ToolResult(text if text.strip() else "There is nothing to read.")

    async def _screenshot(self, tab: str | None) -> ToolResult:
        seen = ToolResult.of_image(await self._browser.view(tab))
        return replace(seen, whole_screen=(await self.context.desktop.screenshot()).png)

    async def _look(self, may_quote: bool) -> ToolResult:
        try:
            seen = await self._screenshot(None)
        except ActionError as error:
            whole = await self.context.desktop.screenshot()
            return ToolResult(f"There is no screenshot. {error}", whole_screen=whole.png)
        with suppress(ActionError):
            self._blocks.note_tabs(await self._browser.state())
            if may_quote:
                tree = await self._as_text(partial(self._browser.read, None, _UNASKED_READ))
                if controls := self._new_controls.of(tree.text):
                    text = f"{seen.text}\nNew controls in view:\n{controls}"
                    return replace(seen, text=text.strip())
        return seen

    async def _with_state(
        self, member: MemberInput, run: Callable[[], Awaitable[ToolResult]]
    ) -> ToolResult:
        result = await run()
        if member.name in _READING:
            self._new_controls.note_read(result.text)
        # What was done must not read as failed, or the model would do it again.
        with suppress(ActionError):
            if not (result.is_error or result.is_only_state):
                return replace(
                    result, browser_state=self._blocks.block(await self._browser.state())
                )
        return result
