"""A desktop in memory: no X server, no processes, and a screen that changes with each action.

    desktop = FakeDesktop(on_action=lambda action: ...)
    desktop.actions     # every Action it did, in order
    desktop.calls       # (method, *arguments) of every call but `preview` and `died`

Hooks may be plain or async functions, and may raise ActionError. Attributes are there to be set.
"""

import asyncio
import fnmatch
import inspect
import io
from functools import lru_cache

from PIL import Image

from agent_pod.desktop_protocol.browser_interface import Aim, BrowserState, OpenTab
from agent_pod.desktop_protocol.interface import (
    ActionError,
    CommandOutput,
    Control,
    DesktopError,
    Done,
    LeftPages,
    Listing,
    PageLoad,
    Screenshot,
    SignInState,
    StaleScreenError,
)
from deskfleet.schema.lesson import PageView
from deskfleet.schema.session import BrowserSession


@lru_cache(maxsize=256)
def draw(scene: int, size: tuple[int, int], format: str = "PNG") -> bytes:
    """A white screen with `scene` in binary as 16 black or white stripes."""
    stripes = Image.new("1", (16, 1))
    stripes.putdata([not scene >> bit & 1 for bit in range(16)])
    image = stripes.resize(size)
    encoded = io.BytesIO()
    (image.convert("L") if format == "JPEG" else image).save(encoded, format)
    return encoded.getvalue()


async def _call(hook, *arguments):
    result = hook(*arguments) if hook else None
    return await result if inspect.isawaitable(result) else result


class FakeBrowser:
    """Its desktop's `calls` get ("browser", name, *arguments) for each call that could change."""

    def __init__(self, desktop):
        self._desktop = desktop
        self.aims: dict[str | tuple[int, int] | None, Aim] = {}
        """By reference, by point, and under None for the focus. Any other target is stale."""
        self.tabs = [OpenTab(id="tab_1", is_active=True)]
        self.page = 'button "Pay" [ref_1]'

    def _change(self, *call):
        self._desktop.calls.append(("browser", *call))
        self._desktop.scene += 1

    async def state(self):
        return BrowserState(tabs=self.tabs)

    async def navigate(self, tab, to):
        self._change("navigate", to)
        self.tabs[0].url = to
        return PageLoad(url=to, status=200)

    async def open_tab(self):
        self.tabs.append(OpenTab(id=f"tab_{len(self.tabs) + 1}"))
        return self.tabs[-1].id

    async def switch_tab(self, tab):
        self._desktop.scene += 1

    async def close_tab(self, tab):
        self._change("close_tab", tab)

    async def view(self, tab, region=None):
        return Screenshot(draw(self._desktop.scene, (1280, 700)), (1280, 700))

    async def read(self, tab, query=None):
        return self.page

    zoom, find, text, console, network = view, read, read, read, read

    async def observe(self, query):
        return PageView(unread="the desktop is a fake")

    async def aim(self, action):
        if aim := self.aims.get(action.ref or action.point):
            return aim
        raise ActionError(f"{action.ref} is stale.")

    async def act(self, action, part=None):
        if action.name != "scroll_to":
            self._change("act", action)
        return Done()

    async def evaluate(self, tab, expression, limit_s):
        self._change("evaluate", expression)
        return self.page


