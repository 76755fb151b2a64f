"""Screenshots show an action's result, and clicks are not made on an old picture."""

import asyncio

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.interface import StaleScreenError
from deskfleet.schema.actions import Action
from tests.support.desktop import colour_at, eventually, open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

RED, GREEN, LAMP, BUTTON = (255, 0, 0), (0, 128, 0), (500, 200), (50, 110)
SPINNER = """<style>@keyframes turn { to { rotate: 360deg } }</style><div style="position:fixed;
left:900px;top:400px;width:40px;height:40px;border-top:6px solid;animation:turn 1s linear infinite">
</div>"""
VIDEO = """<canvas id=film style="position:fixed;left:700px;top:300px"></canvas><script>
setInterval(() => { const pen = film.getContext("2d");
  pen.fillStyle = `hsl(${Date.now()} 90% 50%)`; pen.fillRect(0, 0, 300, 150) }, 40)</script>"""
LIT_BY_ADDRESS = "<script>if (location.hash) light()</script>"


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
async def test_a_body_that_comes_after_its_headers_and_another_answer_is_waited_for(bench, over):
    slow = "fetch('/answer?body_after=0.7').then(got => got.text()).then(light)"
    await bench.show(page(f"{slow}; fetch('/answer')"), over)
    protocol = await bench.ask("performance.getEntriesByType('navigation')[0].nextHopProtocol")
    assert protocol == ("h2" if over == "HTTP/2" else "http/1.1")
    assert await click_and_look(bench) == (GREEN, False)


SLOW = "fetch('/answer?after=0.7')"
IN_WORKER = """<script>var worker = new Worker(URL.createObjectURL(new Blob([
  `onmessage = () => fetch("${origin}/answer?after=0.7").then(() => postMessage(1))`])))
worker.onmessage = light</script>"""
SOCKET = """<script>var socket = new WebSocket(`ws://${location.host}/echo`)
socket.onmessage = light</script>"""
XHR = "with (new XMLHttpRequest) { open('GET', '/answer?after=0.7'); onload = light; send() }"
LATE_RESULTS = {
    "a body that is never read": (f"{SLOW}.then(light)", ""),
    "a chain": (f"{SLOW}.then(() => {SLOW}).then(light)", ""),
    "XMLHttpRequest": (XHR, ""),
    "a worker's request": ("worker.postMessage(1)", IN_WORKER),
    "a WebSocket's reply": ("socket.send(0.7)", SOCKET),
    "a timer": ("setTimeout(light, 800)", ""),
    "a timer and a request": (f"setTimeout(() => {SLOW}.then(light), 600)", ""),
}


@pytest.mark.parametrize("case", LATE_RESULTS)
async def test_a_late_result_is_waited_for(bench, case):
    await bench.show(page(*LATE_RESULTS[case]))
    assert await click_and_look(bench) == (GREEN, False)


NEVER = "'/answer?after=600'"
NO_RESULTS = {
    "requests": f"""navigator.sendBeacon({NEVER}); new EventSource({NEVER}); new Audio({NEVER})
        fetch('/answer?type=text/event-stream&body_after=600')
        fetch('/answer?after=600&transport=polling')
        fetch({NEVER}, {{signal: AbortSignal.timeout(50)}})""",
    "a cancelled navigation": f"location = {NEVER}; setTimeout(stop, 50)",
    "a page with no content": "location = '/answer?status=204'",
    "a removed frame": f"box.src = {NEVER}; setTimeout(() => box.remove(), 50)",
    "a closed tab": f"const tab = window.open({NEVER}); setTimeout(() => tab.close(), 50)",
}


@pytest.mark.parametrize("case", NO_RESULTS)
async def test_what_will_draw_nothing_is_not_waited_for(bench, case):
    await bench.show(page(f"{NO_RESULTS[case]}; light()", "<iframe id=box hidden></iframe>"))
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_page_that_is_left_takes_its_requests_with_it(bench):
    await bench.show(
        page(f"fetch({NEVER}); location.hash = 'lit'; location.reload()", LIT_BY_ADDRESS)
    )
    assert await click_and_look(bench) == (GREEN, False)


async def test_going_back_to_a_kept_page_ends_the_wait(bench):
    await bench.show(page("light(); location = '/answer'"))
    await bench.do("left_click", coordinate=BUTTON)
    await bench.do("key", text="alt+Left")
    assert not (await bench.desktop.screenshot()).still_loading


async def test_a_frame_from_another_site_is_waited_for(bench):
    inner = bench.site.add(page(f"{SLOW}.finally(light)"))
    # A sandboxed frame gets a process of its own, as another site's does.
    place = "sandbox=allow-scripts width=900 height=400"
    await bench.show(f"<iframe {place} src={inner}?after=0.7></iframe>")
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_new_tab_is_waited_for(bench):
    lit = bench.site.add(page("", "<script>light()</script>"))
    await bench.show(page(f"window.open('{lit}?after=0.7')"))
    seen = await click_and_look(bench)
    await bench.do("key", text="ctrl+w")
    assert seen == (GREEN, False)


async def test_a_dialog_ends_the_wait_and_its_answer_takes_it_up_again(bench):
    await bench.show(page("fetch('/answer?after=2').then(light); alert('Sent')"))
    assert not (await click_and_look(bench))[1]
    await bench.do("key", text="Return")
    assert colour_at((await bench.desktop.screenshot()).png, LAMP) == GREEN


async def test_so_does_the_browsers_sign_in_prompt(bench):
    await bench.show(page("fetch('/answer?status=401&after=0.5').then(light)"))
    assert not (await click_and_look(bench))[1]
    await bench.do("type", text="ada")
    await bench.do("key", text="Return")
    assert colour_at((await bench.desktop.screenshot()).png, LAMP) == GREEN


