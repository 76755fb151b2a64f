"""How long the browser toolset takes to read a page, beside Playwright's ARIA snapshot.

Method. Two pages: a form and a table of 400 elements together, and a table of 20,000 rows with a
link in each. Each is loaded and left to settle, and then read several times. A time is the whole
call as the agent makes it, through the sandbox. Playwright drives a headless Chromium of the same
build, and snapshots the whole page, since it has no limit.
"""

import argparse
import asyncio
import statistics
import time
from functools import partial

from playwright.async_api import Error, async_playwright

from agent_pod.desktop_protocol.browser_interface import TreeQuery
from agent_pod.desktop_protocol.requirements import CHROMIUM
from tests.support.desktop import open_workbench
from tests.support.page_reads import orders

FIELD = "<p><label for=f{0}>Field {0}</label> <input id=f{0} value={0}></p>"
FORM = f"<form>{''.join(map(FIELD.format, range(39)))}<button>Save</button></form>"
PAGES = {"400 elements": (FORM, 40), "20,000 rows": ("", 20_000)}
BASELINE_LIMIT_S = 120


async def timed(read, runs):
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        text = await read()
        seconds.append(time.perf_counter() - started)
    first, median = 1000 * seconds[0], 1000 * statistics.median(seconds)
    return f"{first:,.0f} | {median:,.0f} | {len(text):,}"


async def ours(name, html, rows, runs):
    async with open_workbench() as bench:
        browser = bench.desktop.browser
        await bench.show(html)
        await bench.ask("new Promise(done => requestAnimationFrame(() => setTimeout(done, 999)))")
        filters = ("visible", "interactive", "all")
        reads = {
            f"`read_page`, {f}": partial(browser.read, None, TreeQuery(filter=f)) for f in filters
        }
        reads["`find`"] = partial(browser.find, None, f"edit link of order {rows - 3}")
        reads["`get_page_text`"] = partial(browser.text, None)
        for what, read in reads.items():
            print(f"| {name} | {what} | {await timed(read, runs)} |", flush=True)


async def baseline(name, html, runs):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        page = await browser.new_page()
        await page.set_content(html, timeout=1000 * BASELINE_LIMIT_S)
        snapshot = partial(page.locator("body").aria_snapshot, timeout=1000 * BASELINE_LIMIT_S)
        try:
            figures = await timed(snapshot, runs)
        except Error:
            figures = f"over {1000 * BASELINE_LIMIT_S:,} | | "
        print(f"| {name} | Playwright's `aria_snapshot` | {figures} |", flush=True)
        await browser.close()


async def main(runs):
    print("| Page | Read | First, ms | Median, ms | Characters |\n|---|---|---:|---:|---:|")
    for name, (form, rows) in PAGES.items():
        await ours(name, form + orders(rows), rows, runs)
        await baseline(name, form + orders(rows), runs if form else 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    asyncio.run(main(parser.parse_args().runs))
