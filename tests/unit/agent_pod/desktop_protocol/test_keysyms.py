"""Key names and text as keysyms, and how text is cut into runs."""

import random

import pytest
from Xlib import XK

from agent_pod.desktop.x11.keyboard import runs
from agent_pod.desktop_protocol.interface import ActionError
from agent_pod.desktop_protocol.keysyms import RETURN, TAB, chord, chords, keysyms_of_text
from tests.support.random_text import random_text


def named(names):
    return [XK.string_to_keysym(name) for name in names.split()]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Return", "Return"),
        ("enter", "Return"),
        ("Esc", "Escape"),
        ("PageDown", "Next"),
        ("Page_Down", "Next"),
        ("page down", "Next"),
        ("ArrowLeft", "Left"),
        ("F11", "F11"),
        ("KP_0", "KP_0"),
        ("space", "space"),
        ("ctrl+-", "Control_L minus"),
        ("ctrl++", "Control_L plus"),
        ("ctrl+plus", "Control_L plus"),
        ("ctrl + shift + t", "Control_L Shift_L t"),
        ("ctrl+ctrl+a", "Control_L a"),
        ("ctrl-a", "Control_L a"),
        ("ctrl-shift-Tab", "Control_L Shift_L Tab"),
        ("alt+Tab", "Alt_L Tab"),
        ("super", "Super_L"),
        ("+", "plus"),
        ("-", "minus"),
        (" ", "space"),
        ("\n", "Return"),
    ],
)
def test_a_key_is_known_by_its_everyday_name_in_any_case(text, names):
    for spelling in (text, text.lower(), text.upper()):
        assert chords(spelling) == [named(names)]


def test_a_capital_counts_only_when_it_stands_alone():
    assert chord("A") == named("A")
    assert chord("Eacute") == named("Eacute")
    assert chord("ctrl+A") == named("Control_L a")


def test_spaces_part_chords():
    assert chords("ctrl+a Delete") == [named("Control_L a"), named("Delete")]


@pytest.mark.parametrize(
    "text", ["", "Nonsense", "ctrl+Nonsense", "ctrl+", "ctrl+a hello", "--", "e-mail", "\x1b"]
)
def test_what_names_no_key_is_refused(text):
    with pytest.raises(ActionError):
        chords(text)


def test_any_name_is_either_understood_or_refused():
    seeded = random.Random(0)
    parts = ["+", "-", " ", "_", "ctrl", "a", "É", "İ", "F1", "\n", "\0", "東"]
    for _ in range(3000):
        text = "".join(seeded.choices(parts, k=seeded.randint(0, 6)))
        try:
            found = chords(text)
        except ActionError:
            continue
        assert found and all(keys and all(keys) for keys in found), text


@pytest.mark.parametrize("kind", ["\n", "\r", "\r\n", "\v", "\f", "\x85", "\u2028", "\u2029"])
def test_a_line_break_of_any_kind_is_one_return(kind):
    assert keysyms_of_text(f"a{kind}{kind}b") == [ord("a"), RETURN, RETURN, ord("b")]


def test_characters_beyond_latin_1_get_unicode_keysyms():
    assert keysyms_of_text("É東🙂") == [0xC9, 0x1006771, 0x101F642]


@pytest.mark.parametrize(("text", "code"), [("a\0", "0000"), ("\x7f", "007F"), ("\ud83d", "D83D")])
def test_what_no_keyboard_can_type_is_named(text, code):
    with pytest.raises(ActionError, match=code):
        keysyms_of_text(text)


@pytest.mark.parametrize("spare_keys", [1, 3, 19])
def test_runs_keep_the_text_fit_the_spare_keys_and_end_where_focus_may_move(spare_keys):
    layout = {*range(0x20, 0x7F), RETURN, TAB}
    for seed in range(30):
        seeded = random.Random(seed)
        text = "".join(random_text(seeded, seeded.randrange(40)) + end for end in "\n\t.")
        keysyms = keysyms_of_text(text)
        cut = list(runs(keysyms, layout, spare_keys))
        assert [keysym for run in cut for keysym in run] == keysyms
        assert all(len(set(run) - layout) <= spare_keys for run in cut)
        assert not any({RETURN, TAB} & set(run[:-1]) for run in cut)
