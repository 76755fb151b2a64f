"""Text arrives in the fields that real pages have, or the model is told that it did not."""

import pytest

from agent_pod.desktop_protocol.interface import InputStoppedError, TextPart
from deskfleet.schema.actions import Action

pytestmark = pytest.mark.asyncio(loop_scope="module")

SENTENCE = "Deliver to the rear gate of 12 Mill Lane."
"""Too long for a mask, so it is first typed at full speed."""
GROUPED = "it.value = it.value.replace(/\\D/g, '').replace(/(\\d{3})(?=\\d{2})/g, '$1-')"
FORM = "<form onsubmit='saved.push(it.value); return false'>%s</form><script>saved = []</script>"


async def show(bench, html, script=""):
    await bench.show(f"{html}<script>{script}</script>")
    await bench.ask("globalThis.it?.focus()")
    bench.desktop.take_notices()


def told(bench):
    return [(notice.kind, notice.detail) for notice in bench.desktop.take_notices()]


async def stop_of(bench, text, **part):
    with pytest.raises(InputStoppedError) as caught:
        await bench.desktop.act(Action(name="type", text=text), part=TextPart(**part))
    return caught.value


@pytest.mark.parametrize(
    "later",
    ["requestAnimationFrame(end)", *(f"setTimeout(end, {ms})" for ms in (0, 100, 250))],
)
async def test_a_mask_that_puts_the_caret_back_later_gets_its_digits_in_order(bench, later):
    mask = f"""const end = () => it.selectionStart = it.value.length;
        document.addEventListener('input', () => {{ {GROUPED}; it.selectionEnd = 0; {later} }})"""
    await show(bench, "<input id=it>", mask)
    await bench.do("type", text="2025550143")
    assert await bench.ask("it.value") == "202-555-0143"
    assert told(bench) == [("field_holds", "202-555-0143")]


SLOW_FIELDS = {
    "is overwritten with what it held a moment ago": """it.oninput = () => {
        const then = it.value; if (then.length == 20) setTimeout(() => it.value = then, 60) }""",
    "ignores keys while it is busy": """let busy; it.onkeydown = () => !busy;
        it.oninput = () => {
            busy = it.value.length % 20 == 0; setTimeout(() => busy = false, 40) }""",
}


@pytest.mark.parametrize("case", SLOW_FIELDS)
async def test_long_text_arrives_in_a_field_that(bench, case):
    await show(bench, "<input id=it value='Note: .'>", SLOW_FIELDS[case])
    await bench.ask("it.setSelectionRange(6, 6)")
    await bench.do("type", text=SENTENCE)
    assert await bench.ask("it.value") == f"Note: {SENTENCE}."
    assert told(bench) == []


async def test_text_arrives_in_a_field_that_is_set_back_until_its_state_arrives(bench):
    script = """let state = ''; it.oninput = () => {
        const next = it.value; it.value = state; setTimeout(() => it.value = state = next, 10) }"""
    await show(bench, "<input id=it>", script)
    await bench.do("type", text="Acme Ltd")
    assert await bench.ask("it.value") == "Acme Ltd"


async def test_a_field_that_only_watches_gets_long_text_in_a_few_runs(bench):
    """The keys of one run have about the same timestamp."""
    watch = """runs = new Set;
        it.onkeydown = e => { runs.add(e.timeStamp >> 3); setTimeout(Date, 500) }"""
    await show(bench, "<textarea id=it></textarea>", watch)
    await bench.do("type", text="Dear Sir,\n" * 20)
    value, runs = await bench.ask("[it.value, runs.size]")
    assert value == "Dear Sir,\n" * 20 and runs < 30


async def test_keys_are_those_of_a_keyboard(bench):
    log = "keys = []; onkeydown = e => keys.push([e.key, e.code, e.keyCode, e.shiftKey].join())"
    await show(bench, "<input id=it>", log)
    await bench.do("type", text="a?é")
    assert await bench.ask("keys") == [
        *("a,KeyA,65,false", "Shift,ShiftLeft,16,true", "?,Slash,191,true", "é,,0,false")
    ]


