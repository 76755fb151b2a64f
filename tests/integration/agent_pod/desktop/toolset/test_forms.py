"""`form_input` and `file_upload` leave a control with exactly what was asked, or say why not."""

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.browser_interface import PageAction, TreeQuery
from agent_pod.desktop_protocol.interface import ActionError, InputStoppedError, TextPart
from tests.support.desktop import colour_at, open_workbench
from tests.support.page_reads import ref_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOG = """<script>log = []; for (const type of ['input', 'change', 'blur', 'submit'])
    addEventListener(type, e => e.target.id && log.push(`${e.target.id} ${type}`), true)</script>"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench(secure=True) as bench:
        yield bench


class Form:
    """Its controls go by their names."""

    def __init__(self, bench, read):
        self.desktop, self.browser, self.read = bench.desktop, bench.desktop.browser, read

    def action(self, name, value):
        line = next(
            each for each in self.read.splitlines() if f'"{name}"' in each and "[ref" in each
        )
        ref = ref_of(line, "")
        if isinstance(value, list):
            return PageAction(name="file_upload", ref=ref, paths=value)
        return PageAction(name="form_input", ref=ref, value=value)

    async def reached(self, name, value):
        return (await self.browser.aim(self.action(name, value))).controls[0]

    async def set(self, name, value, **part):
        return (await self.browser.act(self.action(name, value), TextPart(**part))).text

    async def refuses(self, name, value, words):
        for call in (self.browser.aim, self.browser.act):
            with pytest.raises(ActionError, match=words):
                await call(self.action(name, value))

    def told(self):
        return [(notice.kind, notice.detail) for notice in self.desktop.take_notices()]


async def show(bench, html):
    await bench.show(html + LOG)
    bench.desktop.take_notices()
    return Form(bench, await bench.desktop.browser.read(None, TreeQuery(filter="all")))


async def test_text_is_replaced_exactly_and_committed_once(bench):
    form = await show(
        bench,
        """<form id=f onsubmit="return false"><label>Name <input id=a value=Old
          onfocus="setTimeout(() => a.selectionStart = 3)" oninput="trusted = event.isTrusted">
        </label></form><input id=mail type=email aria-label=Mail value=old@example.org>
        <textarea id=notes aria-label=Notes onkeydown="keys += event.key">Old\nlines</textarea>
        <div id=rich contenteditable role=textbox aria-label=Rich><p>Old</p><p><b>text</b></div>
        <input id=town role=combobox aria-label=Town><script>keys = ''</script>""",
    )
    await form.set("Name", "Zoë")
    assert await bench.ask("[a.value, trusted]") == ["Zoë", True]
    assert await bench.ask("log") == [*["a input"] * 3, "a change", "a blur"]
    await form.browser.act(PageAction(name="key", text="Enter"))
    assert await bench.ask("log.at(-1)") == "f submit"
    await form.refuses("Name", "one\ntwo", "holds one line")
    values = {"Name": "", "Mail": "a@b.example", "Notes": " a\tb\r\n\nc\n", "Rich": "x y\nz"}
    for name, value in (values | {"Town": "Ely"}).items():
        assert await form.set(name, value) == ""
    held = await bench.ask("[a.value, mail.value, notes.value, rich.innerHTML, keys]")
    assert held[:3] == ["", "a@b.example", " a\tb\n\nc\n"] and "Enter" not in held[4]
    assert held[3] == "<p>x y</p><p>z</p>"
    assert await bench.ask("document.activeElement.id") == "town"  # Its suggestions stay open.
    assert form.told() == []


async def test_a_field_that_holds_something_else_is_reported(bench):
    form = await show(
        bench,
        """<input aria-label=Short maxlength=3><input aria-label=Count type=number value=5>
        <input aria-label=Phone value=9 oninput="value = value.replace(/^(\\d{3})(\\d)/, '$1-$2')">
        <input aria-label=Price onblur="value = (+value).toFixed(2)">
        <input aria-label=Stubborn value=0 oninput="value ||= 0">
        <input aria-label=Deaf value=100 onkeydown="return false">
        <input id=net aria-label=Net type=number oninput="value = +value">
        <input aria-label=Mask value="+1 55" oninput="value ||= '+1 __'">""",
    )
    cases = ("Short", "abcd", "full"), ("Count", "x", "refused"), ("Deaf", "10", "does not hold")
    for name, value, words in cases:
        with pytest.raises(InputStoppedError, match=words):
            await form.set(name, value)
    with pytest.raises(InputStoppedError, match="did not stay empty"):
        await form.set("Stubborn", "")
    await form.set("Phone", "5550143")
    await form.set("Price", "7")
    assert [detail for _, detail in form.told()] == ["abc", "100", "0", "555-0143", "7.00"]
    await form.set("Net", "-12.5")
    await form.set("Mask", "")
    assert await bench.ask("net.value") == "-12.5" and form.told() == [("field_holds", "+1 __")]
    with pytest.raises(InputStoppedError, match="full"):
        await form.set("Short", "hunter2", is_secret=True)
    assert form.told() == []


async def test_a_value_that_the_page_undoes_as_the_field_is_left_is_an_error(bench):
    form = await show(
        bench,
        """<input aria-label=Due onblur="setTimeout(() => value = '', 50)">
        <input aria-label=Units value=1.00 onblur="value = Math.min(value, 10).toFixed(2)">""",
    )
    assert await form.set("Units", "1") == ""
    for name, value in (("Due", "soon"), ("Units", "100")):
        with pytest.raises(InputStoppedError, match="as it was left"):
            await form.set(name, value)
    assert [detail for _, detail in form.told()] == ["1.00", "", "10.00"]


async def test_a_control_that_got_a_secret_is_blacked_out_whatever_its_page_does(bench):
    form = await show(
        bench,
        """<style>input, select { width: 90px; color: blue }</style>
        <input id=a aria-label=Cut maxlength=6>
        <select id=b aria-label=List><option><option>hunter2</select>
        <input id=c aria-label=Checked onchange="alert('Wrong')">""",
    )
    points = [await bench.centre(f"#{each}") for each in "abc"]

    async def black():
        png = (await bench.desktop.screenshot()).png
        return [colour_at(png, point) == (0, 0, 0) for point in points]

    await bench.desktop.conceal(["hunter2"])
    with pytest.raises(InputStoppedError, match="full"):
        await form.set("Cut", "hunter2", is_secret=True)
    for name in ("List", "Checked"):
        await form.set(name, "hunter2", is_secret=True)
    assert await black() == [True] * 3
    await form.browser.act(PageAction(name="key", text="Enter"))
    await form.set("Cut", "x")
    assert await black() == [False, True, True]


async def test_what_a_person_could_not_set_is_refused(bench):
    form = await show(
        bench,
        """<input aria-label=Fixed readonly><fieldset disabled><input aria-label=Off></fieldset>
        <div role=combobox tabindex=0 aria-label=Drawn>Pick</div><input type=file aria-label=File>
        <p style="position:relative"><input aria-label=Under>
          <span style="position:absolute; inset:-9px; background:red">Cookies</span></p>""",
    )
    words = {"Fixed": "read-only", "Off": "disabled", "Drawn": "then its option"}
    for name, expected in (words | {"File": "file_upload", "Under": "cover"}).items():
        await form.refuses(name, "x", expected)
    assert await bench.ask("log") == []


async def test_dates_sliders_and_colours_take_their_standard_format(bench):
    values = {"date": "2025-03-04", "time": "17:05", "datetime-local": "2025-03-04T17:05"}
    values |= {"month": "2025-03", "week": "2025-W09", "range": "30", "color": "#ff8800"}
    form = await show(bench, "".join(f"<input id={k} type={k} aria-label={k}>" for k in values))
    await form.refuses("date", "03/04/2025", "YYYY-MM-DD")
    await form.refuses("range", "101", 'max "100"')
    await form.refuses("color", "orange", "#rrggbb")
    for name, value in values.items():
        await form.set(name, value)
    held = await bench.ask("[...document.querySelectorAll('input')].map(each => each.value)")
    assert held == list(values.values())
    assert (await bench.ask("log"))[:3] == ["date input", "date change", "date blur"]


async def test_toggles_are_set_once_and_checked(bench):
    form = await show(
        bench,
        """<input id=a type=checkbox style="opacity:0; position:absolute"><label for=a>Agree</label>
        <p><label><input id=r type=radio>Red</label>
        <p><span role=checkbox aria-label=Wrapped><input id=w type=checkbox checked></span>
        <p><input type=checkbox aria-label=Stuck onclick="return false">
        <p><button id=s role=switch aria-checked=true
          onclick="setTimeout(() => s.ariaChecked = s.ariaChecked != 'true', 100)">Wifi</button>""",
    )
    for name, value in (("Agree", True), ("Agree", "true"), ("Red", True), ("Wifi", False)):
        await form.set(name, value)
    assert await bench.ask("[a.checked, r.checked, s.ariaChecked]") == [True, True, "false"]
    await form.set("Wrapped", False)
    assert await bench.ask("w.checked") is False
    await form.refuses("Red", False, "another of its group")
    with pytest.raises(InputStoppedError, match="did not become checked"):
        await form.set("Stuck", True)


async def test_a_list_takes_an_exact_option_and_names_it_for_approval(bench):
    form = await show(
        bench,
        """<select id=a aria-label=Action><option>Keep<option value=2>Delete all
          <option value=3>Delete<option hidden>Unseen</select>
        <select id=m aria-label=Days multiple><option selected>Mon<option>Tue<option>Wed</select>
        <select aria-label=Undone onchange="setTimeout(() => value = 'A', 50)">
          <option>A<option>B</select>
        <select aria-label=Asks onchange="confirm('Sure?')"><option>A<option>B</select>""",
    )
    reached = await form.reached("Action", "3")
    assert (reached.names[-1], reached.choices) == ("Delete", [])
    assert "Delete" in (await form.reached("Action", "{{secret:ACTION}}")).choices
    await form.refuses("Action", "Unseen", "of its 3 options")
    await form.set("Action", "Delete")
    assert await bench.ask("[a.value, log]") == ["3", ["a input", "a change", "a blur"]]
    await form.set("Days", '["Tue", "Wed"]')
    assert await bench.ask("[...m.selectedOptions].map(each => each.value)") == ["Tue", "Wed"]
    with pytest.raises(InputStoppedError, match="refused or changed"):
        await form.set("Undone", "B")
    assert "Check the result" in await form.set("Asks", "B")
    assert form.told() == [("dialog", "Sure?")]
    await bench.desktop.screenshot()
    await bench.do("key", text="Escape")


async def test_a_choice_that_closes_its_pop_up_is_done(bench):
    picker = bench.site.add("<select aria-label=Pick onchange=window.close()><option>A<option>B")
    form = await show(bench, f"<button onclick=\"window.open('{picker}')\">Open</button>")
    await form.browser.act(PageAction(name="left_click", ref=ref_of(form.read, "button")))
    await bench.ask("true", -2)
    await bench.desktop.screenshot()
    form = Form(bench, await form.browser.read(None, TreeQuery()))
    assert (await form.set("Pick", "B")).startswith("Done")


async def test_fields_and_files_in_another_origins_frame_and_a_shadow_root(bench):
    for path in ("a.txt", "in/b.txt"):
        await bench.desktop.write_file(path, path.encode())
    await bench.shell("ln -s a.txt link.txt; ln -s in linked")
    inner = bench.site.add(
        """<div id=host></div><button id=pick>Attach</button><button>Other</button><script>
        root = host.attachShadow({mode: 'open'})
        root.innerHTML = `<input aria-label=Card><input type=file aria-label=Scan hidden>`
        got = []
        pick.onclick = () => {
          const input = Object.assign(document.createElement('input'), {type: 'file', multiple: 1})
          input.onchange = () => { got = [...input.files]; input.value = '' }
          input.click() }</script>"""
    )
    form = await show(bench, f"<iframe width=600 src={bench.origins['TLS']}{inner}></iframe>")
    assert (await form.reached("Card", "1")).address == bench.origins["TLS"]
    await form.set("Card", "4242")
    await form.browser.act(PageAction(name="type", text="!"))
    assert await bench.ask("root.firstChild.value", -2) == "4242!"
    refused = {"link.txt": "link", "linked/b.txt": "link", "../../etc/passwd": "outside"}
    for path, words in (refused | {"none.txt": "No such", "in": "not a regular"}).items():
        await form.refuses("Scan", [path], words)
    await form.refuses("Scan", ["a.txt", "in/b.txt"], "one file")
    await form.refuses("Card", ["a.txt"], "neither")
    assert await form.set("Scan", ["in/b.txt"]) == ""
    assert await bench.ask("root.lastChild.files[0].text()", -2) == "in/b.txt"
    assert await form.set("Attach", ["a.txt", "in/b.txt"]) == ""
    assert await bench.ask("Promise.all(got.map(f => f.text()))", -2) == ["a.txt", "in/b.txt"]
    with pytest.raises(InputStoppedError, match="opened no"):
        await form.set("Other", ["a.txt"])
    assert form.told() == []
