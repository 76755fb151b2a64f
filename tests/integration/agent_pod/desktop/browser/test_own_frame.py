"""Downloads, file choosers, pop-ups and prompts: all that Chromium does beside the page."""

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.interface import DesktopError, NoticeKind
from tests.support.desktop import colour_at, eventually, open_workbench
from tests.support.office_site import CONTENT, link_download, open_office

pytestmark = pytest.mark.asyncio(loop_scope="module")

SAVE = "(body => fetch('/save', {method: 'POST', body}))"
PICK = f"""<input type=file id=pick hidden %s oncancel="{SAVE}('cancelled')"
    onchange="{SAVE}([...this.files].map(file => file.name))">"""
HAS_WEBGL = "!!document.createElement('canvas').getContext('webgl')"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def office():
    async with open_office() as office:
        for path in ("a.txt", "a.txt.bak", "b.pdf", "papers/été 1.txt"):
            await office.desktop.write_file(path, b"text")
        yield office


async def unfinished(office, text):
    found = await office.desktop.unfinished_downloads()
    return [each.state for each in found if text in each.url]


async def test_files_that_chromium_would_ask_about_arrive_unasked(office):
    names = ["report.xlsx", "setup.exe", "tool.jar", "macros.xlsm", "data.xml"]
    script = "".join(link_download(f"'/files/{name}'") for name in names)
    script += link_download("window.URL.createObjectURL(new Blob(['made']))", "made.txt")
    script += link_download("'data:,given'", "given.txt")
    await office.press(script, "<body style='background:#0f0'>")

    told = await office.told(NoticeKind.DOWNLOAD_COMPLETED, 7)
    assert sorted(told) == sorted(f"~/Downloads/{n}" for n in [*names, "made.txt", "given.txt"])
    for name in names:
        assert await office.desktop.read_file(f"Downloads/{name}") == CONTENT
    assert await office.shell("cat Downloads/{made,given}.txt") == "madegiven"
    # The list of downloads would cover this corner.
    assert colour_at((await office.desktop.screenshot()).png, (1050, 130)) == (0, 255, 0)


async def test_a_second_file_of_one_name_does_not_replace_the_first(office):
    for expected in ("twice.csv", "twice (1).csv"):
        await office.press("location = '/files/twice.csv'")
        assert await office.told(NoticeKind.DOWNLOAD_COMPLETED) == [f"~/Downloads/{expected}"]


async def test_a_file_is_in_the_downloads_folder_only_when_it_is_whole(office):
    await office.shell("rm -r Downloads")
    office.site.holding = True
    await office.press("location = '/files/slow.csv?hold=body'")
    assert await office.told(NoticeKind.DOWNLOAD_STARTED) == ["slow.csv"]
    assert await unfinished(office, "slow.csv") == ["started"]
    assert await office.shell("ls -A Downloads 2> /dev/null") == ""
    office.site.holding = False
    await office.told(NoticeKind.DOWNLOAD_COMPLETED)
    assert await office.desktop.read_file("Downloads/slow.csv") == CONTENT
    assert await unfinished(office, "slow.csv") == []


@pytest.mark.parametrize(
    "script",
    [
        link_download("'/files/late.csv?hold=head'"),
        "window.open('/files/late.csv?hold=head', '', 'noopener')",
        "fetch('/files/late.csv?hold=body').then(answer => answer.blob()).then(blob => {"
        + link_download("window.URL.createObjectURL(blob)", "late.csv")
        + "})",
    ],
    ids=["link", "new tab", "script"],
)
async def test_a_download_is_known_before_the_browser_calls_it_one(office, script):
    office.site.holding = True
    await office.show(f"<script>onload = () => setTimeout(() => {{ {script} }}, 1100)</script>")
    assert await eventually(lambda: unfinished(office, "late.csv")) == ["asked"]
    office.site.holding = False
    await office.told(NoticeKind.DOWNLOAD_COMPLETED)
    assert await unfinished(office, "late.csv") == []


@pytest.mark.parametrize("name", ["cut.csv?cut", "stream.csv?cut&chunked"])
async def test_a_cut_download_fails_until_it_is_made_again(office, name):
    file = name.partition("?")[0]
    office.site.cutting = True
    await office.press(f"location = '/files/{name}'")
    assert await office.told(NoticeKind.DOWNLOAD_FAILED) == [file]
    assert await unfinished(office, name) == ["failed"]
    assert file not in await office.shell("ls Downloads")

    office.site.cutting = False
    await office.press(f"location = '/files/{name}'")
    assert await office.told(NoticeKind.DOWNLOAD_COMPLETED) == [f"~/Downloads/{file}"]
    assert await unfinished(office, name) == []


async def test_a_download_that_cannot_be_put_in_its_folder_fails(office):
    await office.shell("mkdir -p Downloads; chmod a-w Downloads")
    await office.press("location = '/files/homeless.csv'")
    assert await office.told(NoticeKind.DOWNLOAD_FAILED) == ["homeless.csv"]
    await office.shell("chmod u+w Downloads")


