"""Which files retention deletes, and what a controller does when its file store fails."""

import asyncio
import os
import shutil

import pytest

from controller.errors import FileStoreError
from controller.file_store_check import find_problem
from controller.lifecycle.retention import delete_old_screenshots
from controller.store import queries
from controller.store.file_store import FileStore, digest_of, path_of
from tests.support import in_process_controller
from tests.support.bucket import ACTIONS, LOCATION, Bucket
from tests.support.file_store_contract import check_file_store
from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.services import free_port

DAY = 86400


def stored(fleet):
    return {file.read_bytes() for file in fleet.files.folder.glob("*/*") if file.is_file()}


async def retain_after(fleet, seconds):
    fleet.now += seconds
    await delete_old_screenshots(fleet.database, fleet.controller.files)


async def run_showing(fleet, *screens):
    await fleet.submit(task(id=digest_of(screens[-1])))
    attempt = await fleet.claim()
    steps = [{"index": n, "screenshot": await attempt.store(s)} for n, s in enumerate(screens)]
    ok(await attempt.post("finish", report={"steps": steps}))


async def test_retention_does_not_go_by_the_times_of_files(fleet):
    await run_showing(fleet, b"old", b"last")
    for file in fleet.files.folder.glob("*/*"):
        os.utime(file, (fleet.now + 40 * DAY,) * 2)
    await retain_after(fleet, 29 * DAY)
    assert stored(fleet) == {b"old", b"last"}
    assert await fleet.database.read(queries.files.loose_after, "", 9) == []
    await retain_after(fleet, 2 * DAY)
    assert stored(fleet) == {b"last"}
    assert await fleet.database.read(queries.files.loose_after, "", 9) == []


async def test_an_upload_that_is_never_reported_goes_once_its_attempt_has_ended(fleet):
    await run_showing(fleet, b"also in an old record", b"last")
    ok(await fleet.http.post("/v1/files", content=b"attached"))
    await fleet.submit(task(id="slow"))
    attempt = await fleet.claim()
    late = await attempt.store(b"also in an old record")
    await attempt.store(b"never reported")
    await attempt.store(b"attached")
    await retain_after(fleet, 40 * DAY)
    assert len(stored(fleet)) == 4

    ok(await attempt.post("finish", files=[{"path": "a", "digest": late, "size": 1}]))
    await retain_after(fleet, 1)
    assert stored(fleet) == {b"also in an old record", b"last", b"attached"}


