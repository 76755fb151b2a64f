"""The `browser_state` block of a browser result: its rules, and the text that the model reads."""

import json
import re

from deskfleet.standin.api_rules.errors import require
from deskfleet.standin.api_rules.parameters import TAB_MEMBERS, Json, only_fields

_MOST_TABS, _MOST_CHANGES, _LONGEST_STRING = 100, 200, 4096
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# The required fields of each type, then its optional ones.
_CHANGE_FIELDS = {
    "tab_opened": (("tab_id",), ()),
    "download_started": (("download_id", "url"), ()),
    "download_completed": (("download_id", "url"), ("path", "size_bytes")),
    "download_failed": (("download_id", "url"), ("error",)),
}


class BrowserStates:
    """Reads one request's results in order, since a state may depend on those before it."""

    def __init__(self) -> None:
        self._shown_tabs: list[Json] | None = None
        self._open_tabs: set[str] = set()
        self._download_events: set[tuple[str, str]] = set()

    def read(self, call: Json, parts: list[Json], path: str) -> str:
        """Checks the content of a successful result, and gives what the API adds to its text."""
        kinds, member = [part["type"] for part in parts], call["name"]
        is_browser = call.get("toolset_name") == "browser"
        if is_browser and member in TAB_MEMBERS:
            require(
                kinds == ["browser_state"],
                f"{path}.content: a result of '{member}' must be exactly one `browser_state` block",
            )
        if "browser_state" not in kinds:
            return ""
        require(is_browser, f"{path}: `browser_state` is only for results of the browser toolset")
        require(kinds.count("browser_state") == 1, f"{path}: at most one `browser_state` block")
        index = kinds.index("browser_state")
        state, path = parts[index], f"{path}.content.{index}"
        tabs, changes = state["tabs"], state.get("state_changes")
        _check_tabs(tabs, f"{path}.tabs")
        if changes is not None:
            _check_changes(changes, tabs, f"{path}.state_changes")
        changes = changes or []
        self._check_against_earlier(tabs, changes, f"{path}.state_changes")
        paragraphs = ["\n".join(_download_line(c) for c in changes if "download_id" in c)]
        if member in TAB_MEMBERS:
            _check_tab_call(call, tabs, changes, path)
            paragraphs.insert(0, _tab_call_text(call, tabs))
        elif member != "zoom" and "text" in kinds:
            paragraphs.append(self._footer(call, tabs))
        return "\n\n".join(filter(None, paragraphs))

    def _check_against_earlier(self, tabs: list[Json], changes: list[Json], path: str) -> None:
        for change in changes:
            if change["type"] == "tab_opened":
                is_new = change["tab_id"] not in self._open_tabs
                require(is_new, f"{path}: an earlier result lists '{change['tab_id']}' as open")
            else:
                event = (change["type"], change["download_id"])
                require(event not in self._download_events, f"{path}: {event} was reported before")
                self._download_events.add(event)
        self._open_tabs = {tab["tab_id"] for tab in tabs}

    def _footer(self, call: Json, tabs: list[Json]) -> str:
        tab_id = call["input"].get("tab_id") or _active(tabs).get("tab_id")
        if not tab_id or tabs == self._shown_tabs:
            return ""
        self._shown_tabs = tabs
        heading = ["Tab Context:", f"- Executed on tab_id: {tab_id}", "- Available tabs:"]
        return "\n".join([*heading, *map(_tab_line, tabs)])


def _active(tabs: list[Json]) -> Json:
    return next((tab for tab in tabs if tab.get("active")), {})


def _check_string(holder: Json, name: str, path: str) -> None:
    value, path = holder[name], f"{path}.{name}"
    require(isinstance(value, str), f"{path}: Input should be a valid string")
    require(value or not name.endswith("_id"), f"{path}: must not be empty")
    require(len(value) <= _LONGEST_STRING, f"{path}: at most {_LONGEST_STRING} characters")
    require(
        not _CONTROL_CHARACTER.search(value),
        f"{path}: must not contain control characters, or line or paragraph separators",
    )


