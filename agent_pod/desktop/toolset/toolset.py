"""The toolset's parts, for one session."""

from agent_pod.desktop.acting.performer import Performer
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.control_lookup import ControlLookup
from agent_pod.desktop.file_chooser.portal import FileChooserPortal
from agent_pod.desktop.screenshot_redaction import Redaction
from agent_pod.desktop.settling import Settling
from agent_pod.desktop.toolset.active_tab import ActiveTab
from agent_pod.desktop.toolset.aiming import Aiming
from agent_pod.desktop.toolset.browser_ui import BrowserUi
from agent_pod.desktop.toolset.dialog_refs import DialogRefs
from agent_pod.desktop.toolset.evaluation import Evaluation
from agent_pod.desktop.toolset.form_targets import FormTargets
from agent_pod.desktop.toolset.forms import Forms
from agent_pod.desktop.toolset.keys import Keys
from agent_pod.desktop.toolset.last_screenshot import LastScreenshot
from agent_pod.desktop.toolset.mouse import Mouse
from agent_pod.desktop.toolset.navigation import Navigation
from agent_pod.desktop.toolset.observer import Observer
from agent_pod.desktop.toolset.page_logs import ConsoleLog, NetworkLog
from agent_pod.desktop.toolset.reader import Reader
from agent_pod.desktop.toolset.refs import Refs
from agent_pod.desktop.toolset.uploads import Uploads
from agent_pod.desktop.toolset.viewport import Viewport
from agent_pod.desktop.x11.capture import ScreenCapture
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop.x11.input import InputDevices


class Toolset:
    def __init__(
        self,
        display: Display,
        capture: ScreenCapture,
        devices: InputDevices,
        browser: Browser,
        controls: ControlLookup,
        redaction: Redaction,
        settling: Settling,
        performer: Performer,
        chooser: FileChooserPortal,
        accessibility_bus: str,
    ) -> None:
        self._tabs = browser.tabs
        self._devices = devices
        self._guard = performer.guard
        self._redaction = redaction
        self.active_tab = ActiveTab(display, browser, performer.guard)
        self.navigation = Navigation(browser, self.active_tab, settling, performer)
        self.evaluation = Evaluation(browser, settling, performer.guard)
        self.console = ConsoleLog(browser.tabs, lambda: redaction.texts)
        self.network = NetworkLog(browser.tabs, lambda: redaction.texts)
        self.refs = Refs(browser, redaction)
        self.reader = Reader(browser, redaction, self.refs)
        self.chooser = chooser
        self.keys = Keys(browser, performer)
        self._browser_ui = browser_ui = BrowserUi(
            display, browser, devices, settling, accessibility_bus
        )
        self.viewport = viewport = Viewport(
            display, capture, browser, redaction, self._guard, browser_ui
        )
        self.last_screenshot = last = LastScreenshot(capture, browser.tabs, viewport)
        aiming = Aiming(browser, redaction, settling, self.refs, last)
        self.mouse = Mouse(
            capture,
            devices,
            browser,
            controls,
            settling,
            performer,
            browser_ui,
            viewport,
            aiming,
            last,
        )
        targets = FormTargets(browser, self.refs, self.mouse, settling, performer)
        self.forms = Forms(browser, targets, redaction, performer)
        self.uploads = Uploads(browser, targets)
        self.dialogs = DialogRefs(
            capture, browser, settling, self._guard, self.refs, browser_ui, viewport, last
        )
        readers = self.active_tab, viewport, self.refs, self.reader, self.dialogs
        self.observer = Observer(display, capture, browser, redaction, *readers)

    async def note_seen(self) -> None:
        """What a screenshot does besides taking the pixels."""
        self._guard.note_screenshot()
        # The next press may open a dialog, after which the page cannot be asked.
        await self._redaction.boxes()

    async def to_show(self, tab_id: str | None) -> Tab | None:
        """The tab for a screenshot, in front. None if the browser has no tab."""
        return await self._uncovered(tab_id) if tab_id or self._tabs.open else None

    async def end_printing(self) -> None:
        """A page that prints would pass for one that hangs."""
        if await self._browser_ui.is_printing():
            await self._browser_ui.close()

    async def to_read(self, tab_id: str | None) -> Tab:
        await self.end_printing()
        return await self.active_tab.get(tab_id)

    async def to_act_on(self, tab_id: str | None) -> Tab:
        """Raises InputStoppedError too, such as at a dialog that the model has not seen."""
        with self._devices.letting_go_on_error():
            await self._guard.check()
            tab = await self._uncovered(tab_id)
            await self._guard.check()  # Closing a preview lets its page go on.
        return tab

    async def _uncovered(self, tab_id: str | None) -> Tab:
        tab = await self.active_tab.in_front(tab_id)
        await self._browser_ui.close()
        # A window that was opened only to print closes with its preview.
        return tab if tab in self._tabs.open else await self.active_tab.in_front(tab_id)
