"""A controller inside the test's own process, on a clock that the test moves.

Its background jobs do not run: the test calls `pass_time`, and claims tasks itself.
"""

import asyncio
import math
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2

from controller.api.app import build_app
from controller.config.settings import Settings
from controller.config.task_resources import TaskResources
from controller.lifecycle import lease_expiry
from controller.scheduling import fair_order
from controller.service import Controller
from controller.store.clock import FleetClock
from controller.store.database import Database
from controller.store.file_store import FileStore, digest_of
from controller.store.migrate import migrate

OPERATOR_TOKEN = "made-up-operator-token"


def task(**fields):
    return {"instruction": "Enter the invoice.", "allow_hosts": []} | fields


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


@dataclass
class Attempt:
    http: httpx2.AsyncClient
    pod: httpx2.AsyncClient
    claim: dict

    @property
    def path(self):
        return f"/pod/attempts/{self.claim['attempt']}"

    async def post(self, route, **body):
        return await self.http.post(f"{self.path}/{route}", json=body)

    async def store(self, content):
        digest = digest_of(content)
        ok(await self.http.put(f"{self.path}/files/{digest}", content=content))
        return digest


class InProcessFleet:
    def __init__(self, folder, database_url, **settings):
        self.now = time.time()
        """Time that is added to it counts in full, until the first `outage`."""
        self.clock_error_s = 0
        """How far the wall clock has been set forward."""
        self.settings = Settings(data_dir=folder, **settings)
        clock = FleetClock(lambda: self.now + self.clock_error_s, lambda: self.now)
        self.database = Database(database_url, clock)
        migrate(self.database)
        self.files = FileStore(str(folder / "files"))
        self.restart()

    def restart(self):
        resources = TaskResources.load(self.settings)
        self.controller = Controller(self.settings, self.database, self.files, resources)
        self.database.clock.longest_gap_s = math.inf
        self.app = build_app(self.controller, OPERATOR_TOKEN)
        self.http = self.client(OPERATOR_TOKEN)

    def client(self, token):
        return httpx2.AsyncClient(
            transport=httpx2.ASGITransport(self.app),
            base_url="http://127.0.0.1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
        )

    async def token(self, project, *roles):
        ok(await self.http.put(f"/v1/projects/{project}", json={}))
        request = {"name": "-".join(roles), "project": project, "roles": roles}
        return self.client(ok(await self.http.post("/v1/tokens", json=request))["secret"])

    async def submit(self, *tasks, name="b", **fields):
        return ok(
            await self.http.post("/v1/batches", json={"name": name, "tasks": tasks, **fields})
        )

    async def pod(self, **request):
        return self.client(ok(await self.http.post("/v1/pods", json=request))["token"])

    async def next_task(self):
        return (await self.database.read(fair_order.startable, self.controller.rules, 1))[0]

    async def claim(self):
        pod = await self.pod()
        claim = ok(await pod.post("/pod/claim", json={"task": await self.next_task()}))["claim"]
        return Attempt(self.client(claim["token"]), pod, claim)

    async def result(self, task_id="1", batch="b", part=""):
        return ok(await self.http.get(f"/v1/batches/{batch}/tasks/{task_id}{part}"))

    def outage(self, seconds):
        """Time passes in which no controller can write."""
        self.database.clock.longest_gap_s = lease_expiry.longest_gap_s(self.settings.lease_s)
        self.now += seconds

    async def pass_time(self, seconds, renewing=()):
        """Time passes with the controller up, and with the `renewing` attempts alive."""
        tick = lease_expiry.tick_s(self.settings.lease_s)
        await self.database.write(lease_expiry.expire, self.controller.rules)
        for _ in range(round(seconds / tick)):
            self.now += tick
            for attempt in renewing:
                ok(await attempt.post("renew"))
            await self.database.write(lease_expiry.expire, self.controller.rules)


@asynccontextmanager
async def open_fleet(folder, database_url, **settings):
    fleet = InProcessFleet(folder, database_url, **settings)
    permits = asyncio.create_task(fleet.controller.permits.run())
    try:
        yield fleet
    finally:
        permits.cancel()
        await asyncio.wait([permits])
        fleet.database.close()