@pytest.mark.parametrize(
    ("attributes", "typed", "chosen"),
    [
        ("", "/home/user/a.txt\n", "a.txt"),
        ("accept=.pdf", "~/b.pdf\n", "b.pdf"),
        ("", "papers/été 1.txt\n", "été 1.txt"),
        ("multiple", "b.pdf 'papers/été 1.txt'\n", "b.pdf,été 1.txt"),
    ],
)
async def test_a_typed_path_and_enter_choose_the_file(office, attributes, typed, chosen):
    await office.press("pick.click()", PICK % attributes)
    assert [each.kind for each in office.desktop.take_notices()] == [NoticeKind.FILE_CHOOSER]
    await office.do("type", text=typed)
    assert await office.saves() == [chosen]


async def test_a_path_that_names_no_file_is_not_chosen(office):
    await office.press("pick.click()", PICK % "")
    await office.do("type", text="missing.txt")
    await office.do("key", text="Return")
    await office.desktop.screenshot()
    await office.do("key", text="ctrl+a")
    await office.do("type", text="a.txt\n")
    assert await office.saves() == ["a.txt"]


async def test_a_double_click_chooses_the_file_and_escape_none(office):
    await office.press("pick.click()", PICK % "accept=.pdf")
    await office.desktop.screenshot()
    rows = [(400, y) for y in range(100, 200, 12)]
    row = [point for point in rows if "b.pdf" in (await office.desktop.control_at(point)).names]
    await office.do("double_click", coordinate=row[0])
    assert await office.saves() == ["b.pdf"]
    assert await office.told(NoticeKind.FILE_CHOSEN) == ["/home/user/b.pdf"]

    await office.press("pick.click()", PICK % "")
    await office.do("key", text="Escape")
    assert await office.saves() == ["cancelled"]
    await office.told(NoticeKind.NO_FILE_CHOSEN)


async def test_a_page_saves_a_file_through_the_save_dialog(office):
    script = f"""showSaveFilePicker({{suggestedName: 'draft.txt'}}).then(async file => {{
        const out = await file.createWritable();
        await out.write('kept'); await out.close(); {SAVE}('done') }})"""
    await office.press(script, origin=office.site.url)
    await office.told(NoticeKind.SAVE_CHOOSER)
    await office.do("type", text="final.txt\n")
    await office.saves()
    assert await office.desktop.read_file("Downloads/final.txt") == b"kept"


async def test_a_window_opens_with_no_gesture_and_the_model_hears_of_it(office):
    office.site.pages["/brief"] = f"<script>{SAVE}('opened').then(() => close())</script>"
    await office.show("<script>setTimeout(() => open('/brief', '', 'width=300'), 1100)</script>")
    assert await office.saves() == ["opened"]
    assert await office.told(NoticeKind.TAB_OPENED) == [f"{office.origin}/brief"]
    await office.told(NoticeKind.TAB_CLOSED)


async def test_a_permission_is_refused_at_once(office):
    script = f"navigator.clipboard.readText().catch(error => {SAVE}(error.name))"
    await office.press(script, origin=office.site.url)
    assert await office.saves() == ["NotAllowedError"]


async def test_a_link_for_another_program_is_named_and_opens_no_window(office):
    await office.press("location = 'mailto:ann@office.test'", "<body style='background:#0f0'>")
    assert await office.told(NoticeKind.OTHER_PROGRAM) == ["mailto:ann@office.test"]
    assert colour_at((await office.desktop.screenshot()).png, (900, 600)) == (0, 255, 0)


async def test_what_the_browser_blocks_in_silence_is_named(office):
    office.site.pages["/framed"] = "<script>location = '/files/blocked.csv'</script>"
    await office.press("box.src = '/framed'", "<iframe id=box sandbox=allow-scripts></iframe>")
    assert "Download is disallowed" in (await office.told(NoticeKind.BLOCKED))[0]


async def test_a_frame_of_another_site_may_take_over_the_page(office):
    office.site.pages["/bust"] = f"<script>top.location = '{office.origin}/free'</script>"
    office.site.pages["/free"] = f"<script>{SAVE}(top == self)</script>"
    frame = f"<iframe src='http://other.test:{office.site.port}/bust'></iframe>"
    await office.show(f"<script>setTimeout(() => document.write(`{frame}`), 1100)</script>")
    assert await office.saves() == ["true"]


async def test_webgl_is_off_unless_the_operator_turns_it_on(office, monkeypatch):
    await office.press(f"{SAVE}({HAS_WEBGL})")
    assert await office.saves() == ["false"]

    monkeypatch.setenv("DESKFLEET_WEBGL", "true")
    async with open_workbench() as bench:
        seen = await bench.show("""<canvas id=plan></canvas><script>
            const gl = plan.getContext("webgl2");
            gl.clearColor(0, 0, 1, 1); gl.clear(gl.COLOR_BUFFER_BIT) </script>""")
        assert colour_at(seen.png, await bench.centre("#plan")) == (0, 0, 255)

    monkeypatch.setenv("DESKFLEET_WEBGL", "perhaps")
    with pytest.raises(DesktopError, match="DESKFLEET_WEBGL must be true or false"):
        async with open_workbench():
            pass


async def test_a_crashed_page_is_named(office):
    await office.show("")
    await office.do("key", text="ctrl+l")
    await office.do("type", text="chrome://kill\n")
    await office.told(NoticeKind.TAB_CRASHED)
