"""Chromium: started while the pod is warm, and sent to `start_url` over its DevTools pipe."""

import asyncio
import contextlib
import itertools
import json
import shlex
import socket
from pathlib import Path
from typing import Any, Self

from agent_pod.desktop.forwarder import PROXY_URL
from agent_pod.desktop.interface import ActionError
from agent_pod.desktop.programs import Program
from agent_pod.desktop.requirements import CHROMIUM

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
_DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def write_launcher(path: Path, profile: Path, *, own_sandbox: bool) -> None:
    """A script, so that the model and `launch` can open the same browser as `$BROWSER`."""
    flags = [*_FLAGS, f"--user-data-dir={profile}", *([] if own_sandbox else ["--no-sandbox"])]
    path.write_text(f'#!/bin/sh\nexec {shlex.join([CHROMIUM, *flags])} "$@"\n')
    path.chmod(0o755)


class Browser:
    def __init__(
        self, program: Program, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.program = program
        self._reader, self._writer = reader, writer
        self._ids = itertools.count(1)
        self._events: list[dict[str, Any]] = []

    @classmethod
    async def start(cls, env: dict[str, str]) -> Self:
        ours, theirs = socket.socketpair()
        # Chromium expects the pipe on descriptors 3 and 4.
        script = 'exec "$BROWSER" --remote-debugging-pipe about:blank 3<&0 4<&0 </dev/null'
        with theirs:
            program = await Program.start(
                "The browser", ["/bin/sh", "-c", script], env, stdin=theirs.fileno()
            )
        return cls(program, *await asyncio.open_unix_connection(sock=ours, limit=_MESSAGE_BYTES))

    async def open(self, url: str) -> None:
        try:
            async with asyncio.timeout(_ANSWER_S):
                problem = await self._open(url)
        except TimeoutError:
            problem = f"no answer within {_ANSWER_S} s"
        except (EOFError, OSError):
            problem = "the browser has closed"
        if problem:
            raise ActionError(f"{url} could not be loaded: {problem}.")

    def close(self) -> None:
        self._writer.close()

    async def _open(self, url: str) -> str | None:
        page = await self._attach()
        try:
            await self._call("Page.enable", page)
            await self._call("Network.enable", page)
            self._events.clear()
            outcome = await self._call("Page.navigate", page, url=url)
            if problem := self._proxy_complaint() or outcome.get("errorText"):
                return _explained(problem)
            # Scripts and pictures that are still on their way are left to the wait for the screen.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PARSE_S):
                    if "loaderId" in outcome:
                        await self._event("Page.domContentEventFired")
                    # Takes the keyboard from the address bar.
                    await self._call("Page.bringToFront", page)
                    await self._call("Runtime.evaluate", page, expression=_DRAWN, awaitPromise=True)
            return None
        finally:
            self._send("Target.detachFromTarget", None, {"sessionId": page})

    async def _attach(self) -> str:
        while True:
            for target in (await self._call("Target.getTargets"))["targetInfos"]:
                if target["type"] == "page":
                    attached = await self._call(
                        "Target.attachToTarget", targetId=target["targetId"], flatten=True
                    )
                    return str(attached["sessionId"])
            await asyncio.sleep(0.02)

    def _proxy_complaint(self) -> str | None:
        """Over plain HTTP, the proxy's refusal would pass for the page."""
        for event in self._events:
            if event["method"] == "Network.responseReceived":
                names = {name.lower() for name in event["params"]["response"]["headers"]}
                if "x-deskfleet-refused" in names:
                    return "allow_hosts does not let the desktop reach it"
                if "x-deskfleet-unreachable" in names:
                    return "its server cannot be reached"
        return None

    def _send(self, method: str, session: str | None, params: dict[str, Any]) -> int:
        message = {"id": (call_id := next(self._ids)), "method": method, "params": params}
        addressed = message | {"sessionId": session} if session else message
        self._writer.write(json.dumps(addressed).encode() + b"\0")
        return call_id

    async def _call(self, method: str, session: str | None = None, **params: Any) -> dict[str, Any]:
        call_id = self._send(method, session, params)
        while (message := await self._receive()).get("id") != call_id:
            if message.get("method") == "Page.javascriptDialogOpening":
                return {}  # The page waits for the model, and would answer nothing until then.
        return dict(message.get("result") or {"errorText": message.get("error", {}).get("message")})

    async def _event(self, method: str) -> None:
        while not any(event["method"] == method for event in self._events):
            await self._receive()

    async def _receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads((await self._reader.readuntil(b"\0"))[:-1])
        if "method" in message:
            self._events.append(message)
        return message


def _explained(problem: str) -> str:
    if "ERR_TUNNEL_CONNECTION_FAILED" in problem:
        return "allow_hosts does not let the desktop reach it, or its server cannot be reached"
    if "ERR_CERT_AUTHORITY_INVALID" in problem:
        return "its certificate's authority is unknown; add it to DESKFLEET_CA_BUNDLE"
    return problem
