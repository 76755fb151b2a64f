"""The time from submitting a task to its first model request, on Kubernetes: from zero, and warm.

Method. The chart runs on the single-node test cluster, with its images already on the node, so no
figure includes a pull or a new node. One task at a time is submitted, and the clock stops when the
stand-in sees its first request. That request holds a screenshot, and for a task with a page, the
browser has by then shown it. The baseline is what Kubernetes itself takes: a bare pod of the
desktop image, from `kubectl apply` until its `curl` reaches the stand-in.

Run `scripts/test-cluster` once first: it installs what this needs.
"""

import argparse
import itertools
import statistics
import time

from deskfleet.demo.application import Application
from deskfleet.standin import StandIn
from tests.cluster.images import build_all
from tests.cluster.kube import NODE, cluster
from tests.cluster.release import API_KEY, VERSION, Release, load_images, rehearsal
from tests.support.services import wait_until

_numbers = itertools.count()


def seconds_until_asked(model, act):
    before, began = model.served.count, time.monotonic()
    act()
    wait_until(lambda: model.served.count > before, "a request", 300)
    return model.served.requests[before].arrived - began


def bare_pod(fleet, model):
    name = f"bare-{next(_numbers)}"
    container = {
        "name": "curl",
        "image": f"deskfleet-desktop:{VERSION}",
        "args": ["curl", "-s", "-d", "{}", f"{model.url}/v1/messages"],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    spec = {"restartPolicy": "Never", "containers": [container]}
    taken = seconds_until_asked(model, lambda: fleet.apply("Pod", {"name": name}, spec=spec))
    fleet.kubectl("delete", "pod", name)
    return taken


def task(fleet, model, warm_pods, **fields):
    def is_settled():
        return len(fleet.pods()) == fleet.status()["pods"]["idle"] == warm_pods

    fleet.until(is_settled, f"{warm_pods} warm pods")
    batch, tasks = f"b{next(_numbers)}", [{"instruction": "Look.", "allow_hosts": []} | fields]
    taken = seconds_until_asked(model, lambda: fleet.submit(batch, tasks))
    [result] = fleet.finish(batch)
    assert result["status"] == "succeeded", result
    return taken


def measure(runs):
    with StandIn(lambda _: "Done.", api_key=API_KEY, host=NODE) as model, Application(NODE) as app:
        fleet = Release("fleet")
        fleet.install(rehearsal(model.url), {"maxPods": 1})
        page = {"start_url": app.url, "allow_hosts": [app.url.removeprefix("http://")]}
        times = {"A bare pod (baseline)": [bare_pod(fleet, model) for _ in range(runs)]}
        for name, warm_pods in (("From zero", 0), ("Warm", 1)):
            fleet.upgrade({"minIdle": warm_pods})
            times[name] = [task(fleet, model, warm_pods) for _ in range(runs)]
            times[f"{name}, with a page"] = [
                task(fleet, model, warm_pods, **page) for _ in range(runs)
            ]
        return times


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    build_all()
    with cluster():
        load_images()
        times = measure(runs)
    baseline = statistics.median(next(iter(times.values())))
    print(f"| To the first request | Median of {runs} | Range | Against the baseline |")
    print("|---|---|---|---|")
    for name, taken in times.items():
        median, spread = statistics.median(taken), f"{min(taken):.2f}–{max(taken):.2f} s"
        print(f"| {name} | {median:.2f} s | {spread} | {median / baseline:.2f}× |")


if __name__ == "__main__":
    main()
