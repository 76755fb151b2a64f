"""A folder that exists while one of the owner's commands runs, and what it gives that command.

It is made after the model's programs have been stopped, and is gone before they go on. So the model
can neither read the cookies, nor call `deskfleet-page`, nor put a program of its own in its place.
"""

import asyncio
import contextlib
import marshal
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from agent_pod.concurrency import first_of
from agent_pod.desktop import home_files
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError
from agent_pod.desktop.owner_commands import cookie_file, page_client, page_command
from agent_pod.desktop.owner_commands.page_command import PageAnswer
from agent_pod.desktop.shell.bash import PATH
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput, PageLoad
from deskfleet import limits
from deskfleet.schema.command_variables import COOKIES, OUTPUT_FILE

_COOKIES_NAME, _OUTPUT_NAME = "cookies.txt", "output"
_NEEDED_COOKIES_S = 25
_SPARE_COOKIES_S = 3
_SECRET_COOKIE_CHARS = 12
"""A shorter value is a setting, such as a language, and would match other text."""
_MAX_DOUBTS = 50


@contextlib.asynccontextmanager
async def command_folder(
    browser: Browser, output: str | None, *, needs_cookies: bool
) -> AsyncIterator["CommandFolder"]:
    """Raises ActionError."""
    async with contextlib.AsyncExitStack() as parts:
        try:
            made = tempfile.TemporaryDirectory(prefix=".command-", ignore_cleanup_errors=True)
            folder = CommandFolder(Path(parts.enter_context(made)), browser, output)
            await folder.fill(parts)
        except OSError as error:
            raise ActionError(f"The command's files could not be written: {error}") from None
        wait_s = _NEEDED_COOKIES_S if needs_cookies else _SPARE_COOKIES_S
        if (problem := await folder.share_cookies(wait_s)) and needs_cookies:
            raise ActionError(f"There is no {COOKIES}: {problem}.")
        yield folder


class CommandFolder:
    def __init__(self, path: Path, browser: Browser, output: str | None) -> None:
        self._path = path
        self._browser = browser
        self._output = None if output is None else output.encode(errors="replace")
        self._cookies = ""
        """As they were last written."""
        self._added_cookies = False
        self._cookie_values: set[str] = set()
        self._one_page = asyncio.Lock()
        self._calls: set[asyncio.Task[None]] = set()
        self._answers: dict[str, PageAnswer] = {}
        """By address, so that a page which is read again makes up for a failure."""

    async def fill(self, parts: contextlib.AsyncExitStack) -> None:
        address, program = self._path / "socket", self._path / "bin/deskfleet-page"
        words = [sys.executable, "-I", "-S", page_client.__file__, str(address)]
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        program.chmod(0o700)
        if self._output is not None:
            (self._path / _OUTPUT_NAME).write_bytes(self._output)
        parts.push_async_callback(self._end_calls)
        server = await asyncio.start_unix_server(self._accept, address, limit=limits.MIB)
        parts.callback(server.close)

    def variables(self, given: dict[str, str]) -> dict[str, str]:
        ours = {
            "PATH": f"{self._path / 'bin'}:{given.get('PATH', PATH)}",
            COOKIES: str(self._path / _COOKIES_NAME),
        }
        if self._output is not None:
            ours[OUTPUT_FILE] = str(self._path / _OUTPUT_NAME)
        return given | ours

    async def share_cookies(self, wait_s: float = _NEEDED_COOKIES_S) -> str | None:
        """Give the browser those that the command has written, and write the browser's."""
        call = self._browser.tabs.devtools.call
        try:
            async with asyncio.timeout(wait_s):
                if added := cookie_file.changed(self._cookies, self._cookies_in_file()):
                    await call("Storage.setCookies", cookies=added)
                    self._added_cookies = True
                cookies = (await call("Storage.getCookies"))["cookies"]
            self._cookies = cookie_file.written(cookies)
            # In one step, since another part of the command may be reading it.
            (self._path / "new").write_text(self._cookies)
            (self._path / "new").replace(self._path / _COOKIES_NAME)
        except (TimeoutError, DevToolsError, OSError) as error:
            return str(error) or "the browser does not answer"
        self._cookie_values.update(cookie["value"] for cookie in cookies)
        return None

    async def completed(self, output: CommandOutput) -> CommandOutput:
        """With what only this folder knows of the command, and with no cookie in its text."""
        if cookie_file.changed(self._cookies, self._cookies_in_file()):
            await self.share_cookies()
        answers = self._answers.values()
        output.text, output.errors = self._masked(output.text), self._masked(output.errors)
        output.unread_page = next((each.unread for each in answers if each.unread), None)
        output.page_doubts = [doubt for each in answers for doubt in each.doubts][:_MAX_DOUBTS]
        if self._output is not None and output.status == 0:
            output.new_output, output.output_problem = self._new_output()
        return output

    async def doubt_cookies(self) -> None:
        """Over HTTPS, nothing else sees that `curl` was sent to a sign-in page."""
        if self._added_cookies or cookie_file.changed(self._cookies, self._cookies_in_file()):
            return
        with contextlib.suppress(TimeoutError, DevToolsError, RecursionError):
            async with asyncio.timeout(_NEEDED_COOKIES_S):
                if not await self._browser.private_pages.is_signed_out():
                    return
        problem = f"it uses {COOKIES}, and the browser is not known to be signed in."
        self._answers[COOKIES] = PageAnswer(doubts=[PageLoad(url="", problem=problem)])

    def _new_output(self) -> tuple[str | None, str]:
        try:
            content = home_files.read_file(self._path, _OUTPUT_NAME)
            if content == self._output:
                return None, ""
            if len(content) > limits.OUTPUT_BYTES:
                return None, f"it is longer than {limits.OUTPUT_BYTES:,} bytes."
            return content.decode("utf-8-sig"), ""
        except UnicodeDecodeError:
            return None, "it is not UTF-8 text."
        except ActionError as error:
            return None, str(error)

    def _cookies_in_file(self) -> str:
        try:
            return home_files.read_file(self._path, _COOKIES_NAME).decode(errors="replace")
        except ActionError:
            return ""

    def _masked(self, text: str) -> str:
        for value in sorted(self._cookie_values, key=len, reverse=True):
            if len(value) >= _SECRET_COOKIE_CHARS:
                text = text.replace(value, "[cookie]")
        return text

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def serve() -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
                arguments = page_client.arguments_in(await reader.readline())
                # A program that has been killed has no use for its page.
                answer = await first_of(self._answer(arguments), reader.read())
                if isinstance(answer, PageAnswer):
                    writer.write(marshal.dumps((int(answer.status), answer.text, answer.complaint)))
                    await writer.drain()

        self._calls.add(call := asyncio.create_task(serve()))
        call.add_done_callback(self._calls.discard)

    async def _answer(self, arguments: list[str]) -> PageAnswer:
        try:
            options = page_command.read_options(arguments)
        except ActionError as error:
            self._answers[""] = page_command.unread(PageLoad(url="", problem=str(error)))
            return self._answers[""]
        async with self._one_page:
            unfinished = PageLoad(url=options.url, problem="it was stopped before it had a page.")
            self._answers[options.url] = page_command.unread(unfinished)
            await self.share_cookies(_SPARE_COOKIES_S)
            answer = await page_command.run(options, self._browser.private_pages)
            self._answers[options.url] = answer
            await self.share_cookies(_SPARE_COOKIES_S)
        return answer

    async def _end_calls(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