def _check_tabs(tabs: list[Json], path: str) -> None:
    require(isinstance(tabs, list), f"{path}: Input should be a valid list")
    require(len(tabs) <= _MOST_TABS, f"{path}: at most {_MOST_TABS} tabs")
    for index, tab in enumerate(tabs):
        where = f"{path}.{index}"
        only_fields(tab, ("tab_id", "title", "url", "active"), where)
        for name in ("tab_id", "title", "url"):
            _check_string(tab, name, where)
        require(isinstance(tab.get("active", False), bool), f"{where}.active: must be a boolean")
    require(len({tab["tab_id"] for tab in tabs}) == len(tabs), f"{path}: `tab_id` must be unique")
    active = sum(tab.get("active", False) for tab in tabs)
    require(active == 1 or not tabs, f"{path}: exactly one tab must be active, not {active}")


def _check_changes(changes: list[Json], tabs: list[Json], path: str) -> None:
    require(changes, f"{path}: must not be empty; omit it when there is nothing to report")
    require(len(changes) <= _MOST_CHANGES, f"{path}: at most {_MOST_CHANGES} changes")
    reported: set[tuple[str, str]] = set()
    for index, change in enumerate(changes):
        where = f"{path}.{index}"
        require(change["type"] in _CHANGE_FIELDS, f"{where}.type: '{change['type']}' is unknown")
        required, optional = _CHANGE_FIELDS[change["type"]]
        only_fields(change, ("type", *required, *optional), where)
        for name in (*required, *(name for name in optional if change.get(name) is not None)):
            if name == "size_bytes":
                is_size = type(change[name]) is int and change[name] >= 0
                require(is_size, f"{where}.{name}: must be an integer, 0 or more")
            else:
                _check_string(change, name, where)
        id_name = required[0]
        subject = (id_name, change[id_name])
        require(subject not in reported, f"{where}: at most one change for each `{id_name}`")
        reported.add(subject)
        if id_name == "tab_id":
            is_listed = any(tab["tab_id"] == change["tab_id"] for tab in tabs)
            require(is_listed, f"{where}.tab_id: an opened tab must be listed in `tabs`")


def _check_tab_call(call: Json, tabs: list[Json], changes: list[Json], path: str) -> None:
    if call["name"] == "new_tab":
        require(
            [c["tab_id"] for c in changes if "tab_id" in c] == [_active(tabs).get("tab_id")],
            f"{path}: a result of 'new_tab' needs exactly one `tab_opened`, for the active tab",
        )
    elif call["name"] != "list_tabs":
        _check_string(call["input"], "tab_id", f"{path}: its call's input")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _tab_line(tab: Json) -> str:
    return f"  • tab_id {tab['tab_id']}: {_quoted(tab['title'])} ({tab['url']})"


def _tab_call_text(call: Json, tabs: list[Json]) -> str:
    match call["name"]:
        case "switch_tab":
            return f"Switched to tab {call['input']['tab_id']}"
        case "close_tab":
            return f"Closed tab {call['input']['tab_id']}"
        case "new_tab":
            created = "Created new tab with tab_id: {tab_id}, URL: {url}.".format(**_active(tabs))
            return f"{created} It is now the current tab."
    lines = [_tab_line(tab) + (" (current)" if tab.get("active") else "") for tab in tabs]
    return "\n".join(["Available tabs:", *lines]) if tabs else "No tabs available"


def _download_line(change: Json) -> str:
    event = change["type"].removeprefix("download_")
    line = f"Download {event} with download_id: {change['download_id']}, "
    line += f"URL: {_quoted(change['url'])}."
    if change.get("path"):
        line += f" Saved to {_quoted(change['path'])}."
    if change.get("size_bytes") is not None:
        line += f" Size: {change['size_bytes']} bytes."
    if change.get("error"):
        line += f" Error: {_quoted(change['error'])}."
    return line
