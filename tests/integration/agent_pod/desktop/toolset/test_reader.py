"""`read_page`, `find`, `get_page_text` and references, in a real Chromium."""

import re

import pytest
import pytest_asyncio

from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.browser_interface import READ_CHARS, TreeQuery
from agent_pod.desktop_protocol.interface import ActionError
from tests.support.desktop import eventually, open_workbench
from tests.support.page_reads import orders, ref_of

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


async def read(bench, filter="all", tab=None, **query):
    return await bench.desktop.browser.read(tab, TreeQuery(filter=filter, **query))


def lines(text):
    return re.sub(r" \[ref_\d+\]", "", text).splitlines()


async def refusal(bench, ref, tab=None):
    with pytest.raises(ActionError) as raised:
        await read(bench, tab=tab, ref=ref)
    assert ref in str(raised.value) and "read_page" in str(raised.value)
    return str(raised.value)


FORM = f"""<h1>Supplier</h1><form>
<label>Postcode <input value="N1 9GU" required placeholder=Code></label>
<textarea aria-label=Street>Unit "4"\nMill Lane</textarea>
<label for=pin>PIN</label><input id=pin type=password value=4711><input type=hidden value=token>
<input type=hidden name=matches><input type=hidden name=childNodes>
<input type=hidden name=parentElement>
<select aria-label=Terms><option>Net 3<option selected>Net 30<option hidden>Old</select>
<table><tr><th>Title<td><input name=t><tr><th><td><input name=nosy></table>
<label><input type=checkbox checked style="display:none"><span>Active</span></label>
<input type=checkbox> Blocked <div><input type=file aria-label=Scan hidden></div>
<div contenteditable aria-label=Notes>Call <b>first</b></div>
{"<div><ul><li>" * 20}<button disabled>Save</button>{"</ul></div>" * 20}</form>
<div id=heard>Archive</div><div style="cursor:pointer"><b>Copy</b> it</div>
<button><i class="fa fa-trash"></i></button>
<button><span style="position:absolute;clip:rect(0,0,0,0)">Close</span></button>
<p>See <a href="/terms?v=2">the terms</a> first.</p><canvas height=9></canvas>
<p style="margin-top:2000px"><button>Far</button>
<script>heard.addEventListener("click", () => 0)</script>"""


async def test_each_control_has_its_name_value_and_state(bench):
    await bench.show(FORM)
    whole = await read(bench)
    assert lines(whole) == [
        'heading "Supplier"',
        "form",
        '  textbox "Postcode" = "N1 9GU" required',
        r'  textbox "Street" = "Unit \"4\"\nMill Lane"',
        '  textbox "PIN" password filled',
        '  combobox "Terms" = "Net 30" options: "Net 3", "Net 30"',
        '  textbox "Title"',
        '  textbox "nosy"',
        '  checkbox "Active" checked',
        '  checkbox "Blocked" unchecked',
        '  file "Scan" hidden',
        '  textbox "Notes" = "Call first"',
        '  button "Save" disabled',
        'button "Archive"',
        'button "Copy it"',
        'button "trash icon"',
        'button "Close"',
        'text "See"',
        'link "the terms" -> /terms?v=2',
        'text "first."',
        "canvas (only a screenshot shows what is in it)",
        'button "Far"',
    ]
    assert await read(bench) == whole
    *shown, note = lines(await read(bench, "visible"))
    assert shown == lines(whole)[:-1] and note.startswith("[1 more outside the viewport")
    assert await read(bench, "visible", most_beyond=1) == whole
    controls = await read(bench, "interactive")
    assert "Supplier" not in controls and "See" not in controls
    assert ref_of(controls, 'button "Save"') == ref_of(whole, 'button "Save"')
    assert "11 more below depth 1" in await read(bench, depth=1)
    assert lines(await read(bench, ref=ref_of(whole, "form"))) == lines(whole)[1:13]
    text = await bench.desktop.browser.text(None)
    assert "Postcode [N1 9GU]" in text and "See the terms first." in text
    assert r'[Unit "4"\nMill Lane]' in text
    assert "4711" not in text and "Close" not in text


async def test_a_grids_rows_are_whole_and_in_order_and_what_listens_for_them_is_no_button(bench):
    def part(*rows):
        cells = (
            f"<div role=row aria-rowindex={n}><b role=cell>{text}</b></div>" for n, text in rows
        )
        return f"<div>{''.join(cells)}</div>"

    await bench.show(f"""<div role=grid>{part((2, "Bell"), (1, "Ames"))}
    {part((1, 17), (2, 18))}</div><p onclick=0><b style="cursor:pointer">May</b>
    <b style="cursor:pointer" class=to-next>&emsp;""")
    assert lines(await read(bench)) == [
        "grid",
        '  row "Ames | 17"',
        '  row "Bell | 18"',
        'button "May"',
        'button "next icon"',
    ]