@pytest.mark.parametrize(("size", "delay"), [(1, None), (2, 50)])
async def test_boxes_that_pass_the_focus_on_are_filled_in_turn(bench, size, delay):
    move = "next()" if delay is None else f"setTimeout(next, {delay})"
    script = f"""oninput = ({{target}}) => {{ const next = () => target.nextSibling.focus();
        if (target.value.length == {size}) {move} }}"""
    await show(bench, "<input id=it><input><input><button>Go</button>", script)
    await bench.do("type", text="493817"[: 3 * size])
    expected = ["4", "9", "3"] if size == 1 else ["49", "38", "17"]
    assert await bench.ask("[...document.querySelectorAll('input')].map(e => e.value)") == expected
    assert told(bench) == [("fields_hold", " | ".join(expected))]


async def test_a_field_is_read_in_a_closed_shadow_root_in_another_sites_frame(bench):
    inner = bench.site.add("""<p id=host></p><script>
        const root = host.attachShadow({mode: 'closed'});
        root.innerHTML = '<input maxlength=4 style="width:600px;height:300px">'</script>""")
    framed = bench.origins["TLS"] + inner
    await show(bench, f"<iframe sandbox=allow-scripts src={framed} width=700 height=400></iframe>")
    await bench.do("left_click", coordinate=await bench.centre("iframe"))
    assert "full" in str(await stop_of(bench, "ABCDEF"))
    assert told(bench) == [("field_holds", "ABCD")]


@pytest.mark.parametrize(
    ("field", "text", "problem", "holds"),
    [
        ("<input id=it maxlength=5>", "SW1A 1AA", "is full", "SW1A "),
        ("<input id=it readonly value=7>", "7", "read-only", None),
        ("<input id=it type=number>", "12 kg", "does not hold", "12"),
        ("<input id=it type=number>", "12,50", "does not hold", "1250"),
        ("<input id=it disabled>", "Acme", "No field", None),
        ("<button id=it>Save</button>", "Mill Lane", "No field", None),
        ("<input id=it type=password maxlength=3>", "abcd", "is full", None),
        ("<input id=it type=date>", "2025-03-04", "date box", "50304-02-02"),
        (
            "<select id=it><option>-<option>Guinea-Bissau<option>Guinea</select>",
            *("Guyana", "no option", None),
        ),
    ],
)
async def test_text_that_does_not_arrive_is_not_submitted(bench, field, text, problem, holds):
    await show(bench, FORM % field)
    assert problem in str(await stop_of(bench, text + "\n"))
    assert told(bench) == ([("field_holds", holds)] if holds else [])
    assert await bench.ask("saved") == []


@pytest.mark.parametrize("is_open", [False, True])
async def test_an_options_whole_name_chooses_it_and_none_on_the_way(bench, is_open):
    options = (
        "<option>-<option>Net 30 end of month<option disabled>Net 3<option>Net 30<option>Net 300"
    )
    await show(bench, f"<select id=it onchange='seen.push(value)'>{options}</select>", "seen = []")
    if is_open:
        await bench.do("key", text="alt+Down")
    await bench.do("type", text="net 30" + "\n" * is_open)
    assert await bench.ask("[it.value, seen, it.matches(':open')]") == ["Net 30", ["Net 30"], False]


@pytest.mark.parametrize(
    ("field", "text", "value", "is_told"),
    [
        ("<input id=it type=date>", "03042025", "2025-03-04", True),
        ("<input id=it type=datetime-local>", "03042025\t0930A", "2025-03-04T09:30", False),
        ("<input id=it type=email value=ada@>", "example.test", None, False),
        ("<input id=it oninput='value = value.toUpperCase()'>", "sw1a", "SW1A", True),
        (
            "<select id=it><option>-<option>New York<option>New Zealand</select>",
            "New Z",
            "New Zealand",
            True,
        ),
        ("<div id=it contenteditable><p>Dear</p></div>", "one  two \nthree", None, False),
        ("<textarea id=it style='opacity:0' oninput='value = ``'></textarea>", "ls -l", "", False),
        ("<canvas id=it tabindex=0></canvas>", "12 kg", None, False),
    ],
)
async def test_text_that_arrives_is_no_failure(bench, field, text, value, is_told):
    await show(bench, field)
    await bench.do("type", text=text)
    assert value is None or await bench.ask("it.value") == value
    assert told(bench) == ([("field_holds", value)] if is_told else [])


