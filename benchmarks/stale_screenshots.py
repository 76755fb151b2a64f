"""How often a screenshot shows the screen as it was before the click's result.

Method. A button is drawn pressed at once, so the screen changes and then rests. The click either
sends one request, which is answered after a seeded 0.1 to 2 s with no spinner, or starts a 700 ms
transition. Then a lamp takes a colour that belongs to this click alone, and a screenshot with any
other colour there is stale. TLS and HTTP/2 come from nginx, which closes a connection after five
requests, so that some clicks also meet a handshake and session tickets. The baseline gets the same
delays. Each case has a desktop of its own and all run side by side: that adds load, which can only
make waiting harder, and lengthens the baseline's sleep.

The second table has no baseline. In its slow cases one reply clicks, types a number and presses
Enter. The server takes 7 s over the click, and only then is there a field, on a new page or drawn
by the old one. The screenshot after the click is stale unless it shows that field's lamp, and keys
are lost unless the field submits the whole number. In another case the typing goes to a search box
that waits a seeded 0.15 to 1 s before it sends a request. The quick results try the wait that ends
early: the button is drawn pressed, and the lamp follows within 60 ms, in each way that a page has.
A case's samples are shared among `--desktops`, which take HTTP, TLS and HTTP/2 in turn.

A wait that reaches its cap tells the model that the page may still be loading. Those are counted
apart, and count as stale too if they are.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

from agent_pod.desktop_protocol.interface import Screenshot
from benchmarks import plain_desktop
from tests.support.desktop import colour_at, open_workbench

BUTTON, LAMP = (50, 110), (500, 200)
PAGE = """<button style="width:100px;height:50px" onclick="%s">Save</button>
<div id=lamp style="position:fixed;left:400px;top:0;width:200px;height:200px;background:#000;%s">
</div><script>var delay, colour, light = () => lamp.style.background = colour</script>"""
FETCH = PAGE % ("fetch('/answer?after=' + delay).then(got => got.text()).then(light)", "")
TRANSITION = PAGE % ("light()", "transition:.7s")
SLOW_S = 7
FIELD = """<input id=field hidden onkeydown="if (event.key == 'Enter') window.entered = value">"""
THINKING_S = 0.6
ANSWERED = "fetch('/answer').then(got => got.text()).then"
COMPUTE = "for (const began = Date.now(); Date.now() < began + delay; );"
QUICK = [
    ("light()", ""),
    (f"{ANSWERED}(light)", ""),
    ("fetch('/answer?after=' + delay / 1000).then(light)", ""),
    (f"{ANSWERED}(() => setTimeout(light, delay))", ""),
    (f"{ANSWERED}(() => {{ {COMPUTE} light() }})", ""),
    ("setInterval(light, delay)", ""),
    ("window.isDue = true", "setInterval(() => window.isDue && light(), delay)"),
    ("lamp.style.transition = `0s ${delay}ms`; light()", ""),
    ("next(() => next(() => next(light)))", "var next = requestAnimationFrame"),
    ("requestIdleCallback(light)", ""),
    ("indexedDB.open(Math.random()).onsuccess = light", ""),
]
"""What a click does, and what its page has done before."""
CASES = {
    "Slow answer, HTTP": (FETCH, "HTTP"),
    "Slow answer, TLS": (FETCH, "TLS"),
    "Slow answer, HTTP/2": (FETCH, "HTTP/2"),
    "700 ms transition": (TRANSITION, "HTTP"),
}


@dataclass
class Tally:
    stale: int = 0
    unwarned: int = 0
    capped: int = 0
    lost: int = 0
    seconds: list[float] = field(default_factory=list)

    def note(self, screenshot, colour, began):
        stale = colour_at(screenshot.png, LAMP) != colour
        self.stale += stale
        self.unwarned += stale and not screenshot.still_loading
        self.capped += screenshot.still_loading
        self.seconds.append(time.monotonic() - began)


def colour_of(number):
    return (number % 256, 0, 255) if number % 2 else (number % 256, 255, 0)


async def ours(bench):
    await bench.do("left_click", coordinate=BUTTON)
    return await bench.desktop.screenshot()


async def baseline(bench):
    return Screenshot(await plain_desktop.click_and_look(bench.desktop, BUTTON), (1280, 800))


async def tally(click_and_look, page, over, count, all_ready):
    seeded, found = random.Random(0), Tally()
    async with open_workbench(secure=over != "HTTP") as bench:
        await bench.show(page, over)
        await all_ready.wait()
        for number in range(count):
            colour = colour_of(number)
            await bench.ask(f"delay = {seeded.uniform(0.1, 2):.3f}; colour = 'rgb{colour}'")
            began = time.monotonic()
            found.note(await click_and_look(bench), colour, began)
            await bench.becomes("getComputedStyle(lamp).backgroundColor", f"rgb{colour}")
    return found


async def slow_reply(bench, over, number, found, *, navigates):
    colour = colour_of(number)
    arrive = f"colour = 'rgb{colour}'; light(); field.hidden = false; field.focus()"
    if navigates:
        second = bench.site.add(f"{PAGE % ('', '')}{FIELD}<script>{arrive}</script>")
        form = f"<form id=next method=post action={second}?after={SLOW_S}></form>"
        await bench.show(PAGE % ("next.submit()", "") + form, over)
    else:
        fetch = f"fetch('/answer?after={SLOW_S}').then(got => got.text())"
        await bench.show(PAGE % (f"{fetch}.then(() => {{ {arrive} }})", "") + FIELD, over)
    began = time.monotonic()
    found.note(await ours(bench), colour, began)
    await bench.do("type", text=f"{number:06}")
    await bench.do("key", text="Return")
    entered = await bench.site.ask("window.entered", page=-2 if navigates else -1)
    found.lost += entered != f"{number:06}"


async def search(bench, over, number, found):
    colour, pause_ms = colour_of(number), random.Random(number).randint(150, 1000)
    ask = f"fetch('/answer?after=0.3').then(() => {{ colour = 'rgb{colour}'; light() }})"
    debounced = f"clearTimeout(window.timer); timer = setTimeout(() => {ask}, {pause_ms})"
    await bench.show(f'{PAGE % ("", "")}<input id=box autofocus oninput="{debounced}">', over)
    began = time.monotonic()
    await bench.do("type", text="Widget")
    found.note(await bench.desktop.screenshot(), colour, began)
    found.lost += await bench.ask("box.value") != "Widget"


async def quick_result(bench, over, number, found):
    colour, (on_click, at_first) = colour_of(number), QUICK[number % len(QUICK)]
    start = f"delay = {random.Random(number).randint(20, 60)}; colour = 'rgb{colour}'; {at_first}"
    await bench.show(f"{PAGE % (on_click, '')}<script>{start}</script>", over)
    await asyncio.sleep(THINKING_S)
    began = time.monotonic()
    found.note(await ours(bench), colour, began)


REPLIES = {
    f"A form that takes {SLOW_S} s": partial(slow_reply, navigates=True),
    f"A request that takes {SLOW_S} s": partial(slow_reply, navigates=False),
    "A search box": search,
    "A quick result": quick_result,
}


async def print_replies(count, names, desktops):
    async def share(bench, over, reply, numbers, found):
        for number in numbers:
            await reply(bench, over, number, found)

    async with AsyncExitStack() as parts:
        benches = [
            await parts.enter_async_context(open_workbench(secure=True)) for _ in range(desktops)
        ]
        print(f"| Of {count} | Stale | Warned | Keys lost | Mean step |\n|---|---:|---:|---:|---:|")
        for name in names:
            found, numbers = Tally(), iter(range(count))
            ways = zip(benches, itertools.cycle(benches[0].origins))
            await asyncio.gather(*(share(*way, REPLIES[name], numbers, found) for way in ways))
            mean = statistics.mean(found.seconds)
            print(f"| {name} | {found.stale} | {found.capped} | {found.lost} | {mean:.2f} s |")


async def print_clicks(count, names):
    all_ready = asyncio.Barrier(2 * len(names))
    runs = [
        asyncio.gather(*(tally(side, *CASES[name], count, all_ready) for side in (ours, baseline)))
        for name in names
    ]
    tallies = await asyncio.gather(*runs)
    print(
        f"| Of {count} clicks | Stale: deskfleet | Stale: baseline | Ours stale with no warning "
        "| Ours at the cap | Mean step: ours, baseline |\n|---|---:|---:|---:|---:|---:|"
    )
    for name, (our, plain) in zip(names, tallies, strict=True):
        means = ", ".join(f"{statistics.mean(each.seconds):.2f} s" for each in (our, plain))
        print(f"| {name} | {our.stale} | {plain.stale} | {our.unwarned} | {our.capped} | {means} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="clicks in each case")
    every = [*CASES, *REPLIES]
    parser.add_argument("--case", action="append", choices=every, help="only this case")
    parser.add_argument("--desktops", type=int, default=8, help="for the second table")
    options = parser.parse_args()
    chosen = options.case or every
    if clicks := [name for name in chosen if name in CASES]:
        asyncio.run(print_clicks(options.count, clicks))
    if replies := [name for name in chosen if name in REPLIES]:
        asyncio.run(print_replies(options.count, replies, options.desktops))
