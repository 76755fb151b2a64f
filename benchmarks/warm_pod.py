"""How soon a warm pod calls the model after its claim, and how much memory it holds.

Method. A real controller keeps one pod warm. Once it is idle, the memory of its processes is read
from /proc, and a task is sent. The time runs from the attempt's start, as the controller stored it,
to the stand-in's receipt of a request that holds the first screenshot. The baseline is a cold pod:
the time from the controller's being up to its first pod's being idle. Memory is the sum of the
resident sets, which counts a shared page once for each process, and of the proportional sets.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections import Counter
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

from deskfleet.standin import StandIn
from tests.support.controller_process import Controller
from tests.support.desktop import Site, descendants

UNCOUNTED = 2
"""A case's first tasks, from which the pod learns how to warm its desktop."""


def cases(url):
    """The fields of the tasks, which take turns."""
    small, large = ({"start_url": url, "screen": size} for size in ("1024x768", "1366x768"))
    return {
        "No start page": [{}],
        "`start_url`": [{"start_url": url}],
        "`start_url`, and the screen of the last two tasks": [small],
        "`start_url`, and another screen": [large, small],
    }


def part_of(pid, name):
    if name.startswith("chrom"):
        return "Browser"
    if not name.startswith(("python", "desktop")):
        return "X server" if name == "Xvfb" else "Window manager and the rest"
    is_server = b"agent_pod.desktop" in Path(f"/proc/{pid}/cmdline").read_bytes()
    return "Desktop's server" if is_server else "Agent"


def megabytes(controller):
    """By part, then by `Rss` and `Pss`."""
    held = {}
    for pid, name in descendants(controller.process.pid).items():
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
        sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 / 1e6 for line in lines}
        held.setdefault(part_of(pid, name), Counter()).update(sizes)
    return held


def until_warm(controller):
    while True:
        fleet = controller.http.get("/v1/fleet").json()
        assert not fleet["pod_problem"], fleet["pod_problem"]
        if fleet["pods"].get("idle"):
            return
        time.sleep(0.05)


def first_request_s(controller, model, task):
    name = f"warm-{model.served.count}"
    controller.http.post("/v1/batches", json={"name": name, "tasks": [task]}).raise_for_status()
    batch, finished = f"/v1/batches/{name}", []
    while not finished:
        finished = controller.http.get(f"{batch}/results?wait_s=20").json()["results"]
    assert finished[0]["status"] == "succeeded", finished[0]["message"]
    record = controller.http.get(f"{batch}/tasks/{finished[0]['id']}/record").json()
    request = model.served.requests[-1]
    assert request.images == 1
    return request.arrived - datetime.fromisoformat(record["attempts"][0]["started_at"]).timestamp()


def measure(url, host, runs):
    with (
        tempfile.TemporaryDirectory(prefix="deskfleet-") as folder,
        StandIn(lambda _: "Done.", clock=time.time) as model,
        Controller(folder, env=model.env, max_pods=1, min_idle=1) as controller,
    ):
        began = time.monotonic()
        until_warm(controller)
        cold_s = time.monotonic() - began
        held = megabytes(controller)
        print("| Claim to first request | Median, s | Slowest, s | A cold pod's start / median |")
        print("|---|---:|---:|---:|")
        for name, turns in cases(url).items():
            times = []
            for fields in islice(cycle(turns), UNCOUNTED + runs):
                task = {"instruction": "Look.", "allow_hosts": [host], **fields}
                until_warm(controller)
                times.append(first_request_s(controller, model, task))
            del times[:UNCOUNTED]
            median = statistics.median(times)
            print(f"| {name} | {median:.2f} | {max(times):.2f} | {cold_s / median:.0f} |")

    browser = held.pop("Browser")
    rows = {**held, "**All but the browser**": sum(held.values(), Counter()), "Browser": browser}
    print("\n| A warm pod | Resident, MB | Proportional, MB |\n|---|---:|---:|")
    for name, sizes in rows.items():
        print(f"| {name} | {sizes['Rss']:.0f} | {sizes['Pss']:.0f} |")


async def main(runs):
    async with Site().serving() as site:
        host = f"127.0.0.1:{site.port}"
        url = f"http://{host}{site.add('<h1>Invoices</h1><input autofocus>')}"
        await asyncio.to_thread(measure, url, host, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="tasks in each case")
    asyncio.run(main(parser.parse_args().runs))
