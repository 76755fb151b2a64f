"""The model's own JavaScript, run in a page's main world as its console would run it."""

import asyncio
import contextlib
import itertools
import json

from agent_pod.desktop.acting.guard import InputGuard, Reach
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError, Json
from agent_pod.desktop.browser.dom import SCRIPTS
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.settling import Settling
from agent_pod.desktop_protocol.browser_interface import READ_CHARS
from agent_pod.desktop_protocol.interface import ActionError, InputStoppedError
from deskfleet.bounded_text import cut

_BUSY_S = 1
_VALUE_CHARS = READ_CHARS - 100
_ERROR_CHARS = 1000


def text_of(value: Json) -> str:
    """Of a value as DevTools describes it. An object is only named."""
    if "value" in value:
        return value["value"] if value["type"] == "string" else json.dumps(value["value"])
    return str(value.get("description", value["type"]))


def thrown_text(details: Json) -> str:
    return text_of(details["exception"]) if "exception" in details else str(details["text"])


class Evaluation:
    def __init__(self, browser: Browser, settling: Settling, guard: InputGuard) -> None:
        self._devtools = browser.tabs.devtools
        self._settling = settling
        self._guard = guard
        self._groups = itertools.count()

    async def evaluate(self, tab: Tab, expression: str, limit_s: float) -> str:
        if tab.dialog:
            raise ActionError(f"{tab.id} shows a dialog. Read the tab, and answer the dialog.")
        if tab.has_crashed:
            raise ActionError(f"The page in {tab.id} has crashed. Reload it.")
        async with self._settling.acting(by_model=True):
            self._guard.note_step(Reach.OPENS)
            try:
                return await self._guard.watching(self._run(tab, expression), limit_s)
            except InputStoppedError as stop:
                raise ActionError(f"The script began, but gave no value. {stop}") from None
            except DevToolsError as error:
                raise ActionError(f"The script gave no value: {error}.") from None
            except TimeoutError:
                fate = "was stopped" if await self._stop_if_busy(tab) else "may yet go on"
                raise ActionError(
                    f"The script gave no value within {limit_s:g} s, and {fate}. "
                    "Look at what it has done before you run it again."
                ) from None

    async def _run(self, tab: Tab, expression: str) -> str:
        group = f"deskfleet-script-{next(self._groups)}"
        try:
            value = await self._value(
                tab, "Runtime.evaluate", expression=expression, replMode=True, objectGroup=group
            )
            if "objectId" not in value or value["type"] == "symbol":
                return cut(text_of(value), _VALUE_CHARS)
            written = await self._value(
                tab,
                "Runtime.callFunctionOn",
                objectId=value["objectId"],
                functionDeclaration=(SCRIPTS / "value_text.js").read_text(),
                arguments=[{"value": _VALUE_CHARS}],
                returnByValue=True,
            )
        finally:
            self._devtools.send("Runtime.releaseObjectGroup", tab.session, objectGroup=group)
        # The page may have replaced whatever the function calls.
        match written.get("value"):
            case [str(text), int(length)]:
                return cut(text, _VALUE_CHARS, length)
        return cut(text_of(value), _VALUE_CHARS)

    async def _value(self, tab: Tab, method: str, **params: object) -> Json:
        answer = await self._devtools.call(method, tab.session, awaitPromise=True, **params)
        if details := answer.get("exceptionDetails"):
            thrown = json.dumps(cut(thrown_text(details), _ERROR_CHARS), ensure_ascii=False)
            raise ActionError(f"The script threw {thrown}.")
        return dict(answer["result"])

    async def _stop_if_busy(self, tab: Tab) -> bool:
        """In an idle page, stopping would end whichever script runs next."""
        try:
            with contextlib.suppress(DevToolsError):
                asking = self._devtools.call("Runtime.evaluate", tab.session, expression="0")
                await asyncio.wait_for(asking, _BUSY_S)
        except TimeoutError:
            self._devtools.send("Runtime.terminateExecution", tab.session)
            return True
        return False
