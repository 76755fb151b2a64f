"""A program that shows GTK's file chooser, and prints the chosen addresses as a JSON list.

Its argument is a `Choice` as JSON. It prints an empty line first, once it takes keys. It uses the
GTK library that the browser needs anyway, and imports little, so as to appear quickly.
"""

import contextlib
import ctypes
import json
import os
import shlex
import sys
from ctypes import c_char_p, c_int, c_ulong, c_void_p
from pathlib import Path
from typing import Any, Literal, NoReturn, TypedDict

_ACTIONS = {"open": 0, "save": 1, "folder": 2}
_ACCEPT, _CANCEL = -3, -6
_ESCAPE = 0xFF1B
_NOT_FOUND = "There is no such file. Type another path."


class Choice(TypedDict):
    kind: Literal["open", "save", "folder"]
    title: str
    multiple: bool
    folder: str
    name: str
    filters: list[tuple[str, list[tuple[int, str]]]]
    """Each has a name, and rules: 0 with a glob, or 1 with a media type."""
    parent: int
    """The X window that asks, or 0."""


def _call(function: str, *arguments: Any) -> c_void_p:
    called = getattr(_gtk, function)
    called.restype = c_void_p
    given = (each.encode() if isinstance(each, str) else each for each in arguments)
    return c_void_p(called(*given))


def _build(choice: Choice) -> c_void_p:
    kind = choice["kind"]
    buttons = ("_Cancel", _CANCEL, "_Save" if kind == "save" else "_Open", _ACCEPT, None)
    dialog = _call("gtk_file_chooser_dialog_new", choice["title"], None, _ACTIONS[kind], *buttons)
    _call("gtk_dialog_set_default_response", dialog, _ACCEPT)
    _call("gtk_file_chooser_set_current_folder", dialog, choice["folder"])
    if kind == "save":
        _call("gtk_file_chooser_set_current_name", dialog, choice["name"])
        _call("gtk_file_chooser_set_do_overwrite_confirmation", dialog, True)
    else:
        _call("gtk_file_chooser_set_select_multiple", dialog, choice["multiple"])
    for name, rules in choice["filters"]:
        shown = _call("gtk_file_filter_new")
        _call("gtk_file_filter_set_name", shown, name)
        for is_type, rule in rules:
            _call(f"gtk_file_filter_add_{'mime_type' if is_type else 'pattern'}", shown, rule)
        _call("gtk_file_chooser_add_filter", dialog, shown)
    _call("gtk_widget_realize", dialog)
    display = _call("gdk_display_get_default")
    parent = _call("gdk_x11_window_foreign_new_for_display", display, c_ulong(choice["parent"]))
    if parent.value:
        _call("gdk_window_set_transient_for", _call("gtk_widget_get_window", dialog), parent)
    return dialog


def typed_paths(text: str, folder: str, choice: Choice) -> list[Path]:
    """What the text names, if it can be chosen as it is. Otherwise GTK deals with it."""
    readings = [[text]]
    if choice["multiple"]:
        with contextlib.suppress(ValueError):
            readings.append(shlex.split(text))
    for names in readings if text else ():
        with contextlib.suppress(OSError, RuntimeError):
            paths = [Path(folder, Path(name).expanduser()) for name in names]
            if all(_can_be_chosen(path, choice) for path in paths):
                return [path.resolve() for path in paths]
    return []


def _can_be_chosen(path: Path, choice: Choice) -> bool:
    if choice["kind"] == "save":
        return path.parent.is_dir() and not path.exists()
    return path.is_dir() if choice["kind"] == "folder" else path.is_file()


def _text(pointer: c_void_p) -> str:
    return os.fsdecode(ctypes.cast(pointer, c_char_p).value or b"")


def _finish(paths: list[Path]) -> NoReturn:
    print(json.dumps([path.as_uri() for path in paths]), flush=True)
    os._exit(0)


def _on_key(_: int, event: int) -> bool:
    """The path box would keep Escape to itself."""
    key = c_int()
    _call("gdk_event_get_keyval", c_void_p(event), ctypes.byref(key))
    if key.value == _ESCAPE:
        _finish([])
    return False


def _choose(choice: Choice) -> NoReturn:
    _call("gtk_init", None, None)
    dialog = _build(choice)
    _call("gtk_window_present", dialog)
    while not _gtk.gtk_window_is_active(dialog):
        _call("gtk_main_iteration")
    if choice["kind"] != "save":
        # Shows the path box. Without it, a relative path would start a search.
        parts = _call("gtk_container_get_children", _call("gtk_dialog_get_content_area", dialog))
        _call("g_signal_emit_by_name", _call("g_list_nth_data", parts, 0), "location-popup", "")
    box = _call("gtk_window_get_focus", dialog)
    _call("gtk_editable_select_region", box, 0, -1)

    def on_enter() -> None:
        """GTK itself ignores an Enter that comes right after the last letter."""
        folder = _text(_call("gtk_file_chooser_get_current_folder", dialog)) or choice["folder"]
        if paths := typed_paths(_text(_call("gtk_entry_get_text", box)), folder, choice):
            _finish(paths)

    enter = ctypes.CFUNCTYPE(None)(on_enter)
    key = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)(_on_key)
    _call("g_signal_connect_data", box, "activate", enter, None, None, 0)
    _call("g_signal_connect_data", dialog, "key-press-event", key, None, None, 0)
    print(flush=True)
    while _gtk.gtk_dialog_run(dialog) == _ACCEPT:
        found = _call("gtk_file_chooser_get_filenames", dialog)
        count = _gtk.g_slist_length(found)
        paths = [Path(_text(_call("g_slist_nth_data", found, index))) for index in range(count)]
        # GTK accepts a name that no file has, and the page would then upload nothing.
        if choice["kind"] == "save" or all(_can_be_chosen(path, choice) for path in paths):
            _finish(paths)
        _call("gtk_file_chooser_set_extra_widget", dialog, _call("gtk_label_new", _NOT_FOUND))
        _call("gtk_editable_select_region", box, 0, -1)
    _finish([])


if __name__ == "__main__":
    _gtk = ctypes.CDLL("libgtk-3.so.0")
    _choose(json.loads(sys.argv[1]))
