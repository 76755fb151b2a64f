"""What a person types, and the frames that show it, reach no file of the database."""

import pytest

from deskfleet.standin import Script
from tests.support.controller_process import Controller
from tests.support.fake_desktop import FakeDesktop
from tests.support.in_process_controller import ok
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask

TYPED, NOTE = "hunter2-493021", "a note that is meant to be kept"


class Showing(FakeDesktop):
    async def preview(self):
        return f"The screen shows: {''.join(each.text for each in self.actions)}".encode()


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_typing_passes_between_two_controllers_and_is_never_written(
    store, tmp_path, model, request
):
    folder, database = tmp_path, None
    if store == "postgresql":
        server = request.getfixturevalue("postgres")
        folder, database = server.folder / "data/pg_wal", server.new_database()

    def is_stored(text):
        files = (file for file in folder.rglob("*") if file.is_file())
        return any(text.encode() in file.read_bytes() for file in files)

    def shows(controller, text):
        wait_until(lambda: controller.http.get(f"{path}/frame").text.endswith(text), "a frame")

    model.policy = Script([reply := BlockedReply("Done.")])
    with (
        Controller(tmp_path, database=database) as of_pod,
        Controller(tmp_path, database=database) as of_person,
        PodsInProcess(of_pod, model, desktop=Showing),
    ):
        job = SubmittedTask(of_person)
        path = f"/v1/batches/{job.batch}/tasks/t"
        reply.wait()
        job.post("/takeover")
        job.post("/input", actions=[{"name": "type", "text": TYPED}])
        shows(of_person, TYPED)
        # The screen stands still, and a viewer who comes through the other controller gets it too.
        shows(of_pod, TYPED)
        ok(of_pod.http.post(f"{path}/handback", json={"note": NOTE}))
        assert (is_stored(NOTE), is_stored(TYPED)) == (True, False)
        reply.let_go = True
