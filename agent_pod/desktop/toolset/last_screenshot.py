"""Whether the desktop's last screenshot shows a control where it now is, for the timeline."""

from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.toolset.viewport import View, Viewport
from agent_pod.desktop.x11.capture import ScreenCapture
from agent_pod.screen import frames
from agent_pod.screen.frames import Frame
from agent_pod.screen.gestures import Box

_LABEL_REACH = 32
_FOCUS_RING = 6


class LastScreenshot:
    """Empty fields look alike, so the rest of a control's row, and its label, must match too."""

    def __init__(self, capture: ScreenCapture, tabs: Tabs, viewport: Viewport) -> None:
        self._tabs = tabs
        self._viewport = viewport
        self._capture = capture
        self._frame: Frame | None = None
        self._pages: dict[Tab, str] = {}
        self._addresses: dict[Tab, str] = {}
        self._front: Tab | None = None
        """As of the toolset's last look, since asking would slow every task's screenshots."""
        self._used: dict[str, Box] = {}
        """By reference: controls that it shows, and whose look the model has changed since."""

    def note(self) -> None:
        self._frame, self._used = self._capture.look(), {}
        self._pages, self._front = self._pages_now(), self._viewport.tab
        self._addresses = {tab: tab.address for tab in self._pages}

    def forget(self) -> None:
        """The page has scrolled."""
        self._frame = None

    def has_page_of(self, tab: Tab) -> bool:
        """Whether the tab has loaded no other since, nor have its scripts gone to one."""
        return self._pages.get(tab) == tab.document and self._addresses[tab] == tab.address

    def shows(self, view: View, box: Box, ref: str | None = None) -> bool:
        if not self._frame or self._pages != self._pages_now():
            return False
        if self._front in self._pages and self._front is not view.tab:
            return False
        is_known = ref is not None and self._used.get(ref) == box
        if not is_known and any(_overlap(box, each) for each in self._used.values()):
            return False
        left, top, right, bottom = view.page
        top, bottom = max(box[1] - _LABEL_REACH, top, 0), min(box[3] + _FOCUS_RING, bottom)
        if top >= bottom:
            return False
        used = [(x, y - top, r, b - top) for x, y, r, b in map(_widened, self._used.values())]
        rows = (each.rows(top, bottom) for each in (self._frame, self._capture.look()))
        then, now = (frames.blacked_out(each, used) for each in rows)
        if frames.differs_materially(then, now, (left, 0, right, bottom - top), set()):
            return False
        if ref:
            self._used[ref] = box
        return True

    def _pages_now(self) -> dict[Tab, str]:
        return {tab: tab.document for tab in self._tabs.open}


def _overlap(one: Box, other: Box) -> bool:
    """By more than the edge that neighbours share."""
    return all(min(one[a + 2], other[a + 2]) - max(one[a], other[a]) > _FOCUS_RING for a in (0, 1))


def _widened(box: Box) -> Box:
    return box[0] - _FOCUS_RING, box[1] - _FOCUS_RING, box[2] + _FOCUS_RING, box[3] + _FOCUS_RING
