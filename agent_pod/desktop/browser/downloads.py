"""Downloads. Each arrives in a folder of ours, and enters `~/Downloads` only when it is whole.

Taking them over like this also ends every question that Chromium would ask about one.
"""

import asyncio
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePath

from agent_pod.desktop.browser.awaited_files import AwaitedFiles
from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.interception import Interception
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.notices import Notices
from agent_pod.desktop_protocol.interface import (
    DOWNLOADS,
    MAX_DOWNLOADS,
    PARTIAL_SUFFIX,
    Download,
    DownloadState,
    NoticeKind,
)

_URL_CHARS = 2000
_NAME_BYTES = 230
"""Leaves room for a number and the suffix of a partial file."""


def names_for(name: str) -> Iterator[str]:
    """The name itself, then `report (1).csv` and so on, as Chromium numbers them."""
    path = PurePath(name)
    suffix = f".tar{path.suffix}" if path.stem.endswith(".tar") else path.suffix[:20]
    stem = name.removesuffix(suffix).encode()[: _NAME_BYTES - len(suffix.encode())]
    for number in itertools.count():
        yield f"{stem.decode(errors='ignore')}{f' ({number})' if number else ''}{suffix}"


def makes_up_for(later: Download, earlier: Download) -> bool:
    """Whether it is the same file. One address, or one name, may stand for many."""
    same_size = bool(earlier.expected_size) and later.size == earlier.expected_size
    alike = (later.url == earlier.url, later.name == earlier.name, same_size)
    return later.state is DownloadState.COMPLETED and sum(alike) >= 2


class Downloads:
    def __init__(self, tabs: Tabs, interception: Interception, notices: Notices) -> None:
        self.by_id: dict[str, Download] = {}
        """Oldest first."""
        self._tabs = tabs
        self._notices = notices
        self._arrivals = Path(tempfile.mkdtemp(prefix=".downloads-", dir="/tmp"))
        self._awaited = AwaitedFiles(tabs, interception)
        self._delivering: set[asyncio.Task[None]] = set()
        self._in_order = asyncio.Lock()
        tabs.devtools.listeners.append(self._on_event)
        tabs.devtools.send(
            "Browser.setDownloadBehavior",
            behavior="allowAndName",
            downloadPath=str(self._arrivals),
            eventsEnabled=True,
        )

    def is_delivering(self) -> bool:
        return bool(self._delivering)

    def unfinished(self) -> list[Download]:
        """Those that failed or are on their way, unless a later one has brought the same file."""
        begun = list(self.by_id.values())
        missing = [
            each
            for index, each in enumerate(begun)
            if each.state is not DownloadState.COMPLETED
            and not any(makes_up_for(later, each) for later in begun[index + 1 :])
        ]
        asked = [
            Download(id=key, url=each.url[:_URL_CHARS], size=each.size, state=DownloadState.ASKED)
            for key, each in self._awaited.now().items()
        ]
        return [*missing, *asked][:MAX_DOWNLOADS]

    def _on_event(self, method: str, params: Json, _: str | None) -> None:
        if method == "Browser.downloadWillBegin":
            self._began(params)
        elif method == "Browser.downloadProgress" and params["guid"] in self.by_id:
            self._progressed(self.by_id[params["guid"]], params)

    def _began(self, params: Json) -> None:
        guid = params["guid"]
        if any(tab.target == params["frameId"] for tab in self._tabs.private):
            self._tabs.devtools.send("Browser.cancelDownload", guid=guid)
            return
        # The browser has already made a harmless name of what the page suggested.
        name = PurePath(params["suggestedFilename"]).name or "download"
        url = params["url"][:_URL_CHARS]
        self.by_id[guid] = Download(id=guid, url=url, name=name, state=DownloadState.STARTED)
        self._notices.add(NoticeKind.DOWNLOAD_STARTED, name)

    def _progressed(self, download: Download, params: Json) -> None:
        download.size = int(params["receivedBytes"])
        download.expected_size = int(params["totalBytes"]) or download.expected_size
        if params["state"] == "inProgress":
            # The browser's own list of downloads offers to resume one that failed.
            download.state = DownloadState.STARTED
        elif params["state"] == "canceled":
            self._ended(download, None)
        elif download.state is DownloadState.STARTED:
            delivering = asyncio.create_task(self._deliver(download))
            self._delivering.add(delivering)
            delivering.add_done_callback(self._delivering.discard)

    async def _deliver(self, download: Download) -> None:
        async with self._in_order:
            if download.state is DownloadState.STARTED:
                self._ended(download, await asyncio.to_thread(self._move, download))

    def _move(self, download: Download) -> str | None:
        """Its path in the home folder. None if it cannot be put there, as when that is full."""
        arrived, folder = self._arrivals / download.id, Path.home() / DOWNLOADS
        partial = folder / f"{download.id}{PARTIAL_SUFFIX}"
        try:
            folder.mkdir(exist_ok=True)
            shutil.move(arrived, partial)
            name = next(each for each in names_for(download.name) if not (folder / each).exists())
            partial.rename(folder / name)
        except OSError:
            for remains in filter(Path.is_file, (arrived, partial)):
                remains.unlink()
            return None
        return f"{DOWNLOADS}/{name}"

    def _ended(self, download: Download, path: str | None) -> None:
        self._notices.withdraw(NoticeKind.DOWNLOAD_STARTED, download.name)
        if path:
            download.state, download.path = DownloadState.COMPLETED, path
            self._notices.add(NoticeKind.DOWNLOAD_COMPLETED, f"~/{path}")
        elif download.state is not DownloadState.FAILED:
            download.state = DownloadState.FAILED
            self._notices.add(NoticeKind.DOWNLOAD_FAILED, download.name)
