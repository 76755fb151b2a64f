"""Each mouse action, read back from Chromium."""

import io
import itertools

import pytest
import pytest_asyncio
from PIL import Image

from agent_pod.desktop_protocol.interface import ActionError
from tests.support.desktop import colour_at, open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

LISTENING = """<div style="height:100vh"></div><script>
var seen = [];
for (const kind of ["mousedown", "mouseup", "dblclick", "mousemove", "contextmenu"])
  addEventListener(kind, event => {
    event.preventDefault();
    const {type, button, detail, screenX: x, screenY: y, ctrlKey: ctrl, shiftKey: shift} = event;
    seen.push({type, button, detail, x, y, ctrl, shift, at: event.timeStamp});
    document.body.style.background = `hsl(${seen.length * 50} 80% 80%)`;
  });
var of = kind => seen.filter(event => event.type == kind);
</script>"""

BOARD = """<div id=card draggable=true style="width:30px;height:30px;background:teal"
  ondragstart="event.dataTransfer.setData('text', 'card')"></div>
<div id=box style="margin-left:400px;width:40px;height:40px;background:gold"
  ondragover="event.preventDefault()"
  ondrop="event.preventDefault(); drops.push(event.dataTransfer.getData('text'))"></div>
<script>var drops = []</script>"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


@pytest.mark.parametrize(
    ("name", "presses"),
    [
        ("left_click", [[0, 1]]),
        ("middle_click", [[1, 1]]),
        ("right_click", [[2, 1]]),
        ("double_click", [[0, 1], [0, 2]]),
        ("triple_click", [[0, 1], [0, 2], [0, 3]]),
    ],
)
async def test_a_click_arrives_with_its_button_count_place_and_modifiers(bench, name, presses):
    await bench.show(LISTENING)
    await bench.do(name, coordinate=(301, 207), text="Ctrl+SHIFT")
    await bench.becomes(
        "of('mousedown').map(e => [e.button, e.detail, e.x, e.y, e.ctrl, e.shift])",
        [[*press, 301, 207, True, True] for press in presses],
    )
    moments = await bench.ask("of('mousedown').map(e => e.at)")
    assert all(later - earlier >= 2 for earlier, later in itertools.pairwise(moments))


async def test_two_single_clicks_on_one_spot_are_no_double_click(bench):
    await bench.show(LISTENING)
    await bench.do("left_click", coordinate=(300, 200))
    await bench.do("left_click")
    await bench.becomes("of('mouseup').map(e => [e.x, e.y, e.detail])", [[300, 200, 1]] * 2)


async def test_the_pointer_moves_and_says_where_it_is(bench):
    await bench.show(LISTENING)
    await bench.do("mouse_move", coordinate=(640, 333))
    await bench.becomes("of('mousemove').slice(-1).map(e => [e.x, e.y])", [[640, 333]])
    assert (await bench.do("cursor_position")).text == "X=640, Y=333"


async def test_a_pane_scrolls_the_way_it_is_told(bench):
    await bench.show(
        "<div id=pane style='width:400px;height:400px;overflow:scroll'>"
        "<div style='width:5000px;height:5000px'></div></div><script>pane.scroll(999, 999)</script>"
    )
    for direction, sign in {
        "down": (0, 1),
        "right": (1, 0),
        "up": (0, -1),
        "left": (-1, 0),
    }.items():
        await bench.ask("var x = pane.scrollLeft, y = pane.scrollTop")
        await bench.do("scroll", coordinate=(200, 300), scroll_direction=direction, scroll_amount=3)
        await bench.becomes("[pane.scrollLeft - x, pane.scrollTop - y]", [360 * n for n in sign])


async def test_a_drag_drops_once_on_an_html5_target(bench):
    await bench.show(BOARD)
    card, box = await bench.centre("#card"), await bench.centre("#box")
    await bench.do("left_click_drag", start_coordinate=card, coordinate=box)
    await bench.becomes("drops", ["card"])


async def test_a_drag_can_be_made_of_down_move_and_up(bench):
    await bench.show(BOARD)
    await bench.do("mouse_move", coordinate=await bench.centre("#card"))
    await bench.do("left_mouse_down")
    await bench.do("mouse_move", coordinate=await bench.centre("#box"))
    await bench.do("left_mouse_up")
    await bench.becomes("drops", ["card"])


async def test_a_bad_action_does_nothing_but_let_go_of_the_button(bench):
    await bench.show(LISTENING)
    await bench.do("left_mouse_down", coordinate=(500, 500))
    with pytest.raises(ActionError, match="outside the screen"):
        await bench.do("left_click", coordinate=(1280, 300))
    await bench.becomes("[of('mousedown').length, of('mouseup').length]", [1, 1])
    assert (await bench.do("cursor_position")).text == "X=500, Y=500"


async def test_a_large_screen_is_shown_small_and_clicked_exactly(bench):
    await bench.desktop.configure((2560, 1440), (1280, 720), 0)
    corners = ["left:0;top:0", "right:0;top:0", "left:0;bottom:0", "right:0;bottom:0"]
    picture = await bench.show(
        "".join(
            f"<div id=c{number} onclick='hits.push({number}); this.remove()' style='position:fixed;"
            f"{corner};margin:9px;width:12px;height:12px;background:red'></div>"
            for number, corner in enumerate(corners)
        )
        + "<div style='position:fixed;left:600px;top:300px;width:400px;height:400px;background:"
        "repeating-linear-gradient(90deg, #000 0 1px, #fff 1px 2px)'></div>"
        "<script>var hits = []</script>"
    )
    assert picture.size == (1280, 720)
    for number in range(4):
        x, y = await bench.centre(f"#c{number}")
        assert colour_at(picture.png, (x // 2, y // 2)) == (255, 0, 0)
        await bench.do("left_click", coordinate=(x // 2, y // 2))
    await bench.becomes("hits", [0, 1, 2, 3])
    with pytest.raises(ActionError, match="1280x720"):
        await bench.do("left_click", coordinate=(1300, 100))

    # Stripes one pixel wide are grey in the screenshot, and come back in a zoom.
    zoomed = await bench.desktop.zoom((350, 250, 400, 300))
    assert zoomed.size == (720, 720)
    assert Image.open(io.BytesIO(zoomed.png)).convert("L").getextrema() == (0, 255)
    assert 100 < colour_at(picture.png, (375, 275))[0] < 155
    assert Image.open(io.BytesIO(await bench.desktop.preview())).size == (1280, 720)
    await bench.desktop.configure((1280, 800), (1280, 800), 0)