async def test_a_lost_pods_record_names_no_screenshot_that_it_never_sent(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    sent = await attempt.store(b"before the click")
    steps = [{"index": 0, "screenshot": sent}, {"index": 1, "screenshot": digest_of(b"after it")}]
    ok(await attempt.post("report", steps=steps, acted=True))
    await fleet.pass_time(2 * fleet.settings.lease_s)
    record = await fleet.result(part="/record")
    assert [step["screenshot"] for step in record["attempts"][0]["steps"]] == [sent, None]
    assert record["screenshot"] == sent


async def test_a_file_that_is_sent_while_it_is_deleted_is_sent_again(fleet, monkeypatch):
    await run_showing(fleet, b"same", b"last")
    await fleet.submit(task(id="new"))
    fleet.now += 40 * DAY
    attempt, delete, answers = await fleet.claim(), fleet.files.delete, []

    async def delete_late(digest):
        answers.append(await attempt.http.put(f"{attempt.path}/files/{digest}", content=b"same"))
        await delete(digest)

    monkeypatch.setattr(fleet.files, "delete", delete_late)
    await retain_after(fleet, 0)
    assert [answer.status_code for answer in answers] == [503]
    await attempt.store(b"same")
    await retain_after(fleet, 0)
    assert b"same" in stored(fleet)


async def test_what_could_not_be_deleted_is_deleted_later(fleet, tmp_path):
    await run_showing(fleet, b"old", b"stuck", b"last")
    stuck = fleet.files.folder / path_of(digest_of(b"stuck"))
    stuck.unlink()
    (stuck / "in the way").mkdir(parents=True)
    fleet.files.folder.rename(tmp_path / "away")
    await retain_after(fleet, 40 * DAY)
    (tmp_path / "away").rename(fleet.files.folder)
    await probe_after(fleet, 3)
    await retain_after(fleet, 3600)
    assert stored(fleet) == {b"last"}
    shutil.rmtree(stuck)
    stuck.write_bytes(b"stuck")
    await retain_after(fleet, 3600)
    assert stored(fleet) == {b"last"}


async def holds(fleet):
    return ok(await fleet.http.get("/v1/fleet"))["holds"]


async def probe_after(fleet, seconds):
    for _ in range(seconds):
        fleet.now += 1
        await fleet.controller.files.watch.keep()


async def send(attempt, content):
    return await attempt.http.put(f"{attempt.path}/files/{digest_of(content)}", content=content)


async def test_a_folder_that_goes_holds_the_fleet_until_it_is_back(fleet, tmp_path):
    await fleet.submit(task(files=[{"path": "a", "text": "given"}]), task())
    attempt, key, pod = await fleet.claim(), await fleet.next_task(), await fleet.pod()
    fleet.files.folder.rename(tmp_path / "away")
    fetched = await attempt.http.get(f"{attempt.path}/files/{digest_of(b'given')}")
    assert fetched.status_code == (await send(attempt, b"screen")).status_code == 507
    assert (await fleet.http.post("/v1/files", content=b"x")).status_code == 503
    assert ok(await pod.post("/pod/claim", json={"task": key}))["claim"] is None

    await probe_after(fleet, 15)
    (hold,) = await holds(fleet)
    assert (hold["kind"], hold["probes"]) == ("file_store", 3)
    assert str(fleet.files.folder) in hold["message"] and "Put the folder back" in hold["message"]
    assert not fleet.files.folder.exists()

    (tmp_path / "away").rename(fleet.files.folder)
    await probe_after(fleet, 16)
    assert await holds(fleet) == [] and stored(fleet) == {b"given"}
    ok(await send(attempt, b"screen"))
    assert (await fleet.claim()).claim["task"]["id"] == "2"


@pytest.fixture
async def local(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        await fleet.submit(task())
        yield fleet


async def test_a_disk_with_room_for_a_small_file_only_stays_held(local, monkeypatch):
    put, room = local.files._put_in_folder, [100_000]

    def put_if_room(folder, path, content):
        if len(content) > room[0]:
            raise OSError(28, os.strerror(28))
        put(folder, path, content)

    monkeypatch.setattr(local.files, "_put_in_folder", put_if_room)
    assert "Free some space" in (await send(await local.claim(), bytes(200_000))).text
    await probe_after(local, 10)
    assert len(await holds(local)) == 1
    room[0] *= 2
    await probe_after(local, 10)
    assert await holds(local) == []


async def test_one_broken_part_of_the_folder_keeps_the_hold(local):
    (local.files.folder / digest_of(b"screen")[:2]).write_text("in the way")
    assert (await send(await local.claim(), b"screen")).status_code == 507
    await probe_after(local, 10)
    assert len(await holds(local)) == 1


@pytest.fixture
def bucket(monkeypatch):
    with Bucket() as bucket:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in bucket.env.items():
            monkeypatch.setenv(name, value)
        yield bucket


@pytest.fixture
async def on_s3(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(in_process_controller, "FileStore", lambda _: FileStore(LOCATION))
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        await fleet.submit(task(files=[{"path": "a", "text": "given"}]))
        yield fleet


async def test_the_stand_in_bucket_stores_files_as_a_folder_does(bucket):
    await check_file_store(FileStore(LOCATION))


@pytest.mark.parametrize(
    ("code", "actions", "advice"),
    [
        *(("AccessDenied", [action], f"Allow the controller s3:{action}") for action in ACTIONS),
        ("InvalidAccessKeyId", ACTIONS, "Check AWS_ACCESS_KEY_ID"),
        ("PermanentRedirect", ACTIONS, "Set AWS_REGION"),
        ("AuthorizationHeaderMalformed", ACTIONS, "expecting 'eu-west-1'). Set AWS_REGION"),
        ("NoSuchBucket", ACTIONS, "Create the bucket"),
    ],
)
async def test_a_probe_says_what_to_do_about_a_bucket(bucket, code, actions, advice):
    files = FileStore(LOCATION)
    bucket.fail(code, actions)
    problem = await files.probe()
    assert advice in problem and LOCATION in problem and "made-up" not in problem
    assert await files.probe() == problem and len(bucket.objects) <= 1
    bucket.failing = {}
    assert (await files.probe(), bucket.objects) == (None, {})


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{port}", "Check the network"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:{port}", "AWS_ENDPOINT_URL"),
        ("AWS_ALLOW_HTTP", "false", "AWS_ALLOW_HTTP"),
    ],
)
async def test_a_probe_names_a_wrong_setting(bucket, monkeypatch, name, value, advice):
    monkeypatch.setenv(name, value.format(port=free_port()))
    assert advice in await FileStore(LOCATION).probe()


async def test_a_store_that_hangs_is_a_problem(tmp_path, monkeypatch):
    monkeypatch.setattr("controller.store.file_store._LONGEST_PROBE_S", 0.05)
    monkeypatch.setattr(asyncio, "to_thread", lambda *_: asyncio.Future())
    assert "no answer in 0.05 s" in await FileStore(str(tmp_path)).probe()


async def test_a_missing_bucket_is_not_a_missing_file(bucket):
    bucket.fail("NoSuchBucket")
    with pytest.raises(FileStoreError):
        await FileStore(LOCATION).get(digest_of(b""))


async def test_a_fault_of_one_file_refuses_it_and_holds_nothing(on_s3, bucket):
    attempt, bucket.largest, bucket.may_list = await on_s3.claim(), 100_000, False
    refused = await send(attempt, bytes(100_001))
    assert refused.status_code == 409 and "EntityTooLarge" in refused.text
    bucket.objects.clear()
    unread = await attempt.http.get(f"{attempt.path}/files/{digest_of(b'given')}")
    assert unread.status_code == 409 and "AccessDenied" in unread.text
    assert await holds(on_s3) == []


def test_the_check_of_a_folder_that_is_not_there_yet_makes_none(tmp_path, monkeypatch):
    monkeypatch.setenv("DESKFLEET_FILES", str(tmp_path / "data/files"))
    assert find_problem() is None and not (tmp_path / "data").exists()
    (tmp_path / "data").write_text("in the way")
    assert "cannot be made" in find_problem()
