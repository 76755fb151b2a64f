"""Whether anything slows down or uses more memory as the queue grows from 10,000 to 100,000 tasks.

Method. A real controller, on PostgreSQL and then on SQLite, gets one batch through the Python
client. The smaller queue, on a controller and database of its own, is the baseline. The claims are
timed from an idle pod's request for work to its lease, so they include the choice of the task. Each
time but the submission's is a median of 30. Memory is the controller's at the end.
"""

import argparse
import statistics
import tempfile
import time

from benchmarks.usage import resident_mb
from deskfleet.client import Client
from deskfleet.schema.task import Task
from tests.support.controller_process import Controller
from tests.support.services import Postgres

REPEATS = 30


def median_ms(action):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(REPEATS)) * 1000


def claim_ms(controller):
    times = []
    for _ in range(REPEATS):
        with controller.client(controller.http.post("/v1/pods").json()["token"]) as pod:
            began, task_ref = time.perf_counter(), None
            while task_ref is None:
                task_ref = pod.post("/pod/wait", json={"ready": True}).json()["task_ref"]
            claim = pod.post("/pod/claim", json=task_ref).json()["claim"]
            times.append(time.perf_counter() - began)
        with controller.client(claim["token"]) as attempt:
            attempt.post(f"/pod/attempts/{claim['attempt']}/finish", json={}).raise_for_status()
    return statistics.median(times) * 1000


def measure(count, database):
    tasks = [
        Task(
            id=f"invoice-{n}",
            instruction=f"Enter invoice {n} for supplier {n % 97}, then save it.",
            labels={"region": "abcd"[n % 4]},
            allow_hosts=[],
        )
        for n in range(count)
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        Controller(folder, database=database) as controller,
        Client(controller.url, controller.token) as client,
    ):
        began = time.perf_counter()
        client.submit(tasks, name="long")
        figures = {"Submission, s": time.perf_counter() - began, "Claim, ms": claim_ms(controller)}
        pages = {
            "First page": "/v1/batches/long/tasks",
            "Last page": f"/v1/batches/long/tasks?after={count - 100}",
            "Page by label": "/v1/batches/long/tasks?label=region=c",
            "Page of failed tasks": "/v1/batches/long/tasks?status=failed",
            "List of batches": "/v1/batches",
            "Fleet status": "/v1/fleet",
            "Metrics": "/metrics",
        }
        for name, path in pages.items():
            figures[f"{name}, ms"] = median_ms(
                lambda path=path: controller.http.get(path).raise_for_status()
            )
        return figures | {"Memory, MB": resident_mb(controller.process.pid)}


def main(small, large):
    with Postgres() as postgres:
        stores = {"PostgreSQL": postgres.new_database, "SQLite": lambda: None}
        runs = [(measure(small, new()), measure(large, new())) for new in stores.values()]
    print("| |" + "".join(f" {name}, {small:,} | {large:,} | Ratio |" for name in stores))
    print("|---|" + "---:|" * 6)
    for name in runs[0][0]:
        cells = (f" {a[name]:.1f} | {b[name]:.1f} | {b[name] / a[name]:.2f} |" for a, b in runs)
        print(f"| {name} |{''.join(cells)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, nargs=2, default=[10_000, 100_000])
    main(*parser.parse_args().tasks)
