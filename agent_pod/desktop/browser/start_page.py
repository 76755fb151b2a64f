"""Opens a task's first page, and tells a fault from a screen that the model can work with.

A sign-in prompt, a download, an empty answer or an error page of the application is no fault.
"""

import asyncio

from agent_pod.desktop.browser.loading import load_problems
from agent_pod.desktop.browser.loading.events import Loading
from agent_pod.desktop.browser.loading.opening import NOTHING_SHOWN, Opening
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.notices import Notices
from agent_pod.desktop.processes import until
from agent_pod.desktop_protocol.interface import NoticeKind, PageLoad

_TAB_S = 60


async def open_page(tabs: Tabs, loading: Loading, notices: Notices, url: str) -> PageLoad:
    try:
        await asyncio.wait_for(until(lambda: tabs.open), _TAB_S)
    except TimeoutError:
        return PageLoad(url=url, problem=f"{url} could not be loaded: the browser has no tab.")
    opening = Opening(tabs, loading, tabs.open[0], url)
    page = opening.page
    if problem := await opening.run("Page.navigate", url=url):
        page.problem = f"{url} could not be loaded: {problem}."
    elif opening.challenges == {"negotiate"}:
        page.status = None  # Or it would pass for a refusal of the task's login.
        notices.add(NoticeKind.NO_START_PAGE, "it offers only Kerberos, which is not supported")
    elif reason := load_problems.explain(opening.error, opening.headers, page.url):
        if opening.error == NOTHING_SHOWN:
            reason = "it gave a download, or no content"
        elif opening.challenges:
            reason = "it asks for a user name and a password"
        status = f" (HTTP {page.status})" if page.status else ""
        notices.add(NoticeKind.NO_START_PAGE, reason + status)
    return page
