"""`org.freedesktop.portal.FileChooser`, as much of it as Chromium uses."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from jeepney import (
    DBusAddress,
    HeaderFields,
    Message,
    MessageType,
    message_bus,
    new_error,
    new_method_return,
    new_signal,
)
from jeepney.io.asyncio import DBusConnection, open_dbus_connection

from agent_pod.desktop.file_chooser import dialog
from agent_pod.desktop.notices import Notices
from agent_pod.desktop.processes import Program
from agent_pod.desktop_protocol.interface import DOWNLOADS, NoticeKind

_NAME = "org.freedesktop.portal.Desktop"
_CHOOSER = "org.freedesktop.portal.FileChooser"
_VERSION = 3
"""The first that can choose a folder."""
_CHOSEN, _CANCELLED = 0, 1
_NOTICES = {
    "open": NoticeKind.FILE_CHOOSER,
    "folder": NoticeKind.FOLDER_CHOOSER,
    "save": NoticeKind.SAVE_CHOOSER,
}


def choice_of(
    method: str, parent: str, title: str, options: dict[str, Any], home: str
) -> dialog.Choice:
    """It always starts in the same folder, so that a relative path has one meaning."""
    saves = method == "SaveFile"
    return dialog.Choice(
        kind="save" if saves else "folder" if options.get("directory") else "open",
        title=title,
        multiple=bool(options.get("multiple")),
        folder=f"{home}/{DOWNLOADS}" if saves else home,
        name=options.get("current_name", ""),
        filters=options.get("filters", []),
        parent=int(parent.removeprefix("x11:"), 16) if parent.startswith("x11:") else 0,
    )


class FileChooserPortal:
    _bus: DBusConnection

    def __init__(self, env: dict[str, str], notices: Notices) -> None:
        self._env = env
        self._notices = notices
        self._tasks: set[asyncio.Task[None]] = set()
        self._opening = 0
        self.cancels = False
        """The last input was the browser toolset's, which can neither see nor use a chooser."""

    def is_opening(self) -> bool:
        """A chooser has been asked for, and takes no keys yet."""
        return self._opening > 0

    async def start(self) -> None:
        """Before the browser, which looks for a portal only once."""
        self._bus = await open_dbus_connection(self._env["DBUS_SESSION_BUS_ADDRESS"])
        await self._bus.send(message_bus.RequestName(_NAME))
        while (await self._bus.receive()).header.message_type is MessageType.signal:
            pass
        self._tasks.add(asyncio.create_task(self._serve()))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with contextlib.suppress(OSError):
            await self._bus.close()

    async def _serve(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                call = await self._bus.receive()
                if call.header.message_type is MessageType.method_call:
                    try:
                        answer = self._answer(call)
                    except (ValueError, TypeError, AttributeError, KeyError):
                        answer = new_error(call, "org.freedesktop.DBus.Error.InvalidArgs")
                    await self._bus.send(answer)

    def _answer(self, call: Message) -> Message:
        fields = call.header.fields
        method = fields[HeaderFields.member]
        if method == "Get" and call.body == (_CHOOSER, "version"):
            return new_method_return(call, "v", (("u", _VERSION),))
        if method not in ("OpenFile", "SaveFile"):
            return new_error(call, "org.freedesktop.DBus.Error.UnknownMethod")
        parent, title, typed = call.body
        options = {name: value for name, (_, value) in typed.items()}
        choice = choice_of(method, parent, title, options, self._env["HOME"])
        caller = fields[HeaderFields.sender][1:].replace(".", "_")
        path = f"/org/freedesktop/portal/desktop/request/{caller}/{options['handle_token']}"
        request = DBusAddress(path, interface="org.freedesktop.portal.Request")
        choosing = asyncio.create_task(self._choose(choice, request))
        self._tasks.add(choosing)
        choosing.add_done_callback(self._tasks.discard)
        return new_method_return(call, "o", (path,))

    async def _choose(self, choice: dialog.Choice, request: DBusAddress) -> None:
        chosen: list[str] = []
        if not self.cancels:
            chosen = await self._ask(choice)
        elif choice["kind"] == "save":
            self._notices.add(NoticeKind.SAVE_CANCELLED)
        else:
            self._notices.add(NoticeKind.CHOOSER_CANCELLED)
        body = (_CHOSEN if chosen else _CANCELLED, {"uris": ("as", chosen)})
        await self._bus.send(new_signal(request, "Response", "ua{sv}", body))

    async def _ask(self, choice: dialog.Choice) -> list[str]:
        try:
            chosen = await self._show(choice)
        except (OSError, ValueError):
            chosen = []
        if chosen:
            paths = (unquote(urlsplit(address).path) for address in chosen)
            self._notices.add(NoticeKind.FILE_CHOSEN, ", ".join(paths))
        else:
            self._notices.add(NoticeKind.NO_FILE_CHOSEN)
        return chosen

    async def _show(self, choice: dialog.Choice) -> list[str]:
        # -I: nothing that the model leaves in its home is imported.
        python = (os.fspath(Path(sys.executable).resolve()), "-I", "-S")
        command = (*python, dialog.__file__, json.dumps(choice))
        async with contextlib.AsyncExitStack() as running:
            self._opening += 1
            try:
                program = await Program.start(
                    "The file chooser", command, self._env, stdout=asyncio.subprocess.PIPE
                )
                running.push_async_callback(program.stop)
                assert program.process.stdout
                if await program.process.stdout.readline():
                    self._notices.add(_NOTICES[choice["kind"]])
            finally:
                self._opening -= 1
            return list(json.loads(await program.process.stdout.read()))
