"""The screenshots that the model has been shown, so that it is not sent the same one unasked."""

import asyncio
from collections import deque

from agent_pod.loop import wording
from agent_pod.loop.blocks import Block, picture, texts
from agent_pod.loop.meter import Meter
from agent_pod.loop.ports import Attempt, Toolbox
from deskfleet.models import ModelSpec

CARRIED_OVER = 2


class Screens:
    def __init__(self, model: ModelSpec, attempt: Attempt, toolbox: Toolbox, *, visible: bool):
        self.digest: str | None = None
        """Of the latest screenshot."""
        self._model = model
        self._attempt = attempt
        self._toolbox = toolbox
        self._visible = visible
        self._png: bytes | None = None
        self._latest: deque[Block] = deque(maxlen=CARRIED_OVER)

    async def fit(self, png: bytes) -> Block:
        return await asyncio.to_thread(picture, png, self._model)

    async def show(self, png: bytes) -> Block:
        if png != self._png:
            self._png, self.digest = png, self._attempt.note_picture(png)
            self._latest.append(await self.fit(png))
        return self._latest[-1]

    async def look(self, meter: Meter) -> tuple[str, Block | None]:
        """The toolbox's remark on the screen, and the screen if it is not the last one shown."""
        if not self._visible:
            return "", None
        with meter.timing("action"):
            seen = await self._toolbox.look()
        meter.set_aside_waits(seen)
        changed = seen.png is not None and seen.png != self._png
        return seen.text, await self.show(seen.png) if seen.png and changed else None

    async def news(self, meter: Meter) -> list[Block]:
        """The same, for a place outside any tool's result."""
        remark, screen = await self.look(meter)
        return [*texts(remark, wording.SCREEN_NOW), screen] if screen else texts(remark)

    def latest(self) -> list[Block]:
        """For a new conversation."""
        blocks = []
        for screen in self._latest:
            label = wording.SCREEN_NOW if screen is self._latest[-1] else wording.EARLIER_SCREEN
            blocks += [*texts(label), screen]
        return blocks