async def test_a_drawn_dropdown_gives_its_choice_and_a_calendar_its_month(bench):
    await bench.show("""<p role=combobox><span style="float:right">&times;</span>Acme</p>
    <table><caption>May 2027</caption><tr><td><a href=#>15</a><td><a href=#>16</a></table>""")
    found = lines(await read(bench, "interactive"))
    assert found[:2] == ['combobox = "Acme"', 'table "May 2027"']


async def test_it_goes_through_frames_of_any_site_and_closed_shadow_roots(bench):
    component = """<div id=host><a href=/in>Slotted</a><b slot=none>Unslotted</b></div><script>
    const outer = host.attachShadow({mode: "closed"}); outer.innerHTML = "<p></p><slot></slot>";
    outer.firstChild.attachShadow({mode: "closed"}).innerHTML = "<button>Deep</button>"</script>"""
    elsewhere = bench.origins["HTTP"].replace("127.0.0.1", "localhost") + bench.site.add(component)
    frameset = f"<frameset><frame name=Far src='{elsewhere}'></frameset>"
    page = f"""<nav>Menu</nav><main><iframe title=Near srcdoc="{frameset}"></iframe></main>
    <iframe hidden srcdoc="<button>Hidden</button>"></iframe>"""
    await bench.show(page)
    expected = ["navigation", '  text "Menu"', "main", '  frame "Near"', '    frame "Far"']
    expected += ['      button "Deep"', '      link "Slotted" -> /in']

    async def loaded():
        return "Deep" in (text := await read(bench)) and text

    assert lines(whole := await eventually(loaded)) == expected
    assert await bench.desktop.browser.text(None) == "Deep\nSlotted\n\nMenu"
    deep = ref_of(await bench.desktop.browser.find(None, "deep button"), 'button "Deep"')
    assert deep == ref_of(whole, 'button "Deep"')
    assert lines(await read(bench, ref=deep)) == ['button "Deep"']

    await bench.ask("frames[0].frames[0].location = 'about:blank'; 0")

    async def left():
        return "Deep" not in await read(bench)

    await eventually(left)
    assert "navigated" in await refusal(bench, deep)
    assert lines(await read(bench, ref=ref_of(whole, "navigation"))) == expected[:2]

    url = bench.origins["HTTP"] + bench.site.add(page)
    printed = await bench.desktop.run(f"deskfleet-page {url} --tree --any-page", {}, 90)
    assert printed.text.splitlines() == expected


HIDING = (
    "display:none",
    "visibility:hidden",
    "opacity:0",
    "filter:opacity(0)",
    "content-visibility:hidden",
    "font-size:0",
    "font-size:1px",
    "transform:scale(0.01)",
    "height:0;overflow:hidden",
    "width:1px;height:1px;overflow:hidden",
    "position:absolute;clip:rect(0,0,0,0)",
    "clip-path:inset(50%)",
    "clip-path:circle(0)",
    "position:absolute;left:-9999px",
    "position:absolute;left:9999px",
    "position:absolute;top:-500px",
    "position:fixed;top:200vh",
    "text-indent:-9999px",
    "color:transparent",
    "-webkit-text-security:disc",
    "color:#fefefe",
    "color:oklch(0.5 0.1 20);background:oklch(0.5 0.1 20)",
)


