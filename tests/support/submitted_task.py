"""One submitted task, as its owner sees it over HTTP."""

import asyncio
import uuid

from deskfleet.schema.api import TaskRecord
from deskfleet.schema.result import Result
from tests.support.services import wait_until


class SubmittedTask:
    def __init__(self, controller, **fields):
        task = {"id": "t", "instruction": "Do the job.", "allow_hosts": []} | fields
        self._http = controller.http
        self.batch = uuid.uuid4().hex
        self._path = f"/v1/batches/{self.batch}/tasks/{task['id']}"
        answer = self._http.post("/v1/batches", json={"name": self.batch, "tasks": [task]})
        assert answer.is_success, answer.text

    def get(self, route=""):
        return self._http.get(self._path + route).raise_for_status()

    def post(self, route, **body):
        return self._http.post(self._path + route, json=body).raise_for_status()

    def approve(self, **body):
        asked = self.record().attempts[-1].approvals[-1]
        return self.post("/approve", attempt=asked.attempt, index=asked.index, **body)

    def now(self) -> Result:
        return Result.model_validate(self.get().json())

    def reaches(self, status):
        wait_until(lambda: self.now().status == status, f"the task to be {status}")

    def result(self) -> Result:
        wait_until(lambda: self.now().status.is_final, "a final result")
        return self.now()

    def record(self) -> TaskRecord:
        return TaskRecord.model_validate(self.get("/record").json())

    def events(self, kind):
        return [event.text for event in self.record().attempts[-1].events if event.kind == kind]


class BlockedReply:
    """A step of a script that replies only once `let_go` is set."""

    def __init__(self, answer):
        self.answer, self.asked, self.let_go = answer, False, False

    async def __call__(self, *_):
        self.asked = True
        while not self.let_go:
            await asyncio.sleep(0.02)
        return self.answer

    def wait(self):
        wait_until(lambda: self.asked, "the task to get there")
