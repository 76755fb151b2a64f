"""The `Desktop` that the agent holds. Whatever comes back is checked before it is believed."""

import asyncio
import functools
import io
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from PIL import Image
from pydantic import TypeAdapter, ValidationError

from agent_pod.agent.desktop_client.connection import DesktopConnection
from agent_pod.desktop_protocol.interface import (
    LOADING_CAP_S,
    MAX_DOWNLOADS,
    CommandOutput,
    Control,
    Desktop,
    DesktopError,
    Done,
    Download,
    Edit,
    InputStoppedError,
    LeftPages,
    Listing,
    Notice,
    PageError,
    PageLoad,
    Screenshot,
    Size,
    TaskSettings,
    TextPart,
    input_limit_s,
)
from agent_pod.desktop_protocol.wire import SOCKET_NAME
from agent_pod.event_loop import awake_time
from deskfleet import limits
from deskfleet.schema.actions import Action, Point

Value = TypeVar("Value")

_START_S = 120.0
_COOKIES_S = 60
_TEXT_CHARS = limits.OUTPUT_BYTES
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


async def connect(folder: Path) -> Desktop:
    """Wait for the desktop container to listen in `folder`, and for its screen to be ready."""
    deadline = awake_time() + _START_S
    while True:
        try:
            connection = DesktopConnection(
                *await asyncio.open_unix_connection(folder / SOCKET_NAME)
            )
            break
        except OSError as error:
            if awake_time() > deadline:
                raise DesktopError(
                    f"No desktop listens at {folder / SOCKET_NAME} ({error.strerror}); "
                    "see the desktop container's log."
                ) from None
            await asyncio.sleep(0.05)
    desktop = RemoteDesktop(connection)
    await desktop.start()
    return desktop


