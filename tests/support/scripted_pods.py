"""A test speaks for the pods of a real controller, so tasks reach any state at once."""

import itertools

from controller.store.file_store import digest_of
from tests.support.in_process_controller import ok


class Pod:
    """Claims the next queued task. The controller's `lease_s` must outlast the test."""

    def __init__(self, fleet):
        self._questions = itertools.count()
        with fleet.client(ok(fleet.http.post("/v1/pods"))["token"]) as pod:
            while True:
                offer = ok(pod.post("/pod/wait", json={"ready": True, "hold_s": 1}))
                answer = offer["task_ref"] and ok(pod.post("/pod/claim", json=offer["task_ref"]))
                if claim := answer and answer["claim"]:
                    break
        self._fleet, self._claim = fleet, claim
        self.id = claim["task"]["id"]
        self.row = claim["task"].get("row")
        self.path = f"/batches/{claim['batch']}/tasks/{self.id}"

    def post(self, route, **body):
        return self._send("POST", route, json=body)

    def store(self, content):
        self._send("PUT", f"files/{digest_of(content)}", content=content)
        return digest_of(content)

    def send_frame(self, jpeg):
        self._send("PUT", "frame", content=jpeg)

    def _send(self, method, route, **body):
        path = f"/pod/attempts/{self._claim['attempt']}/{route}"
        headers = {"Authorization": f"Bearer {self._claim['token']}"}
        return ok(self._fleet.http.request(method, path, headers=headers, **body))

    def ask(self, text, kind="approval"):
        self.post("ask", index=next(self._questions), kind=kind, text=text)

    def verdicts(self):
        return [decision["verdict"] for decision in self.post("renew")["decisions"].values()]
