"""What the model is shown after a reply's calls: a result for each, and the screen if it is new."""

import asyncio
from collections import deque

from agent_pod.agent.loop import prompts
from agent_pod.agent.model.blocks import Block, Json, browser_state, image_block, texts, tool_result
from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.step_meter import StepMeter
from agent_pod.agent.tools.base import Tool, ToolCall, ToolResult
from deskfleet.schema.models import ModelSpec

CARRIED_OVER = 2
"""How many screenshots a new conversation starts with."""


class ToolResults:
    def __init__(self, model: ModelSpec, pipeline: Pipeline) -> None:
        self._model = model
        self._pipeline = pipeline
        self._shown_png: bytes | None = None
        self._latest: deque[tuple[Block, str]] = deque(maxlen=CARRIED_OVER)

    async def answer(
        self, uses: list[Json], calls: list[ToolCall], results: list[ToolResult], meter: StepMeter
    ) -> list[Block]:
        """The next message. It answers every call, those that were skipped included."""
        contents = [await self._content(result) for result in results]
        for call in calls[len(results) :]:
            contents.append(texts(self._pipeline.tools.get(call.tool, Tool).skipped_text))
        done, afterwards = sum(not result.is_error for result in results), []
        # A screenshot that comes unasked saves the model a round trip.
        if done < len(calls) or results[-1].is_only_state:
            # An error result may hold only text, and a tab member's only the tabs.
            afterwards = await self.screen(await self._pipeline.look(meter))
        elif not results[-1].is_screenshot:
            # Inside the result, because text after results teaches the model to end its turn early.
            seen, last = await self._pipeline.look(meter, may_quote=True), contents[-1]
            last += texts(seen.text)
            if image := await self._if_new(seen):
                last += [*texts(_caption(seen) if last else None), image]
            elif results[-1].expects_screen_change and seen.png:
                last += texts(prompts.SCREEN_UNCHANGED)
        for content, result in zip(contents, results, strict=False):
            if result.browser_state:
                content.append(browser_state(result.browser_state))
        answered = enumerate(zip(uses, contents, strict=True))
        return [tool_result(*pair, is_error=at >= done) for at, pair in answered] + afterwards

    async def screen(self, seen: ToolResult) -> list[Block]:
        """A screenshot for a place outside any tool's result, unless it is the last one shown."""
        image = await self._if_new(seen)
        return [*texts(seen.text, _caption(seen)), image] if image else texts(seen.text)

    def latest_screens(self) -> list[Block]:
        """For a new conversation."""
        blocks = []
        for image, caption in self._latest:
            label = caption if image is self._latest[-1][0] else prompts.EARLIER_SCREEN
            blocks += [*texts(label), image]
        return blocks

    async def _content(self, result: ToolResult) -> list[Block]:
        if not result.png or result.is_error:
            return texts(result.text)
        if result.is_screenshot:
            return [*texts(result.text), await self._if_new(result) or self._latest[-1][0]]
        return [*texts(result.text), await asyncio.to_thread(image_block, result.png, self._model)]

    async def _if_new(self, seen: ToolResult) -> Block | None:
        if not seen.png or seen.png == self._shown_png:
            return None
        self._shown_png = seen.png
        image = await asyncio.to_thread(image_block, seen.png, self._model)
        self._latest.append((image, _caption(seen)))
        return image


def _caption(seen: ToolResult) -> str:
    """The two toolsets count their coordinates from different corners."""
    return prompts.VIEWPORT_NOW if seen.whole_screen else prompts.SCREEN_NOW
