"""The desktop's server. It serves one task, and ends when the agent hangs up."""

import asyncio
import contextlib
import functools
import importlib
import inspect
import os
import pkgutil
import platform
import socket
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import Xlib.ext
from PIL import Image
from pydantic import validate_call
from Xlib.error import ConnectionClosedError

from agent_pod import event_loop
from agent_pod.desktop.browser_operations import BrowserOperations
from agent_pod.desktop.isolation import own_process
from agent_pod.desktop.isolation.proxy_forwarder import PROXY_ADDRESS, forward
from agent_pod.desktop.operations import Operations
from agent_pod.desktop.processes import reap_orphans
from agent_pod.desktop_protocol.interface import (
    ActionError,
    DesktopError,
    InputStoppedError,
    StaleScreenError,
    UntypeableError,
)
from agent_pod.desktop_protocol.wire import (
    PROXY_SOCKET_NAME,
    WireReply,
    WireRequest,
    pack,
    read_frame,
)


def load() -> None:
    """Do once, before the first fork, what every server would otherwise do for itself."""
    Image.preinit()
    extensions = [each.name for each in pkgutil.iter_modules(Xlib.ext.__path__, "Xlib.ext.")]
    for module in ("concurrent.futures.thread", "Xlib.support.unix_connect", *extensions):
        importlib.import_module(module)
    platform.processor()  # Xlib asks, and the first answer costs a process.
    for kind in (Operations, BrowserOperations):
        _validated_methods(kind)


def serve(folder: Path, agent: socket.socket, *, browser_sandbox: bool) -> None:
    own_process.stand_above_task()
    event_loop.run(_serve(folder, agent, browser_sandbox))


async def _serve(folder: Path, agent: socket.socket, browser_sandbox: bool) -> None:
    reaper = asyncio.create_task(reap_orphans())
    # Each server opens the port for itself, so that no connection waits there for the next.
    await asyncio.start_server(
        functools.partial(forward, folder / PROXY_SOCKET_NAME),
        sock=socket.create_server(PROXY_ADDRESS),
    )
    conversation = _AgentConnection(browser_sandbox=browser_sandbox)
    await conversation.hold(*await asyncio.open_unix_connection(sock=agent))
    reaper.cancel()
    # No clean-up to get wrong, or to wait for: the parent ends every process.
    os._exit(0)


@functools.cache
def _validated_methods(kind: type) -> dict[str, Callable[..., Awaitable[Any]]]:
    return {
        name: validate_call(method)
        for name, method in inspect.getmembers(kind, inspect.iscoroutinefunction)
        if not name.startswith("_")
    }


class _AgentConnection:
    _writer: asyncio.StreamWriter

    def __init__(self, *, browser_sandbox: bool) -> None:
        operations = Operations(self._announce_death, browser_sandbox=browser_sandbox)
        self._notices = operations.notices
        owners: list[tuple[str, type, object]] = [
            ("", Operations, operations),
            ("browser.", BrowserOperations, operations.browser),
        ]
        self._operations = {
            prefix + name: functools.partial(method, owner)
            for prefix, kind, owner in owners
            for name, method in _validated_methods(kind).items()
        }
        self._calls: dict[int, asyncio.Task[None]] = {}

    async def hold(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        with contextlib.suppress(EOFError, OSError):
            while True:
                request, body = await read_frame(reader, WireRequest)
                if request.operation != "cancel":
                    self._begin(request, body)
                elif call := self._calls.get(request.id):
                    call.cancel()

    def _begin(self, request: WireRequest, body: bytes) -> None:
        call = self._calls[request.id] = asyncio.create_task(self._answer(request, body))
        call.add_done_callback(lambda _: self._calls.pop(request.id))

    async def _answer(self, request: WireRequest, body: bytes) -> None:
        arguments = request.arguments | {"body": body} if body else request.arguments
        try:
            value = await self._operations[request.operation](**arguments)
            if isinstance(value, bytes):
                self._reply(WireReply(id=request.id), value)
            else:
                self._reply(WireReply(id=request.id, value=value))
        except InputStoppedError as stop:
            self._reply(
                WireReply(id=request.id, outcome="stopped", reason=str(stop), done=stop.done)
            )
        except UntypeableError as error:
            refusal = WireReply(id=request.id, outcome="untypeable", reason=str(error))
            self._reply(refusal.model_copy(update={"characters": error.characters}))
        except ActionError as error:
            outcome = "stale" if isinstance(error, StaleScreenError) else "refused"
            reason = str(error).encode(errors="backslashreplace").decode()
            self._reply(WireReply(id=request.id, outcome=outcome, reason=reason))
        except DesktopError as error:
            self._announce_death(str(error))
        except ConnectionClosedError:
            self._announce_death("The X server died.")
        except Exception as error:
            traceback.print_exc()
            self._announce_death(f"The desktop's server failed in {request.operation}: {error!r}")

    def _reply(self, reply: WireReply, body: bytes = b"") -> None:
        reply.notices = self._notices.take()
        self._writer.write(pack(reply, body))

    def _announce_death(self, cause: str) -> None:
        self._writer.write(pack(WireReply(outcome="dead", reason=cause)))
