"""The toolset's parts, for one session."""

from agent_pod.desktop.acting.performer import Performer
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.file_chooser.portal import FileChooserPortal
from agent_pod.desktop.screenshot_redaction import Redaction
from agent_pod.desktop.settling import Settling
from agent_pod.desktop.toolset.active_tab import ActiveTab
from agent_pod.desktop.toolset.keys import Keys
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
        redaction: Redaction,
        settling: Settling,
        performer: Performer,
        chooser: FileChooserPortal,
    ) -> None:
        self.active_tab = ActiveTab(display, browser)
        self.chooser = chooser
        self.keys = Keys(browser, self.active_tab, performer)
