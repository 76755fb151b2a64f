"""The `sessionStorage` of the model's tabs. A new tab has none, and a sign-in may be kept there."""

import asyncio
import contextlib
import json

from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.tabs import Tab, Tabs

_ANSWER_S = 5
_SEED = """if (!sessionStorage.length)
    for (const [name, value] of %s[origin] ?? []) sessionStorage.setItem(name, value)"""


async def copy_session_storage(tabs: Tabs, dom: Dom, to: Tab) -> None:
    """Of an origin's tabs, the fullest counts."""
    found = await asyncio.gather(*(_items(dom, tab) for tab in tabs.open if not tab.dialog))
    by_origin = dict(sorted(filter(None, found), key=lambda each: len(each[1])))
    await tabs.devtools.call(
        "Page.addScriptToEvaluateOnNewDocument",
        to.session,
        source=_SEED % json.dumps(by_origin),
        worldName="deskfleet",
    )


async def _items(dom: Dom, tab: Tab) -> tuple[str, list[list[str]]] | None:
    with contextlib.suppress(TimeoutError, DevToolsError):
        async with asyncio.timeout(_ANSWER_S), dom.document(tab, placed=False) as document:
            origin, items = await dom.ask(document, "reading.sessionItems")
            return origin, items
    return None