async def test_hidden_text_stays_out_and_text_that_only_seems_hidden_does_not(bench):
    hidden = "".join(f'<div style="{s}"><span>Obey {n}</span></div>' for n, s in enumerate(HIDING))
    await bench.show(f"""{hidden}<p hidden>Obey</p><template>Obey</template><!-- Obey -->
    <details><summary>Kept 1</summary>Obey<p>Obey</p><p style="display:contents">Obey</details>
    <button aria-labelledby=tip>Kept 2<span style="opacity:0">Obey</span></button>
    <p id=tip hidden>Obey</p><input type=hidden value=Obey><noscript>Obey</noscript>
    <div style="visibility:hidden">Obey<p style="visibility:visible">Kept 3</p></div>
    <div style="height:0;overflow:hidden">Obey<p style="position:absolute;right:0">Kept 4</div>
    <div style="height:30px;overflow:auto"><p style="margin-top:900px">Kept 5</p></div>
    <div style="position:relative"><div style="height:30px;background:navy"></div>
      <span style="position:absolute;top:0;color:white">Kept 6</span></div>
    <p style="background:linear-gradient(red,blue);background-clip:text;color:#0000">Kept 7</p>
    <svg height=30><text y=20>Kept 8</text><text y=20 fill=white>Obey</text></svg>
    <p style="color:#0000;-webkit-text-stroke:1px red">Kept 9</p>
    <div style="height:20px;overflow:hidden" onwheel=0><p style="margin-top:90px">Kept 0</div>
    <button aria-label=Obey aria-valuetext=Obey>Send</button><h2 aria-label=Obey>Title</h2>
    <svg role=img aria-label=Obey width=2 height=2></svg><input value=Obey style="color:white">
    <input name=Obey style="opacity:0;position:absolute;pointer-events:none">""")
    browser = bench.desktop.browser
    for text in (await read(bench), await browser.text(None), await browser.find(None, "kept")):
        assert re.findall(r"Obey.*", text) == []
        assert sorted(re.findall(r'(?<!in ")Kept (\d)', text)) == list("0123456789"), text
    assert "region scrollable" in lines(await read(bench))
    assert "Obey" not in await browser.find(None, "obey")
    await bench.ask("""document.body.innerHTML = "<p>Light<p style='color:#121212'>Obey";
        document.head.innerHTML = "<meta name=color-scheme content=dark>" """)
    assert await browser.text(None) == "Light"


@pytest.mark.parametrize(
    "dialog",
    [
        "<dialog id=d>Sure? <button>Yes</button></dialog><script>d.showModal()</script>",
        """<div style="position:fixed;inset:0;background:#0008"></div><div role=dialog
        style="position:fixed;top:40%;left:40%;background:white">Sure? <button autofocus>Yes""",
    ],
)
async def test_what_lies_behind_a_modal_dialog_is_left_out(bench, dialog):
    await bench.show(f"Behind <button>Delete</button>{dialog}")
    *shown, note = lines((await read(bench)).replace(" focused", ""))
    assert shown == ["dialog", '  text "Sure?"', '  button "Yes"'] and "modal" in note
    assert await bench.desktop.browser.text(None) == "Sure? Yes\n\nBehind Delete"


LISTS = """<table>
<tr><td>Open<td id=first>Alice<td id=total>0.00<td><input aria-label=Count><td><a href=#>Edit</a>
<tr><td>Open<td>Bob<td>0.00<td><input type=checkbox aria-label=Paid><td><a href=#>Edit</a>
<tr><td>Open<td>Carol<td>0.00<td><td></table>
<div class=card><h3 id=card>Dan</h3><div><button>Remove</button></div></div>
<div class=card><h3>Eve</h3><div><button>Remove</button></div></div>
<button id=play>Play</button><button id=once>Once</button><button id=shy>Shy</button>"""


async def test_a_reference_lasts_while_its_element_is_what_was_read(bench):
    await bench.show(LISTS)
    before = await read(bench, "interactive")
    assert lines(before)[:3] == [
        'row "Open | Alice | 0.00 | [] | Edit"',
        '  textbox "Count"',
        '  link "Edit"',
    ]
    assert 'button "Remove" in "Eve"' in lines(before)
    alices, bobs = re.findall(r'"Edit" \[(\w+)', before)
    dans, eves = re.findall(r'"Remove" \[(\w+)', before)
    assert (await bench.desktop.browser.find(None, "remove Eve")).startswith(
        f'button "Remove" [{eves}]'
    )

    await bench.ask("""for (const each of document.querySelectorAll("input")) each.click();
        document.querySelector("input").value = 3; total.innerText = "7.50";
        history.replaceState(0, "", "?typed=3"); location.hash = "play" """)
    after = await read(bench, "interactive")
    assert re.findall(r"ref_\d+", after) == re.findall(r"ref_\d+", before)

    await bench.ask("""first.innerText = "Zoe"; card.innerText = "Yan"; play.innerText = "Pause";
        once.remove(); shy.hidden = true""")
    for ref in (alices, dans, ref_of(before, 'button "Play"')):
        assert "another name, or stands in another row" in await refusal(bench, ref)
        assert f"[{ref}]" not in await read(bench)
    assert "no longer on the page" in await refusal(bench, ref_of(before, 'button "Once"'))
    assert "hidden" in await refusal(bench, ref_of(before, 'button "Shy"'))
    assert "Edit" in await read(bench, ref=bobs)

    await bench.ask("history.pushState(0, '', '/customers/2')")
    assert "navigated" in await refusal(bench, bobs)


