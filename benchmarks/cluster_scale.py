"""The scaler asks Kubernetes for 1,000 pods, and gives them back.

Method. Two controllers, under the chart's own role, share a database and a real control plane with
no node, so pods are made but never run. Twice as many tasks as `--pods` are submitted at once. Ten
seconds after the last pod, the batch is cancelled. Calls are counted in the API server's audit log.
The baseline is the minimum time that the allowed rate permits.

Run `scripts/test-cluster` once first: it installs what this needs.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from controller.config.settings import PoolSettings
from tests.cluster.control_plane import ControlPlane, most_within, submit
from tests.cluster.kube import cluster
from tests.support.services import wait_until

RATE = PoolSettings.model_fields["kubernetes_calls_per_s"].default
HOLD_S = 10


def measure(folder, pods):
    plane = ControlPlane("scale", folder)

    def seconds_until_all(verb, began):
        wait_until(lambda: len(plane.calls(verb)) >= pods, verb, 60 + 10 * pods / RATE, every=2)
        return plane.calls(verb)[pods - 1].at - began

    settings = {"max_pods": pods, "idle_s": 0}
    with plane.controller(**settings) as first, plane.controller(**settings):
        began = time.time()
        submit(first, 2 * pods)
        up_s = seconds_until_all("create", began)
        time.sleep(HOLD_S)
        existing, began = len(plane.pods()), time.time()
        first.http.post("/v1/batches/b/cancel").raise_for_status()
        down_s = seconds_until_all("delete", began)
        wait_until(lambda: not plane.pods(), "the pods to go", every=1)
    calls, made, least_s = plane.calls(), len(plane.calls("create")), pods / RATE
    rows = {
        "Pods asked for": (made, pods),
        "Pods that existed": (existing, pods),
        "Seconds to ask for all": (up_s, least_s),
        "Seconds to remove all": (down_s, least_s),
        "API calls of every kind": (len(calls), 2 * pods),
        "Most calls in one second": (most_within(calls, 1), RATE),
        "Most calls in ten seconds": (most_within(calls, 10), 10 * RATE),
    }
    return rows, made == existing == pods


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--pods", type=int, default=1000)
    pods = parser.parse_args().pods
    with cluster(node=False), tempfile.TemporaryDirectory() as folder:
        rows, exact = measure(Path(folder), pods)
    print(f"| {pods:,} pods at {RATE} calls a second | Measured | Baseline | Ratio |")
    print("|---|---|---|---|")
    for name, (measured, baseline) in rows.items():
        print(f"| {name} | {measured:,.0f} | {baseline:,.0f} | {measured / baseline:.2f}× |")
    sys.exit(None if exact else "The scaler overshot.")


if __name__ == "__main__":
    main()
