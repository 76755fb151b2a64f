"""What a page saves only as it closes has reached its server once the pages have been left."""

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.interface import LeftPages
from tests.support.office_site import BUTTON, open_office

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIELD = """<textarea id=memo style="width:500px;height:250px"></textarea><script>
    const post = (body = memo.value) => fetch("/save?after=0.3", {method: "POST", body});
    const beacon = () => { sent ||= navigator.sendBeacon("/save?after=0.3", memo.value) };
    let timer, sent;
    %s</script>"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def office():
    async with open_office() as office:
        yield office


async def edit_and_leave(office, page):
    await office.show(page)
    await office.do("left_click", coordinate=BUTTON)
    await office.do("type", text="Call back")
    return await office.desktop.leave_pages(stay_signed_in=True)


@pytest.mark.parametrize(
    "script",
    [
        "onpagehide = beacon",
        "document.onvisibilitychange = () => document.hidden && beacon()",
        "onbeforeunload = () => { sent ||= post() }",
        "onunload = () => fetch('/answer').then(beacon)",
        "memo.onchange = () => setTimeout(beacon, 400)",
        "memo.oninput = () => { clearTimeout(timer); timer = setTimeout(post, 2000) }",
    ],
)
async def test_the_edit_has_arrived(office, script):

    assert await edit_and_leave(office, FIELD % script) == LeftPages()
    assert office.site.saved == ["Call back"]
    assert (await office.desktop.focused_control()).takes_text


async def test_so_has_one_in_a_frame_of_another_site_in_a_tab_behind(office):
    office.site.pages["/inner"] = FIELD % "onpagehide = beacon"
    await office.show(
        f"<iframe src='http://other.test:{office.site.port}/inner' width=600 height=400></iframe>"
    )
    await office.do("left_click", coordinate=BUTTON)
    await office.do("type", text="Call back")
    await office.do("key", text="ctrl+t")
    await office.desktop.leave_pages(stay_signed_in=True)
    assert office.site.saved == ["Call back"]
    await office.do("key", text="ctrl+w")


async def test_a_page_that_signs_out_as_it_closes_stays_signed_in(office):
    script = """document.cookie = "sid=1"; sessionStorage.token = 2; localStorage.outbox = 3;
        onunload = () => {
            navigator.sendBeacon("/Account/LogOff"); location = "/logout.php"; beacon();
            document.cookie = "sid=; max-age=0"; sessionStorage.clear(); localStorage.clear() };
        memo.ondblclick = () => post([document.cookie, sessionStorage.token, localStorage.outbox])
    """
    assert await edit_and_leave(office, FIELD % script) == LeftPages()
    assert not [each for each in office.site.requests if "log" in each.lower()]
    assert office.site.saved.pop() == "Call back"
    await office.desktop.screenshot()
    await office.do("double_click", coordinate=BUTTON)
    assert await office.saves() == ["sid=1,2,"]


async def test_a_warning_and_a_failed_save_are_reported(office):
    office.site.pages["/broken"] = 500
    script = """onbeforeunload = () => { onbeforeunload = null; return "Unsaved" };
        onpagehide = () => navigator.sendBeacon("/broken?key=1")"""
    assert await edit_and_leave(office, FIELD % script) == LeftPages(
        warns_of_changes=True, failed_requests=[f"{office.origin}/broken"]
    )


async def test_a_question_is_reported_and_not_answered(office):
    left = await edit_and_leave(office, FIELD % "memo.onchange = () => post(confirm('Save?'))")
    assert len(left.stuck_pages) == 1
    assert office.site.saved == []
