"""What a controller costs while idle, and for each replayed row of a long queue.

A real controller runs on PostgreSQL. Idle, it has one warm pod and no task. `pg_stat_statements`
counts its statements, and how often it takes the write lock.

For a row, one scripted pod speaks the protocol: it waits, claims, renews, reports four replayed
steps and its account's session, and finishes. The job has a routine, an account, `max_running` and
budgets, and 10,000 rows are queued. A webhook gets each result, and a client follows the batch as
`deskfleet run` does. No screenshot is sent, and no desktop or model is used.

The first release is the baseline while idle. It cannot replay, so for rows name a commit to compare
with: `--against COMMIT`.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import psycopg
from aiohttp import web

from benchmarks.first_release import COMMIT, first_release
from benchmarks.usage import cpu_s, family_cpu_s
from tests.support import busy_fleet, routine_pods
from tests.support.controller_process import Controller
from tests.support.in_process_controller import Attempt, ok
from tests.support.services import Postgres, free_port

REPOSITORY = Path(__file__).parent.parent
STATEMENTS = (
    "SELECT sum(calls), sum(calls) FILTER (WHERE query LIKE '%advisory_xact_lock%')"
    " FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'"
)


class OnePod:
    """Stands in for an `InProcessFleet`, so that the tests' scripted attempts run on it."""

    def __init__(self, controller):
        self._url, self.now = controller.url, 0
        self.settings = argparse.Namespace(**controller.settings)
        self._transport = httpx2.AsyncHTTPTransport()
        self.http, self._pod, self._after = self.client(controller.token), None, None

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        options = {"transport": self._transport, "timeout": 300, "trust_env": False}
        return httpx2.AsyncClient(base_url=self._url, headers=headers, **options)

    async def wait(self):
        while True:
            self._pod = self._pod or self.client(ok(await self.http.post("/v1/pods"))["token"])
            said = {"ready": True, "after": self._after}
            if not (offer := ok(await self._pod.post("/pod/wait", json=said)))["retire"]:
                return offer.get("task_ref")
            self._pod = self._after = None

    async def claim(self):
        while not (offered := await self.wait()):
            pass
        answer = await self._pod.post("/pod/claim", json=offered | {"after": self._after})
        claim = ok(answer)["claim"]
        self._after = claim["attempt"]
        return Attempt(self.client(claim["token"]), self._pod, claim)


@contextmanager
def measured(name, controller, postgres, units):
    """Prints a row of the table, for each of the `units()`."""

    def so_far():
        with psycopg.connect(postgres.url()) as connection:
            counts = map(int, connection.execute(STATEMENTS).fetchone())
        used = cpu_s(controller.process.pid), family_cpu_s(postgres.process.pid)
        return [1000 * seconds for seconds in used] + [*counts]

    before = so_far()
    yield
    count = units()
    own, server, statements, locks = (
        (b - a) / count for a, b in zip(before, so_far(), strict=True)
    )
    print(
        f"| {name} | {own:.1f} ms | {server:.1f} ms | {statements:.0f} | {locks:.1f} |", flush=True
    )


async def stay_idle(fleet, measure, seconds):
    await fleet.wait()
    began = time.monotonic()
    with measure(lambda: time.monotonic() - began):
        while time.monotonic() < began + seconds:
            await fleet.wait()


async def follow(fleet):
    cursor = 0
    while True:
        page = await fleet.http.get(f"/v1/batches/b/results?after={cursor}&wait_s=0.5")
        cursor = ok(page)["cursor"]


async def replay_a_row(fleet):
    attempt = await fleet.claim()
    ok(await attempt.post("renew", hold_s=0))
    for index in range(1, 5):
        step = routine_pods.step(index, attempt.claim["replay"]["version"])
        ok(await attempt.post("report", acted=True, steps=[step]))
    session = attempt.claim["login"]["session"]
    ok(await attempt.post("session", version=session["version"], content=session["content"]))
    ok(await attempt.post("finish", verified=True, pod_stays=True))


async def replay_rows(fleet, measure, queued, rows):
    async def receive(_):
        return web.Response()

    await (receiver := web.ServerRunner(web.Server(receive))).setup()
    await web.TCPSite(receiver, "127.0.0.1", port := free_port()).start()
    ok(await fleet.http.post("/v1/webhooks", json={"url": f"http://127.0.0.1:{port}/"}))
    await busy_fleet.queue_replays(fleet, queued, trial_rows=0)
    following = asyncio.create_task(follow(fleet))
    for _ in range(10):
        await replay_a_row(fleet)
    with measure(lambda: rows):
        for _ in range(rows):
            await replay_a_row(fleet)
    following.cancel()
    await receiver.cleanup()


def run(postgres, name, code, work, *arguments):
    options = {
        "env": {"PYTHONPATH": str(code)},
        "command": [sys.executable, "-P", "-m", "controller"],
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Controller(
            folder, database=postgres.new_database(), secrets_dir=Path(folder), **options
        ) as controller,
    ):

        def measure(units):
            return measured(name, controller, postgres, units)

        asyncio.run(work(OnePod(controller), measure, *arguments))


def main(options):
    print("| | Controller | PostgreSQL | Statements | Write locks |\n|---|---:|---:|---:|---:|")
    with Postgres("shared_preload_libraries=pg_stat_statements") as postgres, ExitStack() as stack:
        with psycopg.connect(postgres.url()) as connection:
            connection.execute("CREATE EXTENSION pg_stat_statements")
        sides = {"": REPOSITORY}
        for commit in filter(None, [options.against, COMMIT]):
            sides[f", {commit}"] = stack.enter_context(first_release(commit))
        for side, code in sides.items() if options.seconds else ():
            run(postgres, f"An idle second{side}", code, stay_idle, options.seconds)
        del sides[f", {COMMIT}"]
        for side, code in sides.items() if options.rows else ():
            run(postgres, f"A replayed row{side}", code, replay_rows, options.queued, options.rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--queued", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--against", metavar="COMMIT")
    main(parser.parse_args())
