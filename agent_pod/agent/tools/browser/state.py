"""The `browser_state` block of a result.

The API refuses a whole request for one block that breaks its rules, and the block stays in the
conversation. So every rule is kept here, whatever the desktop sends.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice

from agent_pod.agent.tools.base import Json
from agent_pod.desktop_protocol.browser_interface import BrowserState, OpenTab
from agent_pod.desktop_protocol.interface import ActionError, Download, DownloadState

_MAX_TABS = 100
_MAX_CHANGES = 200
_NAME_CHARS = 300
_URL_CHARS = 2000
"""Within the API's 4,096, even if it counts in UTF-16."""
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")
_LOGIN = re.compile(r"(?<=://)[^/?#]*@")
_AFTER_PATH = re.compile(r"[?#;].*|(?<=^data:)([^,;]*).*", re.DOTALL)
"""A query may be signed, and nothing tells which part of it is. A `data:` address is the file."""


class StateBlocks:
    """One for each attempt."""

    def __init__(self, mask: Callable[[str], str], shows_paths: bool) -> None:
        """`shows_paths` if another tool can read a download."""
        self._mask = mask
        self._shows_paths = shows_paths
        self._known: set[str] | None = None
        """The tabs that were open after the last call."""
        self._listed: set[str] = set()
        """Those of the last block."""
        self._reported: dict[str, set[DownloadState]] = {}

    def block(self, state: BrowserState, *, opened: str | None = None) -> Json:
        """Once for each call that succeeded. `opened` is the tab of a `new_tab`.

        Raises ActionError if that is no new tab.
        """
        if opened is not None and self._id(opened) in self._listed:
            raise ActionError("No new tab was opened. List the tabs.")
        tabs = self._tabs(state.tabs, opened)
        if opened is not None:
            new = [tab for tab in tabs if tab.get("active")]
        else:
            new = [t for t in tabs if self._known is not None and t["tab_id"] not in self._known]
        self._listed = {tab["tab_id"] for tab in tabs}
        self.note_tabs(state)
        changes = [{"type": "tab_opened", "tab_id": tab["tab_id"]} for tab in new]
        changes += islice(self._download_events(state.downloads), _MAX_CHANGES - len(changes))
        block = {"type": "browser_state", "tabs": tabs}
        return block | {"state_changes": changes} if changes else block

    def note_tabs(self, state: BrowserState) -> None:
        """The next call did not open these tabs. Downloads wait for its block."""
        self._known = self._listed | {self._id(tab.id) for tab in state.tabs}

    def _tabs(self, tabs: list[OpenTab], opened: str | None) -> list[Json]:
        by_id = {self._id(tab.id): tab for tab in tabs}
        if opened is not None:
            by_id.setdefault(active := self._id(opened), OpenTab(id=opened))
        else:
            active = max(by_id, key=lambda key: by_id[key].is_active, default="")
        listed = {active, *islice((key for key in by_id if key != active), _MAX_TABS - 1)}
        return [
            {"tab_id": key, "title": self._clean(tab.title, _NAME_CHARS), "url": self._url(tab.url)}
            | ({"active": True} if key == active else {})
            for key, tab in by_id.items()
            if key in listed
        ]

    def _download_events(self, downloads: list[Download]) -> Iterator[Json]:
        """Each counts as reported once it is taken."""
        for key, download in {self._id(each.id): each for each in downloads}.items():
            reported = self._reported.get(key, {DownloadState.ASKED})
            if download.state in reported or DownloadState.COMPLETED in reported:
                continue
            self._reported[key] = reported | {DownloadState.STARTED, download.state}
            url = self._url(_AFTER_PATH.sub(r"\1", self._mask(download.url)))
            event: Json = {"type": f"download_{download.state}", "download_id": key, "url": url}
            if download.state is DownloadState.COMPLETED:
                event["size_bytes"] = min(max(download.size, 0), 2**53)
                if self._shows_paths and download.path:
                    event["path"] = self._clean(f"~/{download.path}", _URL_CHARS)
            yield event

    def _id(self, given: str) -> str:
        return self._clean(given, _NAME_CHARS) or "unnamed"

    def _url(self, given: str) -> str:
        """The API shows a tab's address unquoted, so with spaces it could pass for a sentence."""
        cleaned = self._clean(_LOGIN.sub("", self._mask(given)), _URL_CHARS)
        return _cut(self._mask(re.sub(r"\s", "%20", cleaned)), _URL_CHARS)

    def _clean(self, given: str, most: int) -> str:
        """Masked before it is changed, and again in case the change has spelt a secret."""
        masked = self._mask(given)[: 4 * most]
        folded = "".join(" " if unicodedata.category(c) in _UNSEEN else c for c in masked)
        return _cut(self._mask(folded), most).strip()


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
