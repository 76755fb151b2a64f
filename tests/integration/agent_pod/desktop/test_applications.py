"""Native applications."""

import random

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.interface import ActionError
from tests.support.desktop import eventually, open_workbench
from tests.support.random_text import random_text

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


async def test_the_main_scripts_have_fonts(bench):
    """Letters without a font are all the same empty box."""
    await bench.show("")
    letters = "東京한글عبאבकखกขЖΩ🙂🚀"
    drawn = await bench.ask(f"""[...{letters!r}].map(letter => {{
        const canvas = document.createElement("canvas");
        canvas.getContext("2d").fillText(letter, 20, 20);
        return canvas.toDataURL() }})""")
    assert len(set(drawn)) == len(letters)


async def test_a_launch_that_fails_says_why(bench):
    with pytest.raises(ActionError, match=r"status 127.*no-such-program: command not found"):
        await bench.desktop.launch("no-such-program", {})


@pytest.mark.parametrize(
    ("kind", "is_maximised"),
    [("", True), ("wm resizable . 0 0", False), ("wm attributes . -type dialog", False)],
)
async def test_a_launched_window_is_maximised_unless_it_is_meant_to_be_small(
    bench, kind, is_maximised
):
    script = f"""wm geometry . 200x100; {kind}
        bind . <F2> {{set out [open width w]; puts $out [winfo width .]; close $out; exit}}"""
    await bench.desktop.write_file("small.tcl", script.encode())
    await bench.desktop.launch("rm -f width; wish small.tcl", {})
    await bench.desktop.screenshot()
    await bench.do("key", text="F2")
    width = await eventually(lambda: bench.shell("cat width 2>/dev/null"))
    assert width == ("1280" if is_maximised else "200")
    await bench.desktop.screenshot()


async def test_the_terminal_opens_by_its_keys_and_takes_any_text(bench):
    text = "".join(filter(str.isalpha, random_text(random.Random(1), 80)))
    await bench.do("key", text="ctrl+alt+t")
    await eventually(lambda: bench.shell("pgrep -x xterm | xargs -r pgrep -P"))
    await bench.do("type", text=f"echo {text} > typed; exit\n")
    assert await eventually(lambda: bench.shell("cat typed 2>/dev/null")) == text


class Mousepad:
    """A GTK editor that fills the screen. Its text is read back through the saved file."""

    def __init__(self, bench):
        self.bench = bench

    async def open(self, text):
        await self.bench.desktop.write_file("note.txt", text.encode())
        await self.bench.desktop.launch('mousepad "$FILE"', {"FILE": "note.txt"})
        await self.bench.desktop.screenshot()

    async def holds(self, expected):
        await self.bench.do("key", text="ctrl+s")
        assert (await self.bench.desktop.read_file("note.txt")).decode() == expected


@pytest_asyncio.fixture(loop_scope="module")
async def editor(bench):
    yield Mousepad(bench)
    await bench.do("key", text="ctrl+s ctrl+q")


async def test_a_gtk_editor_takes_text_and_keys(bench, editor):
    await editor.open("")
    text = "ÉCOLE <Žďár> 東京駅 🙂\n" + random_text(random.Random(2), 120)
    await bench.do("type", text=text + "xyz")
    await bench.do("key", text="backspace", repeat=3)
    await editor.holds(text)
    await bench.do("hold_key", text="z", duration=1)
    await bench.do("key", text="ctrl+s")
    assert (await bench.desktop.read_file("note.txt")).endswith(b"zzz")


async def test_a_gtk_editor_takes_every_mouse_action(bench, editor):
    word, far_right, first, second = 20, 900, 57, 75
    await editor.open("alpha beta\ngamma delta\n")
    assert (await bench.desktop.control_at((word, 32))).names == ["File"]

    await bench.do("double_click", coordinate=(word, first))
    await bench.do(
        "left_click_drag", start_coordinate=(word, first), coordinate=(far_right, second)
    )
    await editor.holds(" beta\ngamma deltaalpha\n")

    await bench.do("triple_click", coordinate=(word, first))
    await bench.do("middle_click", coordinate=(far_right, second))
    await editor.holds(" beta\ngamma deltaalpha beta\n")

    await bench.do("left_mouse_down", coordinate=(far_right, first))
    await bench.do("mouse_move", coordinate=(far_right, second))
    await bench.do("left_mouse_up")
    await bench.do("type", text="!")
    await editor.holds(" beta!\n")

    await bench.do("right_click", coordinate=(400, 300))
    assert (await bench.desktop.control_at((440, 315))).names == ["Undo"]
    await bench.do("key", text="Escape")

    await bench.do("type", text="\n" * 60)
    await bench.do("scroll", coordinate=(400, 300), scroll_direction="up", scroll_amount=50)
    await bench.do("left_click", coordinate=(far_right, first))
    await bench.do("type", text="top")
    await editor.holds(" beta!top" + "\n" * 61)
