"""The form control that a reference stands for: aiming at it, and asking it as it is changed."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from agent_pod.desktop.acting.guard import Reach
from agent_pod.desktop.acting.performer import Performer
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.browser.dom import Node
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.settling import Settling
from agent_pod.desktop.toolset.form_values import FormControl
from agent_pod.desktop.toolset.mouse import Mouse
from agent_pod.desktop.toolset.refs import Refs, answering
from agent_pod.desktop_protocol.browser_interface import Aim, PageAction
from agent_pod.desktop_protocol.interface import (
    LOADING_CAP_S,
    ActionError,
    Control,
    InputStoppedError,
)

NOT_READ_BACK = "Done, but the page went on before the field could be read back. Check the result."


@dataclass(frozen=True)
class FormTarget:
    node: Node
    control: FormControl
    label: str
    name: str
    """For messages: the reference and its label."""
    click: PageAction


class FormTargets:
    def __init__(
        self, browser: Browser, refs: Refs, mouse: Mouse, settling: Settling, performer: Performer
    ) -> None:
        self._dom = browser.dom
        self._refs = refs
        self._mouse = mouse
        self._settling = settling
        self._performer = performer
        self._guard = performer.guard

    async def of(self, tab: Tab, action: PageAction, held: AsyncExitStack) -> FormTarget:
        """It lasts as long as `held`. Raises ActionError."""
        if action.ref is None:
            raise ActionError(f"{action.name} needs a reference from read_page or find.")
        found = await held.enter_async_context(self._refs.element(tab, action.ref, placed=False))
        async with answering(tab):
            node = await self._dom.find(found.node, "forms.control") or found.node
            control = FormControl(**await self._dom.ask(node, "forms.describe", action.value))
        click = PageAction(name="left_click", ref=action.ref)
        return FormTarget(node, control, found.label, f"{action.ref} ({found.label})", click)

    async def reached(self, target: FormTarget) -> Control:
        async with answering(target.node.tab):
            return Control(**await self._dom.ask(target.node, "controls.describe"), in_browser=True)

    async def aim(self, target: FormTarget, reached: Control | None = None) -> Aim:
        """Raises ActionError unless it can be brought into view, uncovered."""
        return await self._mouse.aim(target.node.tab, target.click, reached)

    async def click(self, target: FormTarget) -> None:
        """Returns once the page has settled, since it may ask its server first."""
        await self._mouse.act(target.node.tab, target.click)
        await self._performer.settle(by_person=False)

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Ends once the page has settled, as `click` does."""
        async with self._settling.acting(by_model=True):
            self._guard.note_step(Reach.OPENS)
            yield
        await self._performer.settle(by_person=False)

    async def unless_page_goes_on(self, question: Awaitable[Any]) -> Any:
        """None if it shows a dialog or loads another page, which a changed control may well do."""
        try:
            return await self._guard.watching(question, LOADING_CAP_S)
        except (DevToolsError, InputStoppedError):
            return None
        except TimeoutError:
            raise InputStoppedError("The page has stopped answering.") from None