class RemoteDesktop:
    def __init__(
        self,
        connection: DesktopConnection,
        after_close: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._connection = connection
        self._after_close = after_close
        self._screenshot_size: Size = (1280, 800)
        self._minimum_delay_s = 0.0
        self._never_rested = False

    async def start(self) -> None:
        try:
            await self._connection.call("start", needs_s=_START_S)
        except BaseException:
            await self.close()
            raise

    async def configure(
        self,
        screen: Size,
        screenshot_size: Size,
        settle_ms: int,
        settings: TaskSettings | None = None,
    ) -> None:
        given: dict[str, Any] = {"screen": screen, "screenshot_size": screenshot_size}
        await self._connection.call(
            "configure", **given, settings=settings or TaskSettings(), needs_s=_START_S
        )
        self._screenshot_size = screenshot_size
        self._minimum_delay_s = settle_ms / 1000

    async def open_url(self, url: str) -> PageLoad:
        page = await self._ask(PageLoad, "open_url", url=url, needs_s=_START_S)
        if page.problem:
            self._connection.tell("let_go")
            raise PageError(page)
        await self._settle()
        return page

    async def launch(self, command: str, env: dict[str, str]) -> None:
        await self._connection.call("launch", command=command, env=env, needs_s=_START_S)
        await self._settle()

    async def act(
        self, action: Action, *, check_target: bool = True, part: TextPart | None = None
    ) -> Done:
        try:
            return await self._act(action, check_target, part or TextPart())
        except asyncio.CancelledError:
            # An earlier left_mouse_down may still hold the button.
            self._connection.tell("let_go")
            raise

    def note_reply(self, *, running: bool) -> None:
        self._connection.tell("note_reply", running=running)

    async def screenshot(self) -> Screenshot:
        is_loading = await self._ask(bool, "is_loading")
        png, size = await self._image("PNG", "screenshot")
        if size != self._screenshot_size:
            self._connection.fail("The desktop sent a screenshot of the wrong size.")
        restless, self._never_rested = self._never_rested, False
        return Screenshot(png, size, is_loading or restless)

    async def zoom(self, region: tuple[int, int, int, int]) -> Screenshot:
        return Screenshot(*await self._image("PNG", "zoom", region=region))

    async def preview(self) -> bytes:
        jpeg, _ = await self._image("JPEG", "preview")
        return jpeg

    async def changed_since_screenshot(self) -> bool:
        return await self._ask(bool, "changed_since_screenshot")

    async def control_at(self, point: Point | None) -> Control:
        return await self._ask(Control, "control_at", point=point)

    async def focused_control(self) -> Control:
        return await self._ask(Control, "focused_control")

    async def conceal(self, texts: list[str]) -> None:
        await self._connection.call("conceal", texts=texts)

    async def conceal_typed(self, *, by_pixels: bool) -> None:
        await self._connection.call("conceal_typed", by_pixels=by_pixels)

    async def bash(self, command: str, timeout_s: float) -> CommandOutput:
        return await self._ask(
            CommandOutput, "bash", command=command, timeout_s=timeout_s, needs_s=timeout_s
        )

    async def restart_bash(self) -> None:
        await self._connection.call("restart_bash")

    async def edit(self, edit: Edit) -> str:
        return await self._ask(str, "edit", edit=edit)

    async def run(
        self,
        command: str,
        env: dict[str, str],
        timeout_s: float,
        *,
        strict: bool = False,
        query: bool = False,
        output: str | None = None,
    ) -> CommandOutput:
        given = {"command": command, "env": env, "timeout_s": timeout_s, "strict": strict}
        given |= {"query": query, "output": output}
        return await self._ask(CommandOutput, "run", **given, needs_s=timeout_s + _COOKIES_S)

    async def hand_over(self, withheld: list[str]) -> None:
        await self._connection.call("hand_over", withheld=withheld)

    async def leave_pages(self, *, stay_signed_in: bool) -> LeftPages:
        return await self._ask(
            LeftPages, "leave_pages", stay_signed_in=stay_signed_in, needs_s=_START_S
        )

    async def unfinished_downloads(self) -> list[Download]:
        return (await self._ask(list[Download], "unfinished_downloads"))[:MAX_DOWNLOADS]

    async def write_file(self, path: str, content: bytes) -> None:
        await self._connection.call("write_file", path=path, body=content)

    async def list_files(self, patterns: list[str]) -> Listing:
        return await self._ask(Listing, "list_files", patterns=patterns)

    async def read_file(self, path: str) -> bytes:
        _, content = await self._connection.call("read_file", path=path)
        return content

    def take_notices(self) -> list[Notice]:
        notices = list(self._connection.notices)
        self._connection.notices.clear()
        return notices

    async def died(self) -> str:
        return await self._connection.died()

    async def close(self) -> None:
        await self._connection.close()
        if self._after_close:
            await self._after_close()

    async def _act(self, action: Action, check_target: bool, part: TextPart) -> Done:
        if action.name == "wait":
            seconds = 1 if action.duration is None else action.duration
            await self._connection.call("pause", seconds=seconds, needs_s=seconds + LOADING_CAP_S)
            self._never_rested = False
            return Done()
        # The last step before the limit may wait for the screen, and then for a page.
        needs_s = input_limit_s(action) + 2 * LOADING_CAP_S
        given = {"action": action, "by_model": check_target, "part": part}
        try:
            text = await self._ask(str, "act", **given, needs_s=needs_s)
        except InputStoppedError:
            # What has outlasted one wait is not waited for again.
            if not await self._ask(bool, "is_loading"):
                await self._settle()
            raise
        if action.name == "cursor_position":
            return Done(text)
        acted = time.monotonic()
        await self._settle(by_person=not check_target)
        return Done(settle_s=time.monotonic() - acted)

    async def _settle(self, *, by_person: bool = False) -> None:
        await asyncio.sleep(self._minimum_delay_s)
        rested = await self._ask(bool, "settle", by_person=by_person, needs_s=LOADING_CAP_S)
        self._never_rested = not rested

    async def _ask(self, kind: type[Value], operation: str, **arguments: Any) -> Value:
        value, _ = await self._connection.call(operation, **arguments)
        try:
            checked = _adapter(kind).validate_python(value, strict=True)
        except ValidationError:
            self._connection.fail(f"The desktop sent a malformed answer to {operation}.")
        text = checked.text + checked.errors if isinstance(checked, CommandOutput) else checked
        if isinstance(text, str) and len(text) > _TEXT_CHARS:
            self._connection.fail(f"The desktop sent an oversized answer to {operation}.")
        return cast(Value, checked)

    async def _image(self, kind: str, operation: str, **arguments: Any) -> tuple[bytes, Size]:
        _, content = await self._connection.call(operation, **arguments)
        try:
            # Reads the structure and checksums; no pixel is decoded in the agent.
            with Image.open(io.BytesIO(content), formats=[kind]) as image:
                image.verify()
                width, height = image.size
        except Exception:
            self._connection.fail(f"The desktop sent a {operation} that is not a {kind} image.")
        if width > self._screenshot_size[0] or height > self._screenshot_size[1]:
            self._connection.fail(f"The desktop sent a {operation} of the wrong size.")
        return content, (width, height)