async def test_keys_land_on_the_page_that_a_slow_server_sends(bench):
    field = "<input autofocus onchange='light(); document.title = value'>"
    form = bench.site.add(page("", field))
    await bench.show(f"""<form method=post action={form}?after=7>
        <button style="width:100px;height:50px">Next</button></form>""")
    await bench.do("left_click", coordinate=BUTTON)
    await bench.do("type", text="4711")
    await bench.do("key", text="Return")
    picture = await bench.desktop.screenshot()
    assert (colour_at(picture.png, LAMP), picture.still_loading) == (GREEN, False)
    assert await bench.site.ask("document.title", page=-2) == "4711"


async def test_a_screenshot_tells_of_a_page_on_its_way_and_a_wait_ends_with_it(bench):
    lit = bench.site.add(page("", "<script>light()</script>"))
    await bench.show(page(""))
    await bench.ask(f"void (location = '{lit}?after=2')")

    async def warns():
        return (await bench.desktop.screenshot()).still_loading

    await eventually(warns)
    async with asyncio.timeout(60):
        await bench.do("wait", duration=100)
    picture = await bench.desktop.screenshot()
    assert (colour_at(picture.png, LAMP), picture.still_loading) == (GREEN, False)


SEARCH = f"() => {SLOW}.then(light)"
DEBOUNCES = {
    "set anew by each key": f"clearTimeout(window.timer); timer = setTimeout({SEARCH}, 400)",
    "set once, and again for the rest": f"""window.typed = Date.now(); const look = () => {{
        const left = typed + 600 - Date.now(); left > 0 ? setTimeout(look, left) : ({SEARCH})() }}
        window.timer ??= setTimeout(look, 500)""",
}


@pytest.mark.parametrize("text", ["Widg", "Widgets & Sons, " * 8], ids=["short", "long"])
@pytest.mark.parametrize("case", DEBOUNCES)
async def test_a_search_box_shows_its_suggestions(bench, case, text):
    await bench.show(page("", f'<input autofocus oninput="{DEBOUNCES[case]}">'))
    await bench.do("type", text=text)
    picture = await bench.desktop.screenshot()
    assert (colour_at(picture.png, LAMP), picture.still_loading) == (GREEN, False)


async def test_a_long_poll_that_each_click_renews_holds_up_no_step(bench):
    polling = """<script>var news = 0,
      poll = () => fetch("/news", {method: "POST"}).then(() => { news++; poll() })</script>"""
    await bench.show(page("fetch('/answer?after=0.3').then(light)", polling))
    await bench.ask("void poll()")
    await bench.do("wait", duration=1.2)
    assert await click_and_look(bench) == (GREEN, False)
    assert await bench.ask("news") == 1


async def test_a_transition_is_shown_at_its_end(bench):
    await bench.show(page("light()", "<style>#lamp { transition: .7s linear }</style>"))
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_page_that_computes_before_it_draws_is_waited_for(bench):
    work = "for (const t = Date.now(); Date.now() < t + 700; ); light()"
    await bench.show(page(f"setTimeout(() => {{ {work} }}, 30)"))
    assert await click_and_look(bench) == (GREEN, False)


async def test_a_page_that_never_stops_computing_holds_up_one_step(bench):
    await bench.show(page("window.worker = new Worker('data:text/javascript,for(;;);')"))
    assert await click_and_look(bench) == (RED, True)
    await bench.ask("button.onclick = light; true")
    _, still_loading = await click_and_look(bench)
    await bench.ask("worker.terminate()")
    assert not still_loading


async def test_a_replayed_click_does_not_wait_for_pixels_but_a_screenshot_after_it_does(bench):
    fade = "{background: ['red', 'blue', 'green']}, {duration: 400, fill: 'forwards'}"
    await bench.show(page(f"lamp.animate({fade})"))
    bench.desktop.note_replay(running=True)
    await bench.do("left_click", coordinate=BUTTON)
    bench.desktop.note_replay(running=False)
    assert colour_at((await bench.desktop.screenshot()).png, LAMP) == GREEN


async def test_settle_ms_covers_a_change_on_a_long_timer(bench):
    await bench.show(page("setTimeout(light, 1200)"))
    await bench.desktop.configure((1280, 800), (1280, 800), 1400)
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
    await bench.show(page("lamp.style.transition = '.7s'; light()", endless))

    async def a_step_settles_on_the_result():
        await bench.ask("lamp.style.transition = ''; lamp.style.background = 'red'")
        if colour_at((await bench.desktop.screenshot()).png, LAMP) != RED:
            return False
        return await click_and_look(bench) == (GREEN, False)

    # On an overloaded machine drawing alone keeps the browser busy, and frames come far apart.
    await eventually(a_step_settles_on_the_result, seconds=120)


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


NATIVE = """wm title . Lamp; wm geometry . 1280x800+0+0; . configure -background red
package require http
http::config -proxyhost 127.0.0.1 -proxyport [lindex [split $env(http_proxy) :] end]
bind . <Return> {. configure -background blue; after 200 {. configure -background #008000}}
bind . <space> {http::geturl $env(SLOW) -command {apply {_ {. configure -background white}}}}
bind . <Escape> exit"""


async def test_a_native_programs_short_timer_and_its_request_are_waited_for(bench):
    await bench.desktop.write_file("lamp.tcl", NATIVE.encode())
    slow = f"{bench.origins['HTTP']}/answer?after=1"
    await bench.desktop.launch("wish lamp.tcl", {"SLOW": slow})
    seen = []
    for key in ("Return", "space"):
        await bench.do("key", text=key)
        seen.append(colour_at((await bench.desktop.screenshot()).png, LAMP))
    await bench.do("key", text="Escape")
    assert seen == [GREEN, (255, 255, 255)]
