"""The toolset's mouse: X input, as the computer toolset's is, but only onto the page."""

from agent_pod.desktop.acting.performer import Performer
from agent_pod.desktop.control_lookup import ControlLookup
from agent_pod.desktop.toolset.active_tab import ActiveTab
from agent_pod.desktop.toolset.viewport import Viewport
from agent_pod.desktop.x11 import gestures
from agent_pod.desktop.x11.capture import ScreenCapture
from agent_pod.desktop.x11.gestures import Gesture, Scale
from agent_pod.desktop_protocol.browser_interface import Aim, PageAction
from agent_pod.desktop_protocol.interface import ActionError, TextPart
from deskfleet.schema.actions import Action, Point


class Mouse:
    def __init__(
        self,
        capture: ScreenCapture,
        controls: ControlLookup,
        performer: Performer,
        active_tab: ActiveTab,
        viewport: Viewport,
    ) -> None:
        self._capture = capture
        self._controls = controls
        self._performer = performer
        self._active_tab = active_tab
        self._viewport = viewport

    async def aim(self, action: PageAction) -> Aim:
        _, points = await self._plan(action)
        return Aim(
            controls=[await self._controls.at(point) for point in points],
            points=[list(self._capture.scale.to_screenshot(point)) for point in points],
        )

    async def act(self, action: PageAction) -> str:
        gesture, _ = await self._plan(action)
        await self._performer.perform(gesture, TextPart(), action.limit_s())
        return ""

    async def _plan(self, action: PageAction) -> tuple[Gesture, list[Point]]:
        if action.point is None:
            raise ActionError(f"{action.name} needs a target.")
        view = await self._viewport.of(await self._active_tab.in_front(action.tab))
        points = [view.to_screen(point) for point in (action.start, action.point) if point]
        given = action.model_dump(include={"name", "text", "scroll_direction", "scroll_amount"})
        start = points[0] if action.start else None
        screen = self._capture.scale.screen
        gesture = gestures.plan(
            Action(**given, coordinate=points[-1], start_coordinate=start),
            Scale(screen, screen),
            points[-1],
        )
        await self._performer.check(gesture)
        self._capture.refuse_stale(gesture, view.from_screen)
        return gesture, points
