"""The `Desktop` that the agent holds."""

from collections.abc import Awaitable, Callable
from typing import Any

from agent_pod.agent.desktop_client.browser import BrowserClient
from agent_pod.agent.desktop_client.checked_calls import CheckedCalls
from agent_pod.agent.desktop_client.connection import DesktopConnection
from agent_pod.agent.desktop_client.forecast import SettingsForecast
from agent_pod.desktop_protocol.interface import (
    LOADING_CAP_S,
    MAX_DOWNLOADS,
    CommandOutput,
    Control,
    Done,
    Download,
    Edit,
    LeftPages,
    Listing,
    Notice,
    PageError,
    PageLoad,
    Place,
    Screenshot,
    SignInState,
    Size,
    TaskSettings,
    TextPart,
    input_limit_s,
)
from deskfleet.schema.actions import Action, Point
from deskfleet.schema.session import BrowserSession

START_S = 120.0
_COOKIES_S = 60


class DesktopClient:
    def __init__(
        self,
        connection: DesktopConnection,
        forecast: SettingsForecast,
        after_close: Callable[[], Awaitable[None]],
    ) -> None:
        self._connection = connection
        self._forecast = forecast
        self._after_close = after_close
        self._calls = CheckedCalls(connection)
        self.browser = BrowserClient(self._calls)

    async def start(self) -> None:
        forecast = self._forecast
        try:
            _, compiled = await self._connection.call(
                "start", expected=forecast.expected, body=forecast.compiled_locale, needs_s=START_S
            )
            forecast.compiled_locale = forecast.compiled_locale or compiled
        except BaseException:
            await self.close()
            raise

    async def configure(
        self,
        screen: Size,
        screenshot_size: Size,
        settle_ms: int,
        settings: TaskSettings | None = None,
    ) -> None:
        given: dict[str, Any] = {"screen": screen, "screenshot_size": screenshot_size}
        settings = settings or TaskSettings()
        await self._connection.call("configure", **given, settings=settings, needs_s=START_S)
        self._forecast.note(settings.at_start(screen))
        self._calls.screenshot_size = screenshot_size
        self._calls.minimum_delay_s = settle_ms / 1000

    async def open_url(self, url: str) -> PageLoad:
        page = await self._calls.ask(PageLoad, "open_url", url=url, needs_s=START_S)
        if page.problem:
            self._connection.tell("let_go")
            raise PageError(page)
        await self._calls.settle()
        return page

    async def restore_session(self, session: BrowserSession) -> None:
        await self._connection.call("restore_session", session=session, needs_s=_COOKIES_S)

    async def page_wanted(self, start_url: str) -> str:
        return await self._calls.ask(str, "page_wanted", start_url=start_url)

    async def read_session(self) -> BrowserSession:
        return await self._calls.ask(BrowserSession, "read_session")

    async def sign_in_state(self, start_url: str, *, anew: bool = False) -> SignInState:
        given: dict[str, Any] = {"start_url": start_url, "anew": anew, "needs_s": _COOKIES_S}
        state = await self._calls.ask(str, "sign_in_state", **given)
        return next((each for each in SignInState if each == state), SignInState.UNKNOWN)

    async def launch(self, command: str, env: dict[str, str]) -> None:
        await self._connection.call("launch", command=command, env=env, needs_s=START_S)
        await self._calls.settle()

    async def act(
        self, action: Action, *, check_target: bool = True, part: TextPart | None = None
    ) -> Done:
        if action.name == "wait":
            seconds = 1 if action.duration is None else action.duration
            await self._connection.call("pause", seconds=seconds, needs_s=seconds + LOADING_CAP_S)
            self._calls.never_rested = False
            return Done()
        given: dict[str, Any] = {"action": action, "by_model": check_target}
        given["part"] = part or TextPart()
        if action.name == "cursor_position":
            return Done(await self._calls.ask(str, "act", **given))
        limit_s = input_limit_s(action)
        return await self._calls.input("act", limit_s, by_person=not check_target, **given)

    def note_reply(self, *, running: bool) -> None:
        self._connection.tell("note_reply", running=running)

    def note_replay(self, *, running: bool) -> None:
        self._connection.tell("note_replay", running=running)

    async def screenshot(self) -> Screenshot:
        seen = await self._calls.screenshot("screenshot")
        if seen.size != self._calls.screenshot_size:
            self._connection.fail("The desktop sent a screenshot of the wrong size.")
        return seen

    async def zoom(self, region: tuple[int, int, int, int]) -> Screenshot:
        return Screenshot(*await self._calls.image("PNG", "zoom", region=region))

    async def preview(self) -> bytes:
        jpeg, _ = await self._calls.image("JPEG", "preview")
        return jpeg

    async def changed_since_screenshot(self, near: Place | None = None) -> bool:
        return await self._calls.ask(bool, "changed_since_screenshot", near=near)

    async def control_at(self, point: Point | None) -> Control:
        return await self._calls.ask(Control, "control_at", point=point)

    async def focused_control(self) -> Control:
        return await self._calls.ask(Control, "focused_control")

    async def conceal(self, texts: list[str]) -> None:
        await self._connection.call("conceal", texts=texts)

    async def conceal_typed(self, *, by_pixels: bool) -> None:
        await self._connection.call("conceal_typed", by_pixels=by_pixels)

    async def bash(self, command: str, timeout_s: float) -> CommandOutput:
        return await self._calls.ask(
            CommandOutput, "bash", command=command, timeout_s=timeout_s, needs_s=timeout_s
        )

    async def restart_bash(self) -> None:
        await self._connection.call("restart_bash")

    async def edit(self, edit: Edit) -> str:
        return await self._calls.ask(str, "edit", edit=edit)

    async def run(
        self,
        command: str,
        env: dict[str, str],
        timeout_s: float,
        *,
        strict: bool = False,
        query: bool = False,
        output: str | None = None,
    ) -> CommandOutput:
        given = {"command": command, "env": env, "timeout_s": timeout_s, "strict": strict}
        given |= {"query": query, "output": output}
        return await self._calls.ask(CommandOutput, "run", **given, needs_s=timeout_s + _COOKIES_S)

    async def hand_over(self, withheld: list[str]) -> None:
        await self._connection.call("hand_over", withheld=withheld)

    async def leave_pages(self, *, stay_signed_in: bool) -> LeftPages:
        return await self._calls.ask(
            LeftPages, "leave_pages", stay_signed_in=stay_signed_in, needs_s=START_S
        )

    async def unfinished_downloads(self) -> list[Download]:
        return (await self._calls.ask(list[Download], "unfinished_downloads"))[:MAX_DOWNLOADS]

    async def write_file(self, path: str, content: bytes) -> None:
        await self._connection.call("write_file", path=path, body=content)

    async def list_files(self, patterns: list[str]) -> Listing:
        return await self._calls.ask(Listing, "list_files", patterns=patterns)

    async def read_file(self, path: str) -> bytes:
        _, content = await self._connection.call("read_file", path=path)
        return content

    def take_notices(self) -> list[Notice]:
        notices = list(self._connection.notices)
        self._connection.notices.clear()
        return notices

    async def died(self) -> str:
        return await self._connection.died()

    async def close(self) -> None:
        await self._connection.close()
        await self._after_close()
