"""How soon a batch of short rows finishes on Kubernetes, beside release 0.1.0.

Method. Each release's own chart is installed in turn on the single-node test cluster, with its own
images, which are already on the node. A row opens a page, clicks Save, which posts the row's
number, and takes a screenshot. The stand-in answers at once, so no row is replayed. The fleet
starts with no pod, and the clock runs from the submission until every row has its result. The site
must have got each row once. Each release runs with each of `--pods` as its `maxPods`, and its best
time counts.

Run `scripts/test-cluster` once first: it installs what this needs. It exits with 1 if the rows are
not twice as fast as the baseline's.
"""

import argparse
import sys
import time

from aiohttp import web

from benchmarks.first_release import first_release
from benchmarks.row_cpu import PAGE
from deskfleet.standin import Script, StandIn, click, screenshot
from deskfleet.standin.background_server import BackgroundServer
from tests.cluster.images import build_all, build_own
from tests.cluster.kube import CHART, NODE, cluster, load
from tests.cluster.release import API_KEY, Release, load_images, rehearsal

WANTED = 2
FIRST_IMAGES = {name: f"localhost/deskfleet-test-first-{name}" for name in ("fleet", "desktop")}


class Site(BackgroundServer):
    def __init__(self):
        self.saved = []
        application = web.Application()
        application.router.add_route("*", "/rows/{number}", self._answer)
        super().__init__(application, NODE, 0)

    async def _answer(self, request):
        if request.method == "POST":
            self.saved.append(int(request.match_info["number"]))
        return web.Response(text=PAGE, content_type="text/html")


def run_batch(fleet, batch, rows):
    """Gives its seconds, and how many pods it took."""
    fleet.until(lambda: not fleet.pods(), "the fleet to be at zero")
    with Site() as site:
        task = {"instruction": "Save the invoice.", "allow_hosts": [f"{site.host}:{site.port}"]}
        tasks = [task | {"start_url": f"{site.url}/rows/{number}"} for number in range(rows)]
        began = time.monotonic()
        fleet.submit(batch, tasks)
        results = fleet.finish(batch)
        seconds = time.monotonic() - began
    assert {(each["status"], each["attempts"]) for each in results} == {("succeeded", 1)}, results
    assert sorted(site.saved) == list(range(rows)), site.saved
    return seconds, len({fleet.record(batch, each["id"])["attempts"][0]["pod"] for each in results})


def measure(title, fleet, values, options):
    """Prints a line for each `maxPods`, and gives the best time."""
    policy = Script([[click(150, 260), screenshot()], "Done."])
    times = []
    with StandIn(policy, api_key=API_KEY, host=NODE, keep_bodies=False) as model:
        for pods in options.pods:
            deploy = fleet.upgrade if times else fleet.install
            deploy(rehearsal(model.url), values, {"maxPods": pods})
            seconds, used = run_batch(fleet, f"with-{pods}", options.rows)
            a_row = seconds / options.rows
            print(f"| {title} | {pods} | {used} | {seconds:.1f} | {a_row:.2f} |", flush=True)
            times.append(seconds)
    fleet.helm("uninstall", "deskfleet")
    fleet.kubectl("wait", "--for=delete", "pods", "--all", "--timeout=3m")
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--pods", type=int, nargs="+", default=[2, 4])
    options = parser.parse_args()
    with first_release() as source:
        build_all()
        build_own(source, *FIRST_IMAGES.values())
        with cluster():
            load_images()
            load({f"first-{name}:0.1.0": image for name, image in FIRST_IMAGES.items()})
            print(f"| {options.rows} rows | `maxPods` | Pods used | Seconds | A row |")
            print("|---|---:|---:|---:|---:|")
            ours = measure("deskfleet", Release("today", CHART), {}, options)
            images = {"images": {name: {"repository": f"first-{name}"} for name in FIRST_IMAGES}}
            first = Release("first", source / "charts/deskfleet")
            baseline = measure("deskfleet 0.1.0 (baseline)", first, images, options)
    print(f"\nAt the best of each, {baseline / ours:.1f} times as fast. Wanted: {WANTED}.")
    return int(baseline / ours < WANTED)


if __name__ == "__main__":
    sys.exit(main())
