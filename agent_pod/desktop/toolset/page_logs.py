"""What each tab has logged and requested. Nothing is kept unless the task asks for it."""

import json
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from agent_pod.desktop.browser.devtools import Json, headers_of
from agent_pod.desktop.browser.loading.load_problems import REFUSED_HEADER
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.toolset.evaluation import text_of, thrown_text
from agent_pod.desktop.toolset.tokens import without_tokens
from agent_pod.desktop_protocol.browser_interface import READ_CHARS
from agent_pod.desktop_protocol.interface import ActionError
from deskfleet.bounded_text import cut

_KEPT = 500
_LINE_CHARS = 1000


@dataclass
class _LogEntry:
    text: str
    request: str = ""
    began: float = 0
    outcome: str = ""
    is_open: bool = False


@dataclass
class _Unread:
    entries: deque[_LogEntry] = field(default_factory=lambda: deque(maxlen=_KEPT))
    count: int = 0


class _PageLog(ABC):
    def __init__(self, tabs: Tabs, secrets: Callable[[], Sequence[str]]) -> None:
        self._tabs = tabs
        self._secrets = secrets
        self._unread: WeakKeyDictionary[Tab, _Unread] = WeakKeyDictionary()

    def start(self) -> None:
        self._tabs.devtools.listeners.append(self._on_event)

    def read(self, tab: Tab) -> str:
        """The newest that fit. A request that is still open is given again once it has ended."""
        if self._on_event not in self._tabs.devtools.listeners:
            raise ActionError("This task does not record that.")
        unread = self._unread.pop(tab, _Unread())
        lines: list[str] = []
        room = READ_CHARS - 100
        for entry in reversed(unread.entries):
            line = f"{entry.text} {entry.outcome or 'pending'}" if entry.request else entry.text
            if (room := room - len(line) - 1) < 0:
                break
            lines.append(line)
        if left_out := unread.count - len(lines):
            lines.append(f"({left_out:,} earlier entries are left out.)")
        for entry in unread.entries:
            if entry.is_open:
                self._add(tab, entry)
        return "\n".join(reversed(lines)) or "Nothing since the last read."

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        if (tab := self._tabs.of_session(session)) and not tab.is_private:
            self._note(tab, method, params)

    @abstractmethod
    def _note(self, tab: Tab, method: str, params: Json) -> None: ...

    def _add(self, tab: Tab, entry: _LogEntry) -> None:
        unread = self._unread.setdefault(tab, _Unread())
        unread.entries.append(entry)
        unread.count += 1

    def _safe(self, text: str) -> str:
        return without_tokens(cut(text, _LINE_CHARS), self._secrets())


class ConsoleLog(_PageLog):
    def start(self) -> None:
        super().start()
        self._tabs.on_session.append(self._watch)
        for tab in self._tabs.open:
            for session in tab.sessions:
                self._watch(tab, session)

    def _watch(self, tab: Tab, session: str) -> None:
        if not tab.is_private:
            self._tabs.devtools.send("Runtime.enable", session)

    def _note(self, tab: Tab, method: str, params: Json) -> None:
        match method:
            case "Runtime.consoleAPICalled":
                level, text = params["type"], " ".join(map(_preview, params["args"]))
            case "Runtime.exceptionThrown":
                level, text = "uncaught", thrown_text(params["exceptionDetails"])
            case "Log.entryAdded":
                entry = params["entry"]
                level, text = entry["level"], f"{entry['text']} {entry.get('url', '')}".rstrip()
            case _:
                return
        # Quoted, so that a page cannot make one entry pass for two.
        self._add(tab, _LogEntry(f"{level}: {json.dumps(self._safe(text), ensure_ascii=False)}"))


class NetworkLog(_PageLog):
    """From the events that `Loading` has turned on, which itself forgets an answered request."""

    def _note(self, tab: Tab, method: str, params: Json) -> None:
        if not method.startswith("Network."):
            return
        key, entries = params.get("requestId"), self._unread.get(tab, _Unread()).entries
        entry = next((e for e in reversed(entries) if e.request == key and e.is_open), None)
        match method:
            case "Network.requestWillBeSent":
                if entry and "redirectResponse" in params:
                    _end(entry, _answer(params["redirectResponse"]), params)
                if (sent := params["request"])["url"].startswith("http"):
                    text = self._safe(f"{sent['method']} {sent['url']}")
                    self._add(tab, _LogEntry(text, str(key), params["timestamp"], is_open=True))
            case "Network.responseReceived" if entry:
                _end(entry, _answer(params["response"]), params)
            case "Network.loadingFailed" if entry:
                _end(entry, f"failed ({params['errorText']})", params)


def _answer(response: Json) -> str:
    if REFUSED_HEADER in headers_of(response):
        return "failed (the task may not reach this host)"
    return f"{response['status']} {cut(response['mimeType'], 100)}".rstrip()


def _end(entry: _LogEntry, outcome: str, params: Json) -> None:
    entry.outcome = f"{outcome} {(params['timestamp'] - entry.began) * 1000:.0f} ms"
    entry.is_open = False


def _preview(value: Json) -> str:
    """DevTools shortens a long text within an object, which could leave a part of a secret."""
    if "preview" not in value or value.get("subtype") not in (None, "array"):
        return text_of(value)
    shown = ((each["name"], each.get("value", "")) for each in value["preview"]["properties"])
    return "{" + ", ".join(f"{name}: {'…' if '…' in text else text}" for name, text in shown) + "}"
