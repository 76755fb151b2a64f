"""How often a screenshot shows the screen as it was before the click's result.

Method. A button is drawn pressed at once, so the screen changes and then rests. The click either
sends one request, which is answered after a seeded 0.1 to 2 s with no spinner, or starts a 700 ms
transition. Then a lamp takes a colour that belongs to this click alone, and a screenshot with any
other colour there is stale. TLS and HTTP/2 come from nginx, which closes a connection after five
requests, so that some clicks also meet a handshake and session tickets. The baseline gets the same
delays. Each case has a desktop of its own and all run side by side: that adds load, which can only
make waiting harder, and lengthens the baseline's sleep.

A wait that reaches its cap tells the model that the page may still be loading. Those are counted
apart, and count as stale too if they are.
"""

import argparse
import asyncio
import random
import statistics
import time
from dataclasses import dataclass, field

from agent_pod.desktop_protocol.interface import Screenshot
from benchmarks import plain_desktop
from tests.support.desktop import colour_at, open_workbench

BUTTON, LAMP = (50, 110), (500, 200)
PAGE = """<button style="width:100px;height:50px" onclick="%s">Save</button>
<div id=lamp style="position:fixed;left:400px;top:0;width:200px;height:200px;background:#000;%s">
</div><script>var delay, colour, light = () => lamp.style.background = colour</script>"""
FETCH = PAGE % ("fetch('/answer?after=' + delay).then(got => got.text()).then(light)", "")
TRANSITION = PAGE % ("light()", "transition:.7s")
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
    seconds: list[float] = field(default_factory=list)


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
            colour = (number % 256, 0, 255) if number % 2 else (number % 256, 255, 0)
            await bench.ask(f"delay = {seeded.uniform(0.1, 2):.3f}; colour = 'rgb{colour}'")
            began = time.monotonic()
            screenshot = await click_and_look(bench)
            found.seconds.append(time.monotonic() - began)
            stale = colour_at(screenshot.png, LAMP) != colour
            found.stale += stale
            found.unwarned += stale and not screenshot.still_loading
            found.capped += screenshot.still_loading
            await bench.becomes("getComputedStyle(lamp).backgroundColor", f"rgb{colour}")
    return found


async def main(count, names):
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
    parser.add_argument("--case", action="append", choices=CASES, help="only this case")
    options = parser.parse_args()
    asyncio.run(main(options.count, options.case or list(CASES)))
