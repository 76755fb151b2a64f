"""The real pod and controller, with a fake desktop and the stand-in."""

import asyncio
import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from agent_pod.agent.attempt.drivers import Drivers
from agent_pod.desktop import home_files
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput
from deskfleet import limits
from deskfleet.schema.lesson import PageView
from deskfleet.schema.routine import Branch, ReplayTerms
from deskfleet.standin import Script, bash, click, screenshot, type_text
from tests.support.fake_desktop import FakeDesktop, draw
from tests.support.form_desktop import FormDesktop, Forms
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask


@pytest.fixture
def start(controller, model):
    """Submits a task, and starts one pod for it."""
    with ExitStack() as stack:

        def start(script, desktop=None, pod=None, **task):
            model.policy = Script(script)
            job = SubmittedTask(controller, **task)
            job.desktop = desktop or FakeDesktop()
            pods = PodsInProcess(
                controller, model, total=1, desktop=lambda: job.desktop, **pod or {}
            )
            job.pods = stack.enter_context(pods)
            return job

        yield start


async def never(*_):
    await asyncio.Future()


def commands_run(desktop):
    return [call[1] for call in desktop.calls if call[0] == "run"]


def has_left(job):
    wait_until(lambda: job.pods.exits, "the pod to leave")
    return job.pods.exits == [None] and job.desktop.closed


def test_a_task_is_prepared_run_checked_collected_and_torn_down_in_that_order(start, model):
    job = start(
        [click(10, 10), "Saved."],
        files=[{"path": "in.txt", "text": "hello"}],
        setup="prepare",
        start_url="file:///page.html",
        launch="mousepad",
        check="verify",
        collect="*.txt",
        teardown="sign-out",
        env={"ROW": "7"},
    )
    result, record = job.result(), job.record()

    assert (result.status, result.verified, result.acted) == ("succeeded", True, True)
    assert (result.answer, result.steps, result.tokens) == ("Saved.", 2, model.served.tokens)
    looking = ("screenshot", "control_at", "focused_control")
    assert [call[0] for call in job.desktop.calls if call[0] not in looking] == [
        *("configure", "write_file", "run", "open_url", "launch", "hand_over", "act"),
        *("unfinished_downloads", "leave_pages", "unfinished_downloads", "restart_bash", "run"),
        *("unfinished_downloads", "list_files", "read_file", "run"),
    ]
    assert commands_run(job.desktop) == ["prepare", "verify", "sign-out"]
    assert all(
        call[2] == {"ROW": "7"} for call in job.desktop.calls if call[0] in ("run", "launch")
    )
    assert job.get(f"/files/{record.files[0].digest}").content == b"hello"
    assert job.get(f"/files/{record.screenshot}").content == draw(1, (1280, 800))
    for step in record.attempts[0].steps:
        assert job.get(f"/files/{step.screenshot}").content.startswith(b"\x89PNG")
    assert has_left(job)


def test_acted_is_stored_before_the_first_click_and_not_for_looking(start):
    seen = []

    def note_acted(name):
        wait_until(lambda: "job" in known, "the submission")
        seen.append((name, known["job"].now().acted))

    def then_click(_):
        note_acted("after looking")
        return click(1, 1)

    known = {}
    desktop = FakeDesktop(on_action=lambda action: note_acted(action.name))
    known["job"] = start([screenshot(), then_click, "Done."], desktop)
    assert known["job"].result().status == "succeeded"
    assert seen == [("after looking", False), ("left_click", True)]


def refuse_the_page(url):
    raise ActionError("net::ERR_CONNECTION_REFUSED")


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"setup": "fail"}, "The setup command failed: it exited with status 3: no such user"),
        ({"setup": "echo {{secret:PASSWORD}}"}, "not given the secret PASSWORD"),
        ({"start_url": "file:///gone"}, "The start page did not open: net::ERR_CONNECTION_REFUSED"),
    ],
)
def test_a_failed_preparation_costs_nothing_and_is_still_torn_down(start, model, task, cause):
    desktop = FakeDesktop(
        on_command=lambda *_: CommandOutput(text="no such user\n", status=3), on_url=refuse_the_page
    )
    result = start(["Done."], desktop, teardown="sign-out", **task).result()
    assert (result.reason, result.acted, model.served.count) == ("setup_failed", False, 0)
    assert cause in result.message
    assert commands_run(desktop)[-1] == "sign-out"


