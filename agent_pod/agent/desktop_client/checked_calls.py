"""Calls to the desktop, whose answers are checked before they are believed."""

import asyncio
import functools
import io
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from PIL import Image
from pydantic import TypeAdapter, ValidationError

from agent_pod.agent.desktop_client.connection import DesktopConnection
from agent_pod.desktop_protocol.interface import (
    LOADING_CAP_S,
    CommandOutput,
    Done,
    InputStoppedError,
    Screenshot,
    Size,
)
from deskfleet import limits

Value = TypeVar("Value")

_TEXT_CHARS = limits.OUTPUT_BYTES
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class CheckedCalls:
    def __init__(self, connection: DesktopConnection) -> None:
        self._connection = connection
        self.screenshot_size: Size = (1280, 800)
        self.minimum_delay_s = 0.0
        self.never_rested = False

    async def input(
        self, operation: str, limit_s: float, /, *, by_person: bool = False, **arguments: Any
    ) -> Done:
        """Mouse or keyboard input, and the wait for the screen to settle."""
        try:
            try:
                # The last step before the limit may wait for the screen, and then for a page.
                needs_s = limit_s + 2 * LOADING_CAP_S
                text = await self.ask(str, operation, **arguments, needs_s=needs_s)
            except InputStoppedError:
                # What has outlasted one wait is not waited for again.
                if not await self.ask(bool, "is_loading"):
                    await self.settle()
                raise
            acted = time.monotonic()
            await self.settle(by_person=by_person)
        except asyncio.CancelledError:
            # An earlier left_mouse_down may still hold the button.
            self._connection.tell("let_go")
            raise
        return Done(text, settle_s=time.monotonic() - acted)

    async def screenshot(self, operation: str, **arguments: Any) -> Screenshot:
        is_loading = await self.ask(bool, "is_loading")
        png, size = await self.image("PNG", operation, **arguments)
        restless, self.never_rested = self.never_rested, False
        return Screenshot(png, size, is_loading or restless)

    async def settle(self, *, by_person: bool = False) -> None:
        await asyncio.sleep(self.minimum_delay_s)
        rested = await self.ask(bool, "settle", by_person=by_person, needs_s=LOADING_CAP_S)
        self.never_rested = not rested

    async def ask(self, kind: type[Value], operation: str, **arguments: Any) -> Value:
        value, _ = await self._connection.call(operation, **arguments)
        try:
            checked = _adapter(kind).validate_python(value, strict=True)
        except ValidationError:
            self._connection.fail(f"The desktop sent a malformed answer to {operation}.")
        text = checked.text + checked.errors if isinstance(checked, CommandOutput) else checked
        if isinstance(text, str) and len(text) > _TEXT_CHARS:
            self._connection.fail(f"The desktop sent an oversized answer to {operation}.")
        return cast(Value, checked)

    async def image(self, kind: str, operation: str, **arguments: Any) -> tuple[bytes, Size]:
        _, content = await self._connection.call(operation, **arguments)
        try:
            # Reads the structure and checksums; no pixel is decoded in the agent.
            with Image.open(io.BytesIO(content), formats=[kind]) as image:
                image.verify()
                width, height = image.size
        except Exception:
            self._connection.fail(f"The desktop sent a {operation} that is not a {kind} image.")
        if width > self.screenshot_size[0] or height > self.screenshot_size[1]:
            self._connection.fail(f"The desktop sent a {operation} of the wrong size.")
        return content, (width, height)
