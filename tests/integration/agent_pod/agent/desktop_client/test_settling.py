"""Screenshots show an action's result, and clicks are not made on an old picture."""

import asyncio

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.interface import StaleScreenError
from deskfleet.schema.actions import Action
from tests.support.desktop import colour_at, eventually, open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

GREEN, LAMP, BUTTON = (0, 128, 0), (500, 200), (50, 110)
SPINNER = """<style>@keyframes turn { to { rotate: 360deg } }</style><div style="position:fixed;
left:900px;top:400px;width:40px;height:40px;border-top:6px solid;animation:turn 1s linear infinite">
</div>"""
VIDEO = """<canvas id=film style="position:fixed;left:700px;top:300px"></canvas><script>
setInterval(() => { const pen = film.getContext("2d");
  pen.fillStyle = `hsl(${Date.now()} 90% 50%)`; pen.fillRect(0, 0, 300, 150) }, 40)</script>"""


def page(on_click, extra=""):
    return f"""<button id=button style="width:100px;height:50px" onclick="{on_click}">Save</button>
    <div id=lamp style="position:fixed;left:400px;top:0;width:200px;height:200px;background:red">
    </div><script>var light = () => lamp.style.background = "green"</script>{extra}"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench(secure=True) as bench:
        yield bench


async def click_and_look(bench):
    await bench.do("left_click", coordinate=BUTTON)
    picture = await bench.desktop.screenshot()
    return colour_at(picture.png, LAMP), picture.still_loading


@pytest.mark.parametrize("over", ["HTTP", "TLS", "HTTP/2"])
async def test_a_slow_answer_is_waited_for(bench, over):
    await bench.show(page("fetch('/answer?after=0.9').then(light)"), over)
    protocol = await bench.ask("performance.getEntriesByType('navigation')[0].nextHopProtocol")
    assert protocol == ("h2" if over == "HTTP/2" else "http/1.1")
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_transition_is_shown_at_its_end(bench):
    await bench.show(page("light()", "<style>#lamp { transition: .7s linear }</style>"))
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_page_that_computes_before_it_draws_is_waited_for(bench):
    work = "for (const t = Date.now(); Date.now() < t + 700; ); light()"
    await bench.show(page(f"setTimeout(() => {{ {work} }}, 30)"))
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_page_that_never_stops_computing_holds_up_one_step(bench):
    await bench.show(page("window.worker = new Worker('data:text/javascript,for(;;);')"))
    assert await click_and_look(bench) == ((255, 0, 0), True)
    await bench.ask("button.onclick = light; true")
    _, still_loading = await click_and_look(bench)
    await bench.ask("worker.terminate()")
    assert not still_loading


async def test_settle_ms_covers_a_change_on_a_timer(bench):
    await bench.show(page("setTimeout(light, 700)"))
    await bench.desktop.configure((1280, 800), (1280, 800), 900)
    seen = await click_and_look(bench)
    await bench.desktop.configure((1280, 800), (1280, 800), 0)
    assert seen == (GREEN, False)


async def test_a_blinking_caret_holds_up_nothing_and_stops_no_click(bench):
    caret = """<div id=caret style="position:fixed;left:20px;top:10px;height:20px;border:1px solid">
    </div><script>setInterval(() => caret.hidden = !caret.hidden, 500)</script>"""
    assert not (await bench.show(page("light()", caret))).still_loading
    for _ in range(3):
        await bench.do("wait", duration=0.5)
        assert not await bench.desktop.changed_since_screenshot()
    assert await click_and_look(bench) == (GREEN, False)


@pytest.mark.parametrize("endless", [SPINNER, VIDEO], ids=["spinner", "video"])
async def test_endless_motion_hides_no_change_and_does_not_hold_up_every_step(bench, endless):
    await bench.show(page("light()", f"{endless}<style>#lamp {{ transition: .7s }}</style>"))
    colour, warned = await click_and_look(bench)
    assert colour == GREEN or warned

    async def a_step_settles():
        return await click_and_look(bench) == (GREEN, False)

    # On an overloaded machine, drawing alone can keep the browser busy until the cap.
    await eventually(a_step_settles)


async def test_a_playing_video_can_be_clicked(bench):
    await bench.show(VIDEO + "<script>var clicks = 0; film.onclick = () => clicks++</script>")
    await asyncio.sleep(0.3)
    await bench.do("left_click", coordinate=await bench.centre("#film"))
    await bench.becomes("clicks", 1)


async def test_a_control_that_changed_since_the_screenshot_is_not_clicked(bench):
    await bench.show(page("window.clicked = button.textContent"))
    assert not await bench.desktop.changed_since_screenshot()
    await bench.ask("button.textContent = 'Send'")
    await eventually(bench.desktop.changed_since_screenshot)
    # Neither waiting nor acting elsewhere makes the change the model's own.
    await bench.do("wait", duration=0.1)
    await bench.do("left_click", coordinate=LAMP)
    with pytest.raises(StaleScreenError, match="look again"):
        await bench.do("left_click", coordinate=BUTTON)
    assert await bench.ask("window.clicked") is None
    await bench.desktop.screenshot()
    await bench.do("left_click", coordinate=BUTTON)
    await bench.becomes("window.clicked", "Send")


async def test_the_models_own_changes_do_not_stop_its_next_click(bench):
    await bench.show(page("light()", "<script>lamp.onclick = () => window.clicked = 1</script>"))
    await bench.do("left_click", coordinate=BUTTON)
    await bench.do("left_click", coordinate=LAMP)
    await bench.becomes("window.clicked", 1)


async def test_a_person_may_click_anywhere_but_the_model_must_then_look(bench):
    await bench.show(page("light()"))
    await bench.ask("button.textContent = 'Send'")
    await eventually(bench.desktop.changed_since_screenshot)
    await bench.desktop.act(Action(name="left_click", coordinate=BUTTON), check_target=False)
    await bench.becomes("lamp.style.background", "green")
    with pytest.raises(StaleScreenError):
        await bench.do("left_click", coordinate=LAMP)
