"""What the desktop's server does for the agent. Each public method is one call."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from agent_pod.desktop import certificates, home_files
from agent_pod.desktop.acting.guard import Reach
from agent_pod.desktop.browser.profile import Profile
from agent_pod.desktop.browser_operations import BrowserOperations
from agent_pod.desktop.editor import Editor
from agent_pod.desktop.isolation import host_names
from agent_pod.desktop.isolation.plain_tcp import PlainTcp
from agent_pod.desktop.isolation.proxy_forwarder import PROXY_ADDRESS, PROXY_URL
from agent_pod.desktop.notices import Notices
from agent_pod.desktop.owner_commands.command_folder import command_folder
from agent_pod.desktop.region import Region
from agent_pod.desktop.session import Session
from agent_pod.desktop.shell.bash import Shell
from agent_pod.desktop.shell.owner_isolation import OwnerIsolation
from agent_pod.desktop.x11.clipboard import Clipboard
from agent_pod.desktop_protocol.interface import (
    DOWNLOADS,
    CommandOutput,
    Control,
    DesktopError,
    Download,
    Edit,
    LeftPages,
    Listing,
    PageLoad,
    Place,
    SignInState,
    Size,
    StartSettings,
    TaskSettings,
    TextPart,
    input_limit_s,
)
from agent_pod.desktop_protocol.requirements import CONFIG, PATH, POLICY_PATH, missing_programs
from agent_pod.screen import frames, gestures
from agent_pod.screen.changes import ANYWHERE, Watched
from agent_pod.screen.gestures import Box, Scale
from deskfleet.schema.actions import Action, Point
from deskfleet.schema.command_variables import COOKIES
from deskfleet.schema.session import BrowserSession


class Operations:
    _session: Session
    _shell: Shell

    def __init__(self, on_death: Callable[[str], None], *, browser_sandbox: bool) -> None:
        self._on_death = on_death
        self._browser_sandbox = browser_sandbox
        self.notices = Notices()
        self._home = Path.home()
        self._editor = Editor(self._home)
        self._owners = OwnerIsolation(self._home)
        self._env: dict[str, str] = {}
        self._profile = Profile()
        self._input_lock = asyncio.Lock()
        """Held while the mouse and keyboard are in use, or the screen is being replaced."""
        self._ready = asyncio.Event()
        self.browser = BrowserOperations(lambda: self._session.toolset, self._input_lock)

    async def start(self, expected: StartSettings, body: bytes = b"") -> bytes:
        """`body` is the expected locale, if an earlier desktop compiled it. If not, gives that."""
        if problems := missing_programs(sandboxed=False):
            raise DesktopError(" ".join(problems))
        if not POLICY_PATH.exists():
            raise DesktopError(f"Copy {CONFIG / 'chromium-policy.json'} to {POLICY_PATH}.")
        self._env = _prepare_home(self._home)
        self._scratch = Path(self._env["XDG_RUNTIME_DIR"])
        host_names.serve()
        self._plain_tcp = PlainTcp(self._scratch, PROXY_ADDRESS)
        self._env |= self._plain_tcp.variables
        if bundle := os.environ.get("DESKFLEET_CA_BUNDLE"):
            variables, pins = certificates.trust(Path(bundle), self._home, self._scratch)
            self._env |= variables
            self._profile = Profile(pins=pins)
        self._shell = Shell(self._home, self._env)
        self._region = Region(self._scratch)
        if body:
            self._region.unpack_locale(body)
        await self._start_session(expected, await self._region_variables(expected))
        return self._region.pack_locale() if expected.locale and not body else b""

    async def configure(self, screen: Size, screenshot_size: Size, settings: TaskSettings) -> None:
        async with self._input_lock:
            self._plain_tcp.allow(settings.allow_hosts)
            region = await self._region_variables(wanted := settings.at_start(screen))
            self._shell.add_variables(region)
            if identity := settings.identity:
                await asyncio.to_thread(certificates.add_identity, identity.pkcs12, self._home)
                self._profile = replace(self._profile, identity_hosts=identity.hosts)
            if identity or wanted != self._started_with:
                self._ready.clear()
                await self._session.stop()
                await self._start_session(wanted, region)
            self._session.capture.scale = Scale(screen, screenshot_size)
            if settings.records_console:
                self._session.toolset.console.start()
            if settings.records_network:
                self._session.toolset.network.start()
            if settings.login:
                await self._session.browser.sign_in_with(settings.login)

    async def open_url(self, url: str) -> PageLoad:
        async with self._input_lock, self._session.settling.acting(by_model=False):
            self._session.performer.guard.note_step(Reach.ANYTHING)
            return await self._session.browser.open(url)

    async def restore_session(self, session: BrowserSession) -> None:
        async with self._input_lock, self._session.settling.acting(by_model=False):
            await self._session.browser.site_session.restore(session)

    async def page_wanted(self, start_url: str) -> str:
        return self._session.browser.site_session.page_wanted(start_url)

    async def read_session(self) -> BrowserSession:
        return await self._session.browser.site_session.read()

    async def sign_in_state(self, start_url: str, anew: bool) -> SignInState:
        display, browser = self._session.display, self._session.browser
        if anew:
            return await browser.site_session.state_of_start_page(start_url)
        state = await browser.site_session.state(start_url)
        # Input could reach another program's window.
        if state.is_signing_in and not all(
            map(browser.owns, map(display.window, display.windows()))
        ):
            return SignInState.UNKNOWN
        return state

    async def launch(self, command: str, env: dict[str, str]) -> None:
        async with self._input_lock, self._session.settling.acting(by_model=False):
            self._session.performer.guard.note_step(Reach.ANYTHING)
            await self._session.launch(command, env)

    async def act(self, action: Action, by_model: bool, part: TextPart) -> str:
        async with self._input_lock:
            capture, devices = self._session.capture, self._session.devices
            pointer, performer = self._session.display.pointer(), self._session.performer
            if action.name == "cursor_position":
                return "X={}, Y={}".format(*capture.scale.to_screenshot(pointer))
            self._session.toolset.chooser.cancels = False
            if action.name == "type" and action.paste and not by_model:
                async with self._session.settling.acting(by_model=False):
                    await self._paste(action)
                return ""
            with devices.letting_go_on_error():
                gesture = gestures.plan(action, capture.scale, pointer)
                if by_model:
                    await performer.check(gesture)
                    capture.refuse_stale(gesture, capture.scale.to_screenshot)
            if by_model:
                await performer.perform(gesture, part, input_limit_s(action))
            else:
                async with self._session.settling.acting(by_model=False):
                    await devices.perform(gesture)
            return ""

    async def _paste(self, action: Action) -> None:
        display = self._session.display
        await Clipboard(display, self._session.devices).paste(
            action.text or "",
            unless_filled=action.paste == "clipboard",
            in_browser=self._session.browser.owns(display.window(display.active_window())),
        )

    async def settle(self, by_person: bool) -> bool:
        return await self._session.performer.settle(by_person=by_person)

    async def note_reply(self, running: bool) -> None:
        self._session.performer.guard.note_reply(running)
        if running:
            # The agent now records its step, which takes about as long.
            self._session.browser.timers.start_ahead()

    async def note_replay(self, running: bool) -> None:
        self._session.settling.minds_pixels = not running

    async def pause(self, seconds: float) -> None:
        await self._session.settling.pause(seconds)

    async def is_loading(self) -> bool:
        return await self._session.settling.is_loading()

    async def let_go(self) -> None:
        self._session.devices.let_go()
        self._session.settling.end_action()

    async def screenshot(self) -> bytes:
        self._session.performer.guard.note_screenshot()
        hidden = await self._session.redaction.boxes()
        self._session.toolset.last_screenshot.note()
        return await self._session.capture.screenshot(hidden)

    async def zoom(self, region: Box) -> bytes:
        capture = self._session.capture
        box = capture.scale.region_to_screen(region)
        return await asyncio.to_thread(
            frames.zoomed_png, await self._look(), box, capture.scale.screenshot_size
        )

    async def preview(self) -> bytes:
        await self._ready.wait()
        screenshot_size = self._session.capture.scale.screenshot_size
        return await asyncio.to_thread(frames.jpeg, await self._look(), screenshot_size)

    async def changed_since_screenshot(self, near: Place | None) -> bool:
        capture, watched = self._session.capture, None
        if near:
            point = None if near == "focus" else capture.scale.to_screen(near)
            is_same_page = self._session.toolset.last_screenshot.has_page_of
            watched = await self._session.controls.form_at(point, is_same_page)
        return await capture.has_changed(watched or Watched([ANYWHERE]))

    async def control_at(self, point: Point | None) -> Control:
        screen = self._session
        at = screen.display.pointer() if point is None else screen.capture.scale.to_screen(point)
        return await screen.controls.at(at)

    async def focused_control(self) -> Control:
        return await self._session.controls.focused()

    async def conceal(self, texts: list[str]) -> None:
        self._session.redaction.add_texts(texts)

    async def conceal_typed(self, by_pixels: bool) -> None:
        await self._session.redaction.note_typed(by_pixels=by_pixels)

    async def bash(self, command: str, timeout_s: float) -> CommandOutput:
        return await self._shell.bash(command, timeout_s)

    async def restart_bash(self) -> None:
        await self._shell.restart()

    async def edit(self, edit: Edit) -> str:
        return await asyncio.to_thread(self._editor.apply, edit)

    async def run(
        self,
        command: str,
        env: dict[str, str],
        timeout_s: float,
        strict: bool,
        query: bool,
        output: str | None,
    ) -> CommandOutput:
        needs_cookies = self._owners.mentions(command, COOKIES)
        async with (
            self._owners.running_command(),
            command_folder(self._session.browser, output, needs_cookies=needs_cookies) as folder,
        ):
            self._plain_tcp.restore()  # The model could have sent a check's connections elsewhere.
            env = folder.variables(env)
            if query:
                ended = await self._shell.query(command, env, timeout_s)
                if needs_cookies:
                    await folder.doubt_cookies()
            else:
                ended = await self._shell.run(command, env, timeout_s, strict=strict)
            return await folder.completed(ended)

    async def hand_over(self, withheld: list[str]) -> None:
        self._owners.hand_over(withheld, self._session.window_manager.process.pid)

    async def leave_pages(self, stay_signed_in: bool) -> LeftPages:
        async with self._input_lock:
            self._session.settling.stop_preparing()
            return await self._session.leaving.leave(stay_signed_in=stay_signed_in)

    async def unfinished_downloads(self) -> list[Download]:
        return self._session.browser.downloads.unfinished()

    async def write_file(self, path: str, body: bytes = b"") -> None:
        await asyncio.to_thread(home_files.write_file, self._home, path, body)

    async def list_files(self, patterns: list[str]) -> Listing:
        return await asyncio.to_thread(home_files.list_files, self._home, patterns)

    async def read_file(self, path: str) -> bytes:
        return await asyncio.to_thread(home_files.read_file, self._home, path)

    async def _region_variables(self, settings: StartSettings) -> dict[str, str]:
        return await asyncio.to_thread(self._region.variables, settings.timezone, settings.locale)

    async def _look(self) -> frames.Frame:
        hidden = await self._session.redaction.boxes()
        return frames.blacked_out(self._session.capture.look(), hidden)

    async def _start_session(self, settings: StartSettings, region: dict[str, str]) -> None:
        self._started_with, profile = settings, replace(self._profile, locale=settings.locale)
        self._session = Session(settings.screen, self._env | region, self.notices, self._on_death)
        await self._session.start(profile, browser_sandbox=self._browser_sandbox)
        self._ready.set()


def _prepare_home(home: Path) -> dict[str, str]:
    """Prepare the home folder, and return the only variables that the desktop's programs get."""
    scratch = Path(tempfile.mkdtemp(prefix=".desktop-", dir="/tmp"))
    (home / DOWNLOADS).mkdir(exist_ok=True)
    (scratch / "config/gtk-3.0").mkdir(parents=True)
    shutil.copyfile(CONFIG / "gtk.ini", scratch / "config/gtk-3.0/settings.ini")
    bus = f"unix:path={scratch / 'bus'}"
    return {
        "HOME": str(home),
        "PATH": PATH,
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "SHELL": "/bin/bash",
        "DISPLAY": ":0",
        "BROWSER": str(scratch / "browser"),
        "XDG_RUNTIME_DIR": str(scratch),
        "XDG_CACHE_HOME": str(scratch / "cache"),
        "XDG_CONFIG_DIRS": f"{scratch / 'config'}:/etc/xdg",
        "DBUS_SESSION_BUS_ADDRESS": bus,
        "AT_SPI_BUS_ADDRESS": bus,
        "ACCESSIBILITY_ENABLED": "1",
        "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1",
        "GSETTINGS_BACKEND": "memory",
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), PROXY_URL),
    }
