"""Chromium: started while the pod is warm, and sent to `start_url` over its DevTools pipe."""

import asyncio
import contextlib
import shlex
import socket
from pathlib import Path
from typing import Self

from agent_pod.desktop.browser.devtools import DevTools, DevToolsError
from agent_pod.desktop.browser.dialogs import announce_dialogs
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.downloads import Downloads
from agent_pod.desktop.browser.frame_events import FrameEvents
from agent_pod.desktop.browser.interception import Interception
from agent_pod.desktop.browser.loading.activity import PageActivity
from agent_pod.desktop.browser.loading.events import Loading
from agent_pod.desktop.browser.loading.timers import TimerTrace
from agent_pod.desktop.browser.page_reading.private_page import PrivatePages
from agent_pod.desktop.browser.pages import Pages
from agent_pod.desktop.browser.sign_in import HttpSignIn
from agent_pod.desktop.browser.site_session import SiteSession
from agent_pod.desktop.browser.start_page import open_page
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.isolation.proxy_forwarder import PROXY_URL
from agent_pod.desktop.notices import Notices
from agent_pod.desktop.processes import Program
from agent_pod.desktop.x11.display import Window
from agent_pod.desktop_protocol.interface import HttpLogin, PageLoad
from agent_pod.desktop_protocol.requirements import CHROMIUM

_MESSAGE_BYTES = 16 * 1024 * 1024

# Services that no policy switches off are sent to a port that Chromium refuses to dial.
_NOWHERE = "http://127.0.0.1:1/"
FEATURES_OFF = (
    "AimEnabled",
    "AimServerEligibilityEnabled",
    "AutofillServerCommunication",
    "MediaRouter",
    "OptimizationHints",
    "PaintHolding",  # It shows the last page in place of a new one.
    "PreconnectToSearch",
    "SpareRendererForSitePerProcess",  # The last one is always started in vain.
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
    f"--disable-features={','.join(FEATURES_OFF)}",
    # One process fewer, for `timers`. With the network's inside too, Negotiate crashes the browser.
    "--enable-features=TracingServiceInProcess",
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
    f"--component-updater=url-source={_NOWHERE}",
    "--allow-pre-commit-input",  # Or input is dropped until a new page has drawn some content.
    "--disable-gpu",
    "--deny-permission-prompts",
    "--disable-hang-monitor",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
    "--force-prefers-reduced-motion",
    # For the browser's own frame. In any other mode, a long table keeps its page busy for minutes.
    "--force-renderer-accessibility=on-screen",
    "--force-device-scale-factor=1",
    "--force-ui-direction=ltr",  # Its labels are English in any locale.
    "--start-maximized",
)


def write_launcher(
    path: Path, profile: Path, locale: str | None, *, own_sandbox: bool, webgl: bool
) -> None:
    """A script, so that the model and `launch` can open the same browser as `$BROWSER`."""
    flags = [*_FLAGS, f"--user-data-dir={profile}", *([] if own_sandbox else ["--no-sandbox"])]
    if webgl:
        flags.append("--enable-unsafe-swiftshader")
    # Here and not for the whole desktop, where it would change the language of labels.
    language = [f"LANGUAGE={locale.replace('-', '_')}"] if locale else []
    # With a $BROWSER, a mailto: link would come back as an empty window. The browser knows its
    # proxy, and needs no library to find it.
    command = ["env", "-u", "LD_PRELOAD", "BROWSER=true", *language, CHROMIUM, *flags]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


class Browser:
    def __init__(self, program: Program, devtools: DevTools, notices: Notices) -> None:
        self.program = program
        self.notices = notices
        self.start_url = ""
        self.tabs = Tabs(devtools)
        self.loading = Loading(self.tabs)
        announce_dialogs(self.tabs, notices)
        self.dom = Dom(devtools)
        self.activity = PageActivity(self.tabs, self.dom)
        self.timers = TimerTrace(devtools, self.activity.may_have_set_timer)
        self.pages = Pages(self.tabs, self.dom)
        self.private_pages = PrivatePages(self.tabs, self.dom, self.loading)
        self.site_session = SiteSession(self.tabs, self.dom, self.private_pages)
        self.interception = Interception(devtools)
        self.downloads = Downloads(self.tabs, self.interception, notices)
        self.loading.also_awaited.append(self.downloads.is_delivering)
        FrameEvents(self.tabs, notices)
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
        return cls(program, DevTools(*pipe), notices)

    async def open_first_window(self) -> None:
        # Whoever watches the browser's process names its death.
        with contextlib.suppress(DevToolsError):
            await self.interception.start()
        self._devtools.send("Target.createTarget", url="about:blank", newWindow=True)

    async def open(self, url: str) -> PageLoad:
        self.start_url = url
        return await open_page(self.tabs, self.loading, self.notices, url)

    async def sign_in_with(self, login: HttpLogin) -> None:
        await HttpSignIn(self._devtools, self.notices, login).start()

    def owns(self, window: Window) -> bool:
        """Also true of a Chromium that the model started after it quit this one."""
        return window.owner == self.program.process.pid or "chromium" in window.application.lower()

    def close(self) -> None:
        self._devtools.close()