class FakeDesktop:
    def __init__(self, on_action=None, on_command=None, on_url=None):
        self.on_action = on_action
        self.on_command = on_command
        """Given (command, env) of `bash`, `run` and `launch`. May return a CommandOutput."""
        self.on_url = on_url
        self.browser = FakeBrowser(self)
        self.actions = []
        self.calls = []
        self.files: dict[str, bytes] = {}
        self.refused_files: list[str] = []
        self.controls: dict[tuple[int, int], Control] = {}
        self.focused = Control()
        self.notices = []
        self.downloads = []
        self.session = BrowserSession()
        self.left_pages = LeftPages()
        self.scene = 0
        """Change it to change the screen."""
        self.frozen = False
        """Actions leave the screen as it is."""
        self.stale = False
        """A checked action with a target raises StaleScreenError, until the next screenshot."""
        self.url = None
        self.size = (1280, 800)
        self.pointer = (0, 0)
        self.closed = False
        self.proxy_socket = None
        """Where its pod's proxy listens, once `tests.support.pods` has started it."""
        self._seen = None
        self._cause_of_death = None
        self._dead = asyncio.Event()

    def kill(self, cause="The browser died."):
        self._cause_of_death = cause
        self._dead.set()

    def _note(self, *call):
        if self._cause_of_death:
            raise DesktopError(self._cause_of_death)
        self.calls.append(call)

    async def _command(self, command, env, timeout_s):
        try:
            async with asyncio.timeout(timeout_s):
                output = await _call(self.on_command, command, env)
        except TimeoutError:
            return CommandOutput(text="", status=None)
        return output or CommandOutput(text="", status=0)

    async def configure(self, screen, screenshot_size, settle_ms, settings=None):
        self.settings = settings
        self._note("configure", screen, screenshot_size, settle_ms)
        self.size = tuple(screenshot_size)

    async def open_url(self, url):
        self._note("open_url", url)
        self.url = url
        page = await _call(self.on_url, url)
        return page if isinstance(page, PageLoad) else PageLoad(url=url, status=200)

    async def restore_session(self, session):
        self._note("restore_session")
        self.session = session

    async def page_wanted(self, start_url):
        return ""

    async def read_session(self):
        return self.session.model_copy(deep=True)

    async def sign_in_state(self, start_url, *, anew=False):
        return SignInState.UNKNOWN

    async def launch(self, command, env):
        self._note("launch", command, env)
        await self._command(command, env, None)

    def note_replay(self, *, running):
        pass

    def note_reply(self, *, running):
        pass

    async def act(self, action, *, check_target=True, part=None):
        self._note("act", action)
        if self.stale and check_target and action.coordinate:
            raise StaleScreenError("The screen has changed under the target.")
        self.actions.append(action)
        self.pointer = action.coordinate or self.pointer
        await _call(self.on_action, action)
        if action.name == "cursor_position":
            return Done(text=f"X={self.pointer[0]},Y={self.pointer[1]}")
        if action.name == "wait":
            await asyncio.sleep(action.duration or 0)
        elif not self.frozen:
            self.scene += 1
        return Done()

    async def screenshot(self):
        self._note("screenshot")
        self._seen, self.stale = self.scene, False
        return Screenshot(draw(self.scene, self.size), self.size)

    async def zoom(self, region):
        self._note("zoom", region)
        size = (region[2] - region[0], region[3] - region[1])
        if min(size) <= 0:
            raise ActionError("The region is empty.")
        return Screenshot(draw(self.scene, size), size)

    async def preview(self):
        return draw(self.scene, self.size, "JPEG")

    async def changed_since_screenshot(self, near=None):
        self._note("changed_since_screenshot")
        return self.scene != self._seen

    async def control_at(self, point):
        self._note("control_at", point)
        return self.controls.get(point or self.pointer, Control())

    async def focused_control(self):
        self._note("focused_control")
        return self.focused

    async def conceal(self, texts):
        self._note("conceal", texts)

    async def conceal_typed(self, *, by_pixels):
        self._note("conceal_typed", by_pixels)

    async def hand_over(self, withheld):
        self._note("hand_over", withheld)

    async def bash(self, command, timeout_s):
        self._note("bash", command)
        return await self._command(command, {}, timeout_s)

    async def restart_bash(self):
        self._note("restart_bash")

    async def edit(self, edit):
        self._note("edit", edit)
        if edit.command == "create":
            self.files[edit.path] = (edit.file_text or "").encode()
            return f"Created {edit.path}."
        return (await self.read_file(edit.path)).decode()

    async def run(self, command, env, timeout_s, *, strict=False, query=False, output=None):
        self._note("run", command, env)
        return await self._command(command, env, timeout_s)

    async def leave_pages(self, *, stay_signed_in):
        self._note("leave_pages", stay_signed_in)
        return self.left_pages

    async def unfinished_downloads(self):
        self._note("unfinished_downloads")
        return self.downloads

    async def write_file(self, path, content):
        self._note("write_file", path)
        self.files[path] = content

    async def list_files(self, patterns):
        self._note("list_files", patterns)
        sizes = {
            path: len(content)
            for path, content in self.files.items()
            if any(fnmatch.fnmatch(path, pattern) for pattern in patterns)
        }
        unmatched = [each for each in patterns if not fnmatch.filter(self.files, each)]
        return Listing(sizes=sizes, refused=self.refused_files, unmatched=unmatched)

    async def read_file(self, path):
        self._note("read_file", path)
        if path not in self.files:
            raise ActionError(f"There is no file {path}.")
        return self.files[path]

    def take_notices(self):
        taken, self.notices = self.notices, []
        return taken

    async def died(self):
        await self._dead.wait()
        return self._cause_of_death

    async def close(self):
        self.closed = True
