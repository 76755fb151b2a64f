"""Typing and keys, read back from Chromium."""

import asyncio
import random
import string

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.interface import ActionError
from tests.support.desktop import open_workbench
from tests.support.random_text import random_text

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIELD = "<textarea id=field autofocus cols=120 rows=20></textarea>"
LISTENING = """<script>
var downs = [], ups = [];
onkeydown = event => {
  event.preventDefault();
  document.body.textContent += ".";
  if (!event.repeat) downs.push((event.ctrlKey && event.key != "Control" ? "^" : "") + event.key);
};
onkeyup = event => ups.push(event.key);
</script>"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


async def arrives(bench, text, expected=None):
    await bench.ask("field.value = ''")
    await bench.do("type", text=text)
    await bench.becomes("field.value", expected or text)


async def test_accents_other_scripts_and_emoji_arrive_every_time(bench):
    await bench.show(FIELD)
    for _ in range(20):
        await arrives(bench, "ÉCOLE Žďár 東京駅 🙂")


async def test_every_printable_ascii_character_arrives_literally(bench):
    await bench.show(FIELD)
    await arrives(bench, string.printable[:95] + "--help $(id)")


async def test_random_unicode_arrives_exactly(bench):
    await bench.show(FIELD)
    for seed in range(5):
        await arrives(bench, random_text(random.Random(seed), 80))


async def test_text_arrives_exactly_at_a_page_that_is_slow_to_read_it(bench):
    slow = (
        "<script>onkeydown = () => { for (const t = Date.now(); Date.now() < t + 10; ); }</script>"
    )
    await bench.show(FIELD + slow)
    await arrives(bench, random_text(random.Random(0), 80))


async def test_a_line_break_of_any_kind_is_one_return(bench):
    await bench.show(FIELD)
    await arrives(bench, "a\r\nb\rc\nd\u2028e\x85f", "a\nb\nc\nd\ne\nf")


async def test_a_tab_moves_to_the_next_field(bench):
    await bench.show("<input id=first autofocus><input id=second>")
    await bench.do("type", text="Zoë\tØrsted")
    await bench.becomes("[first.value, second.value]", ["Zoë", "Ørsted"])


async def test_caps_lock_does_not_alter_text(bench):
    await bench.show(FIELD)
    await bench.do("key", text="Caps_Lock")
    await arrives(bench, "aB é É")
    await bench.do("key", text="capslock")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("PageDown page_up Esc ENTER f5", ["PageDown", "PageUp", "Escape", "Enter", "F5"]),
        ("ctrl+-", ["Control", "^-"]),
        ("ctrl++", ["Control", "^Shift", "^+"]),
        ("CTRL+A", ["Control", "^a"]),
    ],
)
async def test_key_names_work_as_models_write_them(bench, text, keys):
    await bench.show(LISTENING)
    await bench.do("key", text=text)
    await bench.becomes("[downs, ups.length]", [keys, len(keys)])


async def test_a_key_that_the_layout_lacks_can_be_pressed(bench):
    await bench.show(FIELD)
    await bench.do("key", text="é Eacute ж")
    await bench.becomes("field.value", "éÉж")


async def test_a_key_repeats_and_an_unknown_one_presses_nothing(bench):
    await bench.show(LISTENING)
    with pytest.raises(ActionError, match="'Nonsense' is not a key"):
        await bench.do("key", text="ctrl+Nonsense")
    await bench.do("key", text="Down", repeat=7)
    await bench.becomes("ups", ["ArrowDown"] * 7)


async def test_a_key_is_held_for_as_long_as_asked(bench):
    await bench.show(
        "<script>var at = []; onkeydown = onkeyup = e => at.push(e.timeStamp)</script>"
    )
    await bench.do("hold_key", text="shift", duration=0.3)
    await bench.becomes("at.at(-1) - at[0] > 250", True)


async def test_a_cancelled_hold_lets_go(bench):
    await bench.show(FIELD + "<script>var held; onkeydown = onkeyup = e => held = e.type</script>")
    holding = asyncio.create_task(bench.do("hold_key", text="shift", duration=200))
    await bench.becomes("held", "keydown")
    holding.cancel()
    await bench.becomes("held", "keyup")
    await arrives(bench, "abc")
