"""The active tab for a routine, and what an action of either toolset would reach in it."""

from contextlib import AsyncExitStack, suppress
from functools import partial

from agent_pod.desktop.acting.key_routes import PageRoute
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.browser.dom import Node
from agent_pod.desktop.browser.page_tree.page_view import controls_in, view_of
from agent_pod.desktop.browser.page_tree.secret_marks import unmarked
from agent_pod.desktop.browser.page_tree.walking import WalkLimits
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.screenshot_redaction import Redaction
from agent_pod.desktop.toolset.active_tab import ActiveTab
from agent_pod.desktop.toolset.dialog_refs import DialogRefs
from agent_pod.desktop.toolset.reader import Reader
from agent_pod.desktop.toolset.refs import Refs, answering
from agent_pod.desktop.toolset.viewport import Viewport
from agent_pod.desktop.x11.capture import ScreenCapture
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.browser_interface import PageAction, ViewQuery
from agent_pod.desktop_protocol.interface import ActionError
from deskfleet.schema.actions import KEY_ACTIONS, Action, Point
from deskfleet.schema.lesson import PageView, with_texts_changed

_PAGE_CHARS = 200_000


class Observer:
    def __init__(
        self,
        display: Display,
        capture: ScreenCapture,
        browser: Browser,
        redaction: Redaction,
        active_tab: ActiveTab,
        viewport: Viewport,
        refs: Refs,
        reader: Reader,
        dialogs: DialogRefs,
    ) -> None:
        self._display = display
        self._capture = capture
        self._browser = browser
        self._redaction = redaction
        self._active_tab = active_tab
        self._viewport = viewport
        self._refs = refs
        self._reader = reader
        self._dialogs = dialogs

    async def observe(self, query: ViewQuery) -> PageView:
        """It changes nothing, and a page that cannot be read is said to be so."""
        try:
            view = await self._view(query)
        except (ActionError, DevToolsError):
            view = PageView(unread="the browser shows no page that can be read")
        view.writes = self._browser.loading.writes
        if query.on_screen:
            view.place = view.place if self._is_in_browser(query.on_screen) else "outside"
        secrets = self._redaction.texts
        return with_texts_changed(view, partial(unmarked, secrets=secrets)) if secrets else view

    async def _view(self, query: ViewQuery) -> PageView:
        action = query.in_page or query.on_screen
        tab = await self._active_tab.get(query.in_page.tab if query.in_page else None)
        address, point = await self._active_tab.address(tab), await self._point(tab, action)
        if tab.dialog:
            view = await self._dialogs.view(tab, action, point)
            return view.model_copy(update={"address": address})
        # With `words`, a text has an element too.
        words = () if query.with_texts else None
        scope = WalkLimits(chars=_PAGE_CHARS, wants_all=True, words=words, wants_details=True)
        tree = await self._reader.tree(tab, scope)
        view, controls = view_of(tree), controls_in(tree)
        for key, control in controls.items():
            control.ref = self._refs.name_of(tab, key)
        view.address, view.controls = address, list(controls.values())
        if action:
            async with AsyncExitStack() as held, answering(tab):
                if node := await self._element(tab, action, point, held):
                    asked = node, "tree.reached", self._redaction.texts
                    token, *numbers = await self._browser.dom.ask(*asked)
                    by_number = {k.id: each for k, each in controls.items() if k.token == token}
                    view.target, view.highlighted, view.default_button = map(by_number.get, numbers)
                elif query.on_screen:
                    view.place = "browser"
        return view

    async def _point(self, tab: Tab, action: Action | PageAction | None) -> Point | None:
        """On the screen. None for keys, and for a reference."""
        if isinstance(action, PageAction):
            return action.point and (await self._viewport.of(tab)).to_screen(action.point)
        return self._pointed_at(action) if action else None

    def _pointed_at(self, action: Action) -> Point | None:
        if action.name in KEY_ACTIONS:
            return None
        at = action.coordinate
        return self._capture.scale.to_screen(at) if at else self._display.pointer()

    def _is_in_browser(self, action: Action) -> bool:
        display = self._display
        with suppress(ActionError):
            point = self._pointed_at(action)
            window = display.window_at(point) if point else display.window(display.active_window())
            return bool(window and self._browser.owns(window))
        return False

    async def _element(
        self, tab: Tab, action: Action | PageAction, point: Point | None, held: AsyncExitStack
    ) -> Node | None:
        """None if the action does not go to the page."""
        dom = self._browser.dom
        if isinstance(action, PageAction) and action.ref:
            found = self._refs.element(tab, action.ref, placed=False)
            return (await held.enter_async_context(found)).node
        if isinstance(action, PageAction) and not point:
            focus = await PageRoute(self._browser, tab).focus(held)
            return await dom.find(focus, "forms.lastLeft") or focus
        document = await held.enter_async_context(dom.document(tab, placed=bool(point)))
        if point:
            is_on_page = (await self._viewport.of(tab)).is_bare(point)
        else:
            is_on_page = await dom.ask(document, "places.hasFocus")
        return await dom.descend(document, point) if is_on_page else None
