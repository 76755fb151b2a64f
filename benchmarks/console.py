"""How soon each page of the console is usable with 100,000 rows, and what 50 open tabs cost.

Method. A SQLite store holds one job whose batch is nine tenths done (`tests.support.worked_job`).
A real controller serves it to Chromium. Scripted pods keep eight desktops live, send their frames
while anybody watches, and finish two rows a second, so that every counter keeps changing.

Pages: each is opened in a new browser profile, with nothing cached, until the element that its
reader came for is visible. The figure is the median of five, beside the same with 100 rows.

Tabs: each has a profile and a token of its own and is in view, and they are dealt out over the
pages. The figure is the controller's CPU time over 30 s, less that of 30 s with no tabs.
One machine cannot paint 50 tabs, so they are transparent, and fetch each image but do not
decode it. A browser that fell behind would ask less, so their requests are counted beside those
of one tab on each page, scaled up.
"""

import argparse
import itertools
import shutil
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.usage import cpu_s
from tests.support.console_fixtures import FEATURES_OFF
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok
from tests.support.scripted_pods import Pod
from tests.support.worked_job import BATCH, screen, store_worked_job

_BATCH, _ROW = f"/batches/{BATCH}", "[data-row]"
PAGES = {
    "Fleet": ("/", ".chart"),
    "Desktops": ("/desktops", "a.tile"),
    "Needs a person": ("/inbox", "article button"),
    "Jobs": ("/jobs", _ROW),
    "A job": ("/jobs/pay", _ROW),
    "A key": ("/jobs/pay?key=INV-1050", "a[href*='tasks/INV-1050']"),
    "A routine": (f"{_BATCH}/routine", ".branch li"),
    "Batches": ("/batches", _ROW),
    "A batch": (_BATCH, _ROW),
    "Its queued rows": (f"{_BATCH}?status=queued", _ROW),
    "A label that no row has": (f"{_BATCH}?label=region=west", ".nothing"),
    "A task": (f"{_BATCH}/tasks/INV-1050", ".moments li"),
    "Accounts": ("/accounts", ".nothing"),
    "New batch": ("/new", "input[type=file]"),
}
_UNPAINTED = """
    const decode = createImageBitmap;
    createImageBitmap = () => decode(new ImageData(16, 10));
    addEventListener("load", () => (document.body.style.opacity = 0));
    window.requests = 0;
    const send = fetch;
    fetch = (...given) => (requests++, send(...given));"""
_LIVE, _ROW_EVERY_S, _TRIES = 8, 0.5, 5


@contextmanager
def at_work(folder, rows_end=True):
    with Controller(folder, lease_s=3000) as fleet:
        pods, stop, frame = [Pod(fleet) for _ in range(_LIVE)], threading.Event(), screen("JPEG")

        def work():
            while not stop.wait(_ROW_EVERY_S):
                if rows_end:
                    pods[-1].post("finish", verified=True)
                    pods[-1] = Pod(fleet)
                for pod in pods:
                    pod.send_frame(frame)

        worker = threading.Thread(target=work)
        worker.start()
        try:
            yield fleet
            assert worker.is_alive()
        finally:
            stop.set()
            worker.join()


def open_tab(browser, fleet, token, address, ready, is_painted=True):
    """Gives the page, and the seconds until it was ready."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.set_default_timeout(60_000)
    if not is_painted:
        page.emulate_media(reduced_motion="reduce")
        page.add_init_script(_UNPAINTED)
    page.add_init_script(f"sessionStorage.setItem('deskfleet.token', '{token}')")
    page.goto(f"{fleet.url}/#{address}", wait_until="commit")
    since_start = "ready => document.querySelector(ready)?.checkVisibility() && performance.now()"
    return page, page.wait_for_function(since_start, arg=ready).json_value() / 1000


def time_pages(browser, fleet):
    def once(address, ready):
        page, seconds = open_tab(browser, fleet, fleet.token, address, ready)
        page.close()
        return seconds

    return {name: [once(*page) for _ in range(_TRIES)] for name, page in PAGES.items()}


def cores(fleet, seconds):
    before = cpu_s(fleet.process.pid)
    time.sleep(seconds)
    return (cpu_s(fleet.process.pid) - before) / seconds


def cost_of_tabs(browser, fleet, count, seconds):
    tabs = []
    for page in itertools.islice(itertools.cycle(PAGES.values()), count):
        request = {"name": f"tab-{time.time_ns()}", "roles": ["submit", "approve"]}
        token = ok(fleet.http.post("/v1/tokens", json=request))["secret"]
        tabs.append(open_tab(browser, fleet, token, *page, is_painted=False)[0])

    def counts():
        return [tab.evaluate("[requests, performance.now() / 1000]") for tab in tabs]

    before, used = counts(), cores(fleet, seconds)
    rate = sum((n - m) / (t - s) for (m, s), (n, t) in zip(before, counts(), strict=True))
    for tab in tabs:
        assert tab.locator(".outage").count() == 0
        tab.close()
    return used, rate


def main(rows, tabs, seconds, store, only):
    with tempfile.TemporaryDirectory() as temporary:
        small, large = Path(temporary, "small"), Path(temporary, "large")
        for folder, count, made in ((small, 100, None), (large, rows, store)):
            if made:
                shutil.copytree(made, folder)
            else:
                folder.mkdir(0o700)
                store_worked_job(folder, count)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=[FEATURES_OFF]
            )
            if only != "tabs":
                with at_work(small, rows_end=False) as fleet:
                    few = time_pages(browser, fleet)
                with at_work(large) as fleet:
                    many = time_pages(browser, fleet)
                print(f"| Page | 100 rows | {rows:,} | Ratio | Slowest |\n|---|--:|--:|--:|--:|")
                for name in PAGES:
                    a, b = (statistics.median(each[name]) for each in (few, many))
                    slowest = max(many[name])
                    print(f"| {name} | {a:.2f} s | {b:.2f} s | {b / a:.1f} | {slowest:.2f} s |")
            if only != "pages":
                with at_work(large) as fleet:
                    idle = cores(fleet, seconds)
                    _, alone = cost_of_tabs(browser, fleet, len(PAGES), seconds / 3)
                    used, rate = cost_of_tabs(browser, fleet, tabs, seconds)
                print(f"\nCores: {idle:.2f} with no tabs, {used:.2f} with {tabs}.")
                print(f"Requests/s: {rate:.0f}, of {alone * tabs / len(PAGES):.0f} expected.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--tabs", type=int, default=50)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--store", type=Path, help="a folder that `store_worked_job` has filled")
    parser.add_argument("--only", choices=["pages", "tabs"])
    main(**vars(parser.parse_args()))