def test_a_secret_reaches_the_check_as_data_and_leaves_the_pod_nowhere(
    start, controller, model, tmp_path
):
    def shell(command, env):
        done = subprocess.run(
            ["/bin/bash", "-c", command], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        printed.append(done.stdout)
        return CommandOutput(text=done.stdout, status=done.returncode)

    printed = []
    job = start(
        [type_text("{{secret:PASSWORD}}"), f"The field shows {controller.secret}."],
        FakeDesktop(on_command=shell),
        secrets="PASSWORD",
        launch="/usr/bin/env",
        check='printf \'%s|\' {{secret:PASSWORD}} "{{secret:PASSWORD}}" "$PASSWORD"; exit 1',
    )
    result = job.result()

    assert printed[1] == f"{controller.secret}|" * 3
    assert "PASSWORD" not in printed[0]
    assert not list(tmp_path.iterdir())
    assert job.desktop.actions[0].text == controller.secret
    assert (result.reason, result.answer) == (
        "check_failed",
        "The field shows {{secret:PASSWORD}}.",
    )
    assert job.events("check") == [
        "The check command exited with status 1.\n" + "{{secret:PASSWORD}}|" * 3
    ]
    everything = job.get("/record").text + json.dumps([each.body for each in model.served.requests])
    assert "pwned" not in everything + controller.log.read_text()


@pytest.mark.parametrize(
    ("statuses", "retries", "reason"),
    [([1, 0], 2, None), ([1, 1], 1, "check_failed"), ([127], 2, "check_error")],
)
def test_the_model_may_mend_a_failed_check_without_seeing_it(
    start, model, statuses, retries, reason
):
    left = list(statuses)
    desktop = FakeDesktop(on_command=lambda *_: CommandOutput(text="no total", status=left.pop(0)))
    script = ["Done.", click(1, 1), "Mended."]
    result = start(script, desktop, check="hidden-check", check_retries=retries).result()
    requests = json.dumps([each.body for each in model.served.requests])
    assert (result.reason, result.verified, left) == (reason, reason is None, [])
    assert "hidden-check" not in requests
    assert ("no total" in requests) == (len(statuses) > 1)


def test_a_file_that_is_left_out_fails_the_task_by_name(start):
    desktop = FakeDesktop()
    desktop.files = {"a.pdf": b"a", "b.pdf": bytes(limits.FILE_BYTES + 1), "c.pdf": bytes(2 << 20)}
    desktop.refused_files = ["link.pdf leads outside the home folder."]
    job = start(["Done."], desktop, collect="*.pdf", check="verify")
    result = job.result()
    assert (result.reason, result.verified) == ("collect_failed", False)
    assert "b.pdf is larger than 32 MiB" in result.message and "check passed" in result.message
    files = job.record().files
    assert [file.path for file in files] == ["a.pdf", "c.pdf"]
    assert job.get(f"/files/{files[1].digest}").content == desktop.files["c.pdf"]
    assert job.events("collect_refused") == [*desktop.refused_files, "b.pdf is larger than 32 MiB."]


def test_the_files_that_are_left_out_are_counted(start, tmp_path):
    class Crowded(FakeDesktop):
        async def list_files(self, patterns):
            return home_files.list_files(tmp_path, patterns)

        async def read_file(self, path):
            return home_files.read_file(tmp_path, path)

    for number in range(5000):
        (tmp_path / f"{number}.txt").touch()
    job = start(["Done."], Crowded(), collect=["*.txt", "1*"])
    count = "4,800 files were left out, and 200 kept."
    assert job.result().message.startswith(f"Not collected: {count}")
    assert job.events("collect_refused")[-1] == count


def test_an_exit_status_is_a_result_and_only_a_time_out_skips_later_calls(start, model):
    statuses = {"grep": 1, "hang": None, "next": 0}
    desktop = FakeDesktop(on_command=lambda said, _: CommandOutput(text="", status=statuses[said]))
    calls = [bash("grep"), click(1, 1), bash("hang"), bash("next")]
    job = start([calls, "Done."], desktop, tools=["computer", "bash"])
    assert job.result().status == "succeeded"
    actions = job.record().attempts[0].steps[1].actions
    assert [action.state for action in actions] == ["done", "done", "failed", "skipped"]
    first = model.served.requests[1].body["messages"][-1]["content"][0]
    assert (first["content"][0]["text"], first.get("is_error", False)) == (
        "[Exit status 1.]",
        False,
    )


def test_a_host_that_is_not_allowed_is_recorded(start):
    with Forms() as forms:
        job = start(["Done."], FormDesktop(), **forms.task("a", allow_hosts=[]))
        assert job.result().reason == "setup_failed"
    assert job.events("host_refused") == [f"127.0.0.1:{forms.port}"]
    assert not forms.visitors


@pytest.mark.parametrize("stuck_in", ["model", "command"])
@pytest.mark.parametrize("reason", ["timeout", "cancelled", "interrupted"])
def test_a_task_that_hangs_is_stopped_and_torn_down(start, controller, stuck_in, reason):
    hanging = []

    async def hang(*_):
        hanging.append(True)
        await never()

    desktop = FakeDesktop(on_command=lambda command, _: hang() if command == "sleep" else None)
    script = [click(1, 1), hang if stuck_in == "model" else bash("sleep")]
    job = start(script, desktop, teardown="bye", timeout_s=2 if reason == "timeout" else 600)
    if reason == "cancelled":
        wait_until(lambda: hanging, "the task to hang")
        job.post("/cancel")
    elif reason == "interrupted":
        wait_until(lambda: hanging, "the task to hang")
        controller.http.post(f"/v1/batches/{job.batch}/interrupt").raise_for_status()
    assert job.result().reason == reason
    assert commands_run(desktop) == ["bye"]
    assert has_left(job)


def test_a_task_ends_before_its_pod_does_even_while_it_waits_for_a_person(start):
    job = start([click(1, 1)], pod={"pod_life_s": 10}, approval="always", teardown="bye")
    result = job.result()
    assert (result.reason, result.acted) == ("timeout", False)
    assert "longest life" in result.message
    assert commands_run(job.desktop) == ["bye"]


def test_a_task_is_wrapped_up_before_a_drain_kills_its_pod(start, model):
    job = start([click(1, 1), never], pod={"pod_life_s": 7200, "pod_drain_s": 91}, teardown="bye")
    wait_until(lambda: model.served.count == 2, "the second request")
    job.pods.drain()
    result = job.result()
    assert (result.reason, result.acted) == ("interrupted", True)
    assert "a node is drained" in result.message
    assert commands_run(job.desktop) == ["bye"]


def test_a_desktop_that_dies_is_named(start, model):
    job = start([click(1, 1), never], teardown="bye", collect="*")
    wait_until(lambda: model.served.count == 2, "the second request")
    job.pods.call(job.desktop.kill, "The X server died.")
    result = job.result()
    assert result.reason == "desktop_failed"
    assert result.message == "The X server died. Not collected: Some of * may be missing."
    assert job.events("teardown") == ["Not done: The X server died."]


def test_a_bug_in_the_pod_gives_a_result_and_no_secret(start, controller):
    def crash(action):
        raise KeyError(controller.secret)

    script = [click(1, 1)]
    result = start(script, FakeDesktop(on_action=crash), secrets="PASSWORD").result()
    assert (result.reason, result.acted) == ("interrupted", True)
    assert "KeyError" in result.message
    assert "pwned" not in result.message


def test_waiting_for_an_approval_does_not_count_against_the_timeout(start, controller):
    job = start([click(5, 5), "Paid."], approval="always", timeout_s=3)
    job.reaches("waiting")
    [asked] = controller.http.get("/v1/approvals").json()
    assert job.get(f"/files/{asked['screenshot']}").content == draw(0, (1280, 800))
    time.sleep(3.2)
    assert not (job.desktop.actions or job.now().acted)
    job.approve()
    assert job.result().status == "succeeded"
    assert len(job.desktop.actions) == 1


def test_silence_is_a_denial_and_the_action_is_never_done(start):
    job = start([click(5, 5), "All done."], approval="always", approval_timeout_s=0.2)
    result = job.result()
    assert (result.reason, result.acted, job.desktop.actions) == ("denied", False, [])


def test_a_person_watches_takes_over_and_hands_back(start, model):
    async def click_once_taken_over(_):
        while not taken_over:
            await asyncio.sleep(0.02)
        return click(9, 9)

    def shows(scene):
        wait_until(lambda: job.get("/frame").content == draw(scene, (1280, 800), "JPEG"), "a frame")

    taken_over = False
    job = start([click_once_taken_over, click(7, 7), "Done."])
    wait_until(lambda: model.served.count, "the first request")
    shows(0)
    job.post("/takeover")
    job.post("/input", actions=[{"name": "type", "text": digit} for digit in "123"])
    shows(3)
    taken_over = True
    job.post("/input", actions=[{"name": "type", "text": digit} for digit in "45"])
    job.post("/handback")

    assert job.result().status == "succeeded"
    # The click that the model chose before the takeover is not done.
    assert [each.text or each.coordinate for each in job.desktop.actions] == [*"12345", (7, 7)]


@pytest.mark.parametrize(
    ("keys", "max_steps", "ending"),
    [
        ("1", 5, (None, "Paid by hand.")),
        ("", 5, (None, "Paid by hand.")),
        ("1", 1, ("step_limit", None)),
    ],
)
def test_an_answer_from_before_a_takeover_does_not_stand(start, keys, max_steps, ending):
    job = start([last := BlockedReply("Not paid. Done."), "Paid by hand."], max_steps=max_steps)
    last.wait()
    job.post("/takeover")
    if keys:
        job.post("/input", actions=[{"name": "type", "text": keys}])
    # The pod hears that it is watched no sooner than that it is taken over.
    wait_until(lambda: job.get("/frame").content, "a frame")
    last.let_go = True
    job.post("/handback")
    assert (job.result().reason, job.result().answer) == ending


@pytest.mark.parametrize(
    ("keys", "answer"), [("1", "Paid twice."), ("", "Replayed with no model.")]
)
def test_a_replay_hands_over_if_a_person_acts_at_its_last_page(start, monkeypatch, keys, answer):
    def with_routine(drivers, renew):
        branch = Branch(steps=[{"action": "end"}], output={"source": "quote"}, limits=())
        drivers.claim.replay = ReplayTerms(version=1, branch=branch)
        return for_work(drivers, renew)

    async def observe(_):
        seen.append(await last_page())
        return seen[-1]

    for_work, desktop = Drivers.for_work, FakeDesktop()
    last_page, seen = BlockedReply(PageView()), []
    monkeypatch.setattr(Drivers, "for_work", with_routine)
    desktop.browser.observe = observe
    job = start(["Paid twice."], desktop)
    last_page.wait()
    job.post("/takeover")
    wait_until(lambda: job.get("/frame").content, "a frame")
    last_page.let_go = True
    wait_until(lambda: seen, "the replay to read its last page")
    if keys:
        job.post("/input", actions=[{"name": "type", "text": keys}])
    job.post("/handback")
    assert job.result().answer == answer


def test_a_hand_backs_note_is_in_the_record_and_never_reaches_the_model(start, model):
    job = start([click(5, 5), "Done."], approval="always")
    job.reaches("waiting")
    job.post("/takeover")
    job.post("/handback", note="The customer was rude.", attempt=1, index=0)
    assert job.result().status == "succeeded"
    assert "operator handed back. The customer was rude." in job.events("takeover")
    told = json.dumps(model.served.requests[-1].body)
    assert "A person has used the desktop" in told and "rude" not in told


def test_frames_are_taken_only_while_someone_watches(start):
    async def preview():
        previews.append(time.monotonic())
        return draw(0, (1280, 800), "JPEG")

    desktop, previews = FakeDesktop(), []
    desktop.preview = preview
    job = start([click(1, 1), last := BlockedReply("Done.")], desktop)
    last.wait()
    assert not previews

    wait_until(lambda: job.get("/frame").content, "a frame")
    wait_until(lambda: time.monotonic() > previews[-1] + 2, "the frames to stop")
    last.let_go = True
    assert job.result().status == "succeeded"
