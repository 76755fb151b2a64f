"""Chromium: started while the pod is warm, and sent to `start_url` over its DevTools pipe."""

import asyncio
import contextlib
import shlex
import socket
from pathlib import Path
from typing import Self

from agent_pod.concurrency import first_of
from agent_pod.desktop.browser.devtools import DevTools, DevToolsError, Json
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.loading import Loading
from agent_pod.desktop.browser.pages import Pages
from agent_pod.desktop.browser.private_page import PrivatePages
from agent_pod.desktop.browser.session_storage import SessionStorage
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.browser.timers import TimerTrace
from agent_pod.desktop.isolation.proxy_forwarder import PROXY_URL
from agent_pod.desktop.notices import Notices
from agent_pod.desktop.processes import Program, until
from agent_pod.desktop.x11.display import Window
from agent_pod.desktop_protocol.interface import PageLoad
from agent_pod.desktop_protocol.requirements import CHROMIUM

_ANSWER_S = 60
_PARSE_S = 10
_MESSAGE_BYTES = 16 * 1024 * 1024

# Services that no policy switches off are sent to a port that Chromium refuses to dial.
_NOWHERE = "http://127.0.0.1:1/"
_FEATURES_OFF = (
    "AimEnabled",
    "AimServerEligibilityEnabled",
    "AutofillServerCommunication",
    "MediaRouter",
    "OptimizationHints",
    "PaintHolding",  # It shows the last page in place of a new one.
    "PreconnectToSearch",
    "Translate",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
)
_FLAGS = (
    f"--proxy-server={PROXY_URL}",
    "--proxy-bypass-list=<-loopback>",
    "--no-first-run",
    "--no-default-browser-check",
    "--hide-crash-restore-bubble",
    "--password-store=basic",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-field-trial-config",
    f"--disable-features={','.join(_FEATURES_OFF)}",
    "--enable-features=TracingServiceInProcess",  # One process fewer, for `timers`.
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
    f"--component-updater=url-source={_NOWHERE}",
    "--allow-pre-commit-input",  # Or input is dropped until a new page has drawn some content.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
    "--force-prefers-reduced-motion",
    "--force-renderer-accessibility",
    "--force-device-scale-factor=1",
    "--start-maximized",
)
_SILENCES = frozenset(
    f"net::ERR_{name}"
    for name in ("CONNECTION_CLOSED", "CONNECTION_RESET", "EMPTY_RESPONSE", "TIMED_OUT")
)
_DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def write_launcher(path: Path, profile: Path, *, own_sandbox: bool) -> None:
    """A script, so that the model and `launch` can open the same browser as `$BROWSER`."""
    flags = [*_FLAGS, f"--user-data-dir={profile}", *([] if own_sandbox else ["--no-sandbox"])]
    path.write_text(f'#!/bin/sh\nexec {shlex.join([CHROMIUM, *flags])} "$@"\n')
    path.chmod(0o755)


class Browser:
    def __init__(self, program: Program, devtools: DevTools, notices: Notices) -> None:
        self.program = program
        self.notices = notices
        self.tabs = Tabs(devtools)
        self.loading = Loading(self.tabs)
        self.timers = TimerTrace(devtools)
        self.dom = Dom(devtools)
        self.pages = Pages(self.tabs, self.dom)
        self.session_storage = SessionStorage(self.tabs, self.dom)
        self.private_pages = PrivatePages(self.tabs, self.dom, self.loading, self.session_storage)
        self._devtools = devtools

    @classmethod
    async def start(cls, env: dict[str, str], notices: Notices) -> Self:
        ours, theirs = socket.socketpair()
        # Chromium expects the pipe on descriptors 3 and 4. Started with no window, it outlives its
        # last one, so the next window still belongs to the process that has the pipe.
        script = 'exec "$BROWSER" --remote-debugging-pipe --no-startup-window 3<&0 4<&0 </dev/null'
        with theirs:
            program = await Program.start(
                "The browser", ["/bin/sh", "-c", script], env, stdin=theirs.fileno()
            )
        pipe = await asyncio.open_unix_connection(sock=ours, limit=_MESSAGE_BYTES)
        browser = cls(program, DevTools(*pipe), notices)
        browser._devtools.send("Target.createTarget", url="about:blank", newWindow=True)
        return browser

    async def open(self, url: str) -> PageLoad:
        page = PageLoad(url=url)
        try:
            async with asyncio.timeout(_ANSWER_S):
                problem = await self._open(page)
        except TimeoutError:
            problem, page.silent = f"no answer within {_ANSWER_S} s", page.status is None
        except DevToolsError as error:
            problem = str(error)
        page.problem = problem and f"{url} could not be loaded: {problem}."
        return page

    def owns(self, window: Window) -> bool:
        """Also true of a Chromium that the model started after it quit this one."""
        return window.owner == self.program.process.pid or "chromium" in window.application.lower()

    def close(self) -> None:
        self._devtools.close()

    async def _open(self, page: PageLoad) -> str | None:
        """Fills in `page` as it goes, and gives the problem."""
        await until(lambda: self.tabs.open)
        tab, call = self.tabs.open[0], self._devtools.call
        url = page.url
        headers: set[str] = set()
        parsed, asks = asyncio.Event(), asyncio.Event()

        def note(method: str, params: Json, session: str | None) -> None:
            if session != tab.session:
                return
            is_page = params.get("frameId") == tab.target and params.get("type") == "Document"
            if method == "Network.requestWillBeSent" and is_page:
                page.url, page.status = params["request"]["url"], None
            elif method == "Network.responseReceived" and is_page:
                headers.update(map(str.lower, params["response"]["headers"]))
                page.status = None if _proxy_complaint(headers) else params["response"]["status"]
            elif method == "Page.domContentEventFired":
                parsed.set()
            elif method == "Page.javascriptDialogOpening":
                asks.set()

        async def load() -> str | None:
            parsed.clear()
            outcome = await call("Page.navigate", tab.session, url=url)
            if problem := _proxy_complaint(headers) or outcome.get("errorText"):
                page.silent = problem in _SILENCES
                return _explained(problem)
            # Scripts and images that are still on their way are left to the wait for the screen.
            with contextlib.suppress(TimeoutError, DevToolsError):
                async with asyncio.timeout(_PARSE_S):
                    if "loaderId" in outcome:
                        await parsed.wait()
                    # Takes the keyboard from the address bar.
                    await call("Page.bringToFront", tab.session)
                    await call(
                        "Runtime.evaluate", tab.session, expression=_DRAWN, awaitPromise=True
                    )
            return None

        async def opens_dialog() -> None:
            """The page then waits for the model, and would answer nothing until then."""
            await asks.wait()

        with self._devtools.listening(note):
            return await first_of(load(), opens_dialog())


def _proxy_complaint(headers: set[str]) -> str | None:
    """Over plain HTTP, the proxy's refusal would pass for the page."""
    if "x-deskfleet-refused" in headers:
        return "it needs a host that the task may not reach"
    return "its server cannot be reached" if "x-deskfleet-unreachable" in headers else None


def _explained(problem: str) -> str:
    if "ERR_TUNNEL_CONNECTION_FAILED" in problem:
        return "it needs a host that the task may not reach, or its server cannot be reached"
    if "ERR_CERT_AUTHORITY_INVALID" in problem:
        return "its certificate's authority is unknown; add it to DESKFLEET_CA_BUNDLE"
    return problem