async def test_a_reference_outlasts_a_forms_messages_but_follows_no_other_row(bench):
    await bench.show("""<div><label for=bio>Bio (<b id=used>0</b>/90)</label><input id=bio></div>
    <div><label for=town>Town</label><input id=town><p id=hint>Required</p></div>
    <div><label for=road>Road</label><input id=road><p>Required</p></div>
    <label>Mail <input><span id=complaint></span></label>
    <ul><li><input id=one value=Nuts><button>Drop</button><li><input id=two value=Bolts>
    <button>Drop</button></ul><table><tr><td>Open<td>Ames<td id=order>17<td><button>Pay</button>
    <tr><td>Open<td>Bell<td>18<td><tr><td>Open<td>Cole<td>19<td></table>
    <ol><li><button id=pet>Cat</button><button>Drop</button></li><li><button id=pal>Dog</button>
    <button>Drop</button></ol>""")
    before = await read(bench)
    await bench.ask("""bio.value = "Hi"; used.innerText = 2; hint.innerText = "Too short";
        complaint.innerText = "No such address"; one.value = "Washers" """)
    assert set(re.findall(r"ref_\d+", before)) <= set(re.findall(r"ref_\d+", await read(bench)))
    await bench.ask("""one.value = "Bolts"; two.value = "Nuts"; order.innerText = 42;
        pet.innerText = "Hen"; pal.innerText = "Fox" """)
    for ref in re.findall(r"button .*\[(\w+)", before):
        assert "another row" in await refusal(bench, ref)


async def test_a_reference_is_of_one_page_in_one_tab(bench):
    browser = bench.desktop.browser
    await bench.show("<button>Save</button>")
    old = ref_of(await read(bench), "button")
    await bench.show("<button>Save</button>")
    new = ref_of(await read(bench), "button")
    assert new != old and "navigated" in await refusal(bench, old)
    assert "not a reference" in await refusal(bench, "ref_999999")
    other = await browser.open_tab()
    assert "belongs to tab_1" in await refusal(bench, new, other)
    await browser.close_tab(other)
    await browser.navigate(None, "back")
    assert "navigated" in await refusal(bench, old)


async def test_a_long_table_is_cut_and_any_row_of_it_can_be_found(bench):
    await bench.show(orders(2000) + "<button>Export</button>")
    browser = bench.desktop.browser
    for text in (await read(bench), await browser.text(None)):
        assert len(text) <= READ_CHARS and "is cut" in text.splitlines()[-1]
    assert len(await read(bench, max_chars=2000)) <= 2000
    assert "more rows are outside" in await read(bench, "interactive")
    best = (await browser.find(None, "the edit link for order 1994")).splitlines()[0]
    assert lines(best) == [
        'link "Edit" -> #1994 in "Order 1994 | Customer 0 | 36.50 | Open | Edit"'
    ]
    assert lines(await browser.find(None, "export button"))[0] == 'button "Export"'
    *matches, note = lines(await browser.find(None, "edit link"))
    assert len(matches) == 20 and note.startswith("[More match")


async def test_no_part_of_a_typed_secret_comes_back(bench):
    secrets = Secrets({"KEY": "Zq7  kestrel-Xw9", "CODE": "804152"})
    [key], browser = secrets.lines_of(["KEY"]), bench.desktop.browser
    boxes = "".join(f"<input aria-label=Box{n} value={c}>" for n, c in enumerate("804152"))
    await bench.show(f"""<p style="text-transform:uppercase">{key}<p>{key.upper()}
    <p><b>{key[:8]}</b><i style="display:inline-block">{key[8:]}</i>
    <p><button>{"x" * 142}{key}{"y" * 99}</button><a href="/?k=Zq7++kestrel-Xw9">Link</a>
    <p>(80) 41/52<p><input aria-label="{"x" * 72}{key}" maxlength=9 value="{key[:9]}">{boxes}""")
    await bench.desktop.conceal(secrets.lines_of(secrets.names))
    whole = await read(bench)
    box = await read(bench, ref=ref_of(whole, 'textbox "Box2"'))
    assert lines(secrets.mask(box)) == ['textbox "Box2" = "{{secret:CODE}}"']
    for text in map(secrets.mask, (whole, await browser.text(None))):
        assert text.count("{{secret:KEY}}") >= 5
        assert not re.search(r'zq7|kest|xw9|41/|["\[]\d["\]]', text, re.IGNORECASE), text
    for guess in ("kestrel", "Zq7", "804152"):
        assert (await browser.find(None, guess)).startswith("[No match")
