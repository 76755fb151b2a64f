import pytest

from agent_pod.desktop.browser.key_events import chord_events
from agent_pod.desktop.toolset.keys import keys_of
from agent_pod.desktop_protocol.browser_interface import PageAction
from agent_pod.desktop_protocol.interface import ActionError


def pressed(text):
    """The key, modifiers and text of each key that goes down."""
    chords = keys_of(PageAction(name="key", text=text)).chords
    return [(e["key"], e["modifiers"], e["text"]) for c in chords for e in chord_events(c)[0]]


@pytest.mark.parametrize(
    "spellings",
    [
        "Enter Return Linefeed",
        "Backspace BackSpace",
        "ArrowDown Down",
        "ctrl+a Control+A a+ctrl",
    ],
)
def test_spellings_of_one_key_send_the_same(spellings):
    assert len({tuple(pressed(each)) for each in spellings.split()}) == 1


def test_shift_is_held_for_what_needs_it_and_a_shortcut_types_nothing():
    assert pressed("?") == pressed("shift+slash") == [("Shift", 8, ""), ("?", 8, "?")]
    assert pressed("alt+s") == [("Alt", 1, ""), ("s", 1, "")]


@pytest.mark.parametrize("text", ["a Print", "a shift+F10", "a nonsense", ""])
def test_a_sequence_is_refused_whole(text):
    with pytest.raises(ActionError):
        keys_of(PageAction(name="key", text=text))
