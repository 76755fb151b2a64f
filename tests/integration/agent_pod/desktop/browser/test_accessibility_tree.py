"""A page's accessibility tree, as `deskfleet-page --tree` prints it."""

import pytest
import pytest_asyncio

from tests.support.desktop import open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


async def tree(bench, html):
    url = bench.origins["HTTP"] + bench.site.add(html)
    output = await bench.desktop.run(f"deskfleet-page {url} --tree --any-page", {}, 90)
    assert output.status == 0, output.text
    return output.text.splitlines()


async def test_each_field_has_its_label_value_and_state(bench):
    form = """<title>Supplier</title><h1>Acme</h1>
    <div><div><input aria-label=Postcode value="N1 9GU" required></div></div>
    <textarea aria-label=Street>Unit "4"\nMill Lane</textarea>
    <input type=password aria-label=PIN value=4711>
    <input type=checkbox aria-label=Active checked><input type=checkbox aria-label=Blocked>
    <select aria-label=Terms><option>Net 3<option selected>Net 30</select>
    <p hidden>Hidden</p><button disabled>Save</button>"""
    assert await tree(bench, form) == [
        'document "Supplier"',
        '  heading "Acme"',
        '  textbox "Postcode" = "N1 9GU" required',
        r'  textbox "Street" = "Unit \"4\"\nMill Lane"',
        '  textbox "PIN"',
        '  checkbox "Active" checked',
        '  checkbox "Blocked" unchecked',
        '  combobox "Terms" = "Net 30"',
        '    option "Net 3"',
        '    option "Net 30" selected',
        '  button "Save" disabled',
    ]


async def test_it_goes_through_frames_of_any_site_and_closed_shadow_roots(bench):
    component = """<div id=host></div><script>
    host.attachShadow({mode: "closed"}).innerHTML = "<button>Deep</button>"</script>"""
    elsewhere = bench.origins["HTTP"].replace("127.0.0.1", "localhost") + bench.site.add(component)
    page = f"""<title>Top</title>
    <iframe title=Near srcdoc="<p>Text</p><iframe title=Far src='{elsewhere}'></iframe>"></iframe>
    <iframe hidden srcdoc="<button>Hidden</button>"></iframe>"""
    assert await tree(bench, page) == [
        'document "Top"',
        '  frame "Near"',
        '    text "Text"',
        '    frame "Far"',
        '      button "Deep"',
    ]
