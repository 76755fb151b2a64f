"""What the browser still has to finish when the model is done: downloads, and pages' last saves."""

import asyncio
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.pipeline.messages import quoted
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import DOWNLOADS, Desktop, Download, DownloadState
from agent_pod.event_loop import awake_time
from deskfleet.schema.record import EventKind
from deskfleet.schema.task import Task

DOWNLOADS_S = 600.0
DOWNLOADS_AFTER_FAILURE_S = 60.0
STALLED_S = 60.0
BEGINS_S = 6.0
"""Some pages count down to a download, or first ask their server whether the file is ready."""
_POLL_S = 0.1
_NAMED = 3
_NAME_CHARS = 150


def is_collected(download: Download, patterns: Sequence[str]) -> bool:
    """Whether `collect` would have taken it. One with no name yet might get any."""
    path = (DOWNLOADS, download.name or None)
    return any(_covers(PurePosixPath(pattern).parts, path) for pattern in patterns)


def _covers(pattern: Sequence[str], path: Sequence[str | None]) -> bool:
    if not pattern or not path:
        return not pattern  # A folder is collected with all that it holds.
    if pattern[0] == "**":
        return _covers(pattern[1:], path) or _covers(pattern, path[1:])
    matches = path[0] in (None, pattern[0]) or fnmatchcase(path[0] or "", pattern[0])
    return matches and _covers(pattern[1:], path[1:])


class LooseEnds:
    def __init__(
        self, task: Task, desktop: Desktop, attempt: RunningAttempt, secrets: Secrets
    ) -> None:
        self._patterns = task.collect
        self._has_commands = task.is_checked or bool(task.teardown)
        self._stays_signed_in = self._has_commands or bool(task.account)
        self._desktop = desktop
        self._attempt = attempt
        self._secrets = secrets
        self._downloads: list[Download] = []
        self._asked: set[str] | None = None
        """The requests that were open when the wait began, and still are."""
        self._page_remarks: list[str] = []
        self.screenshot: bytes | None = None
        """Of the pages as the model left them, since some clear themselves as they close."""

    @property
    def remarks(self) -> list[str]:
        """For a result that no check has verified."""
        begun = [each for each in self._downloads if each.name]
        unneeded = [each for each in begun if not is_collected(each, self._patterns)]
        return [*self._page_remarks, *map(self._unfinished, unneeded[:_NAMED])]

    async def finish(self) -> None:
        """The driver says that it is done."""
        attempt = self._attempt
        await attempt.has_the_desktop()
        with attempt.clock.stopped():
            if attempt.acted:
                await self._until_a_download_begins()
            await self.wait_for_downloads(DOWNLOADS_S)
            # What a person refused must not be saved this way, nor anything by an idle attempt.
            if attempt.acted and not attempt.denials:
                self.screenshot = (await self._desktop.screenshot()).png
                await attempt.has_the_desktop()
                await self._leave_pages()
                # A page's timer may have begun one meanwhile.
                await self.wait_for_downloads(DOWNLOADS_S)

    def resume(self, complaint: str) -> str:
        """The driver goes back to its work."""
        was_left, self.screenshot, self._page_remarks = self.screenshot, None, []
        note = "Before the check, each page was told that it was closing. Reload one that hangs."
        return f"{note} {complaint}" if was_left else complaint

    async def wait_for_downloads(self, limit_s: float) -> None:
        """Only for those that `collect` or a command may need, and only while bytes come."""
        began = moved = awake_time()
        progress, self._asked = None, None
        while True:
            await self._look()
            sizes = {each.id: each.size for each in self._downloads if self._is_awaited(each)}
            if sizes != progress:
                progress, moved = sizes, awake_time()
            if not sizes or awake_time() >= min(moved + STALLED_S, began + limit_s):
                return
            await asyncio.sleep(_POLL_S)

    async def missing_files(self) -> list[str]:
        """A sentence for each download that `collect` names and cannot have."""
        await self._look()
        missing = [each for each in self._downloads if is_collected(each, self._patterns)]
        return list(map(self._unfinished, missing))

    async def _until_a_download_begins(self) -> None:
        """If `collect` names one, and there is no sign of it."""
        wanted = [each for each in self._patterns if PurePosixPath(each).parts[:1] == (DOWNLOADS,)]
        deadline = awake_time() + BEGINS_S
        while wanted and awake_time() < deadline:
            has_begun = await self._desktop.unfinished_downloads()
            if has_begun or not (await self._desktop.list_files(wanted)).unmatched:
                return
            await asyncio.sleep(_POLL_S)

    async def _look(self) -> None:
        """What a page asks for later, as it refreshes itself, is none of the model's downloads."""
        found = await self._desktop.unfinished_downloads()
        asked = {each.id for each in found if each.state is DownloadState.ASKED}
        self._asked = asked if self._asked is None else self._asked & asked
        self._downloads = [each for each in found if each.id not in asked - self._asked]

    def _is_awaited(self, download: Download) -> bool:
        is_needed = self._has_commands or is_collected(download, self._patterns)
        return is_needed and download.state is not DownloadState.FAILED

    async def _leave_pages(self) -> None:
        left = await self._desktop.leave_pages(stay_signed_in=self._stays_signed_in)
        self._page_remarks = [
            *(["A page warned of unsaved changes as it closed."] if left.warns_of_changes else []),
            *(
                f"A page's last request, to {self._quoted(url)}, failed or got no answer."
                for url in list(dict.fromkeys(left.failed_requests))[:_NAMED]
            ),
            *(
                f"The page {self._quoted(url)} showed a dialog or hung, so it could not be closed."
                for url in left.stuck_pages[:_NAMED]
            ),
        ]
        for remark in self._page_remarks:
            self._attempt.note_event(EventKind.BROWSER, remark)

    def _unfinished(self, download: Download) -> str:
        if download.state is DownloadState.ASKED:
            return f"The browser was still waiting for {self._quoted(download.url)}."
        how = "failed" if download.state is DownloadState.FAILED else "did not finish"
        return f"The download of {self._quoted(download.name)} {how}."

    def _quoted(self, text: str) -> str:
        return quoted(self._secrets.mask(text).partition("?")[0][:_NAME_CHARS])