async def test_a_box_that_makes_tags_of_its_text_gets_each_once(bench):
    script = """tags = []; it.oninput = () => {
        if (it.value.endsWith(',')) { tags.push(it.value); it.value = '' } }"""
    await show(bench, "<input id=it>", script)
    await bench.do("type", text="red,green,blue")
    assert await bench.ask("[...tags, it.value]") == ["red,", "green,", "blue"]


async def test_a_field_that_has_had_a_secret_is_never_quoted(bench):
    await show(bench, "<input id=it maxlength=8>", f"it.oninput = () => {{ {GROUPED} }}")
    await bench.desktop.act(Action(name="type", text="493817"), part=TextPart(is_secret=True))
    await stop_of(bench, "0000")
    assert await bench.ask("it.value") == "493-8170" and told(bench) == []


async def test_a_line_break_within_text_for_a_one_line_field_submits_nothing(bench):
    await show(bench, FORM % "<input id=it>")
    for text, part in [("Unit 4\r\nMill Lane", {}), ("Unit 4\n", {"more_follows": True})]:
        stop = await stop_of(bench, text, **part)
        assert "holds one line" in str(stop) and stop.done == 0
    assert await bench.ask("[it.value, saved]") == ["", []]
    await bench.do("type", text="Unit 4, Mill Lane\n")
    assert await bench.ask("saved") == ["Unit 4, Mill Lane"]


async def test_a_text_area_that_sends_on_enter_sends_only_at_the_end(bench):
    sends = "saved = []; it.onkeydown = e => e.key != 'Enter' || !saved.push(it.value)"
    await show(bench, "<textarea id=it></textarea>", sends)
    await bench.do("type", text="Unit 4\nMill Lane\nLeeds\n")
    assert await bench.ask("saved") == ["Unit 4\nMill Lane\nLeeds"]

    await show(bench, "<div id=it contenteditable aria-multiline=false></div>")
    assert "holds one line" in str(await stop_of(bench, "Unit 4\nMill Lane"))


async def test_text_that_the_page_has_used_is_not_typed_again(bench):
    books = "saved = []; it.oninput = () => it.value[5] && saved.push(it.value) && (it.value = '')"
    await show(bench, "<input id=it>", books)
    assert "is empty" in str(await stop_of(bench, "400638"))
    assert await bench.ask("saved") == ["400638"]


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("it.onblur = cut", "Acme Ltd\t"),
        ("it.oninput = () => it.value[7] && setTimeout(cut, 900)", "Acme Ltd"),
    ],
)
async def test_a_change_that_comes_after_the_read_back_is_told(bench, script, text):
    await show(bench, "<input id=it><input>", f"cut = () => it.value = 'Acme'; {script}")
    await bench.do("type", text=text)
    assert told(bench) == [("field_changed", "Acme")]


async def test_an_option_that_a_secret_chose_is_not_named(bench):
    await show(bench, "<select id=it><option>-<option>VAULT-7 North</select>")
    await bench.desktop.act(Action(name="type", text="vault-7"), part=TextPart(is_secret=True))
    assert await bench.ask("it.value") == "VAULT-7 North" and told(bench) == []


async def test_a_sheet_takes_a_column_of_lines(bench):
    rows = "<tr><td><input id=it>" + "<tr><td><input>" * 3
    script = """cells = [...document.querySelectorAll('input')];
        onkeydown = e => { if (e.key == 'Enter') cells[cells.indexOf(e.target) + 1].focus() }"""
    await show(bench, f"<table>{rows}</table>", script)
    await bench.do("type", text="1\n2\n3\n")
    assert await bench.ask("cells.map(cell => cell.value)") == ["1", "2", "3", ""]


@pytest.mark.parametrize("editor", ["input", "textarea"])
async def test_a_sheet_that_opens_an_editor_at_the_first_key_takes_lines(bench, editor):
    script = """cells = []; onkeydown = e => {
        if (e.key == 'Enter') {
            cells.push(box.value); box.value = ''; box.hidden = true; it.focus(); return false
        } else if (box.hidden) { box.hidden = false; box.focus() } }"""
    await show(bench, f"<p id=it tabindex=0>Sheet<{editor} id=box hidden></{editor}>", script)
    await bench.do("type", text="10\n20 kg\n")
    assert await bench.ask("cells") == ["10", "20 kg"] and told(bench) == []
