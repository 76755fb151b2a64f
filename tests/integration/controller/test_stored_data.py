"""What was stored comes back whole: from a backup, and from every earlier version."""

import json
import os
import subprocess

import pytest

from tests.support import manual
from tests.support.history import STORED, answers, make_history
from tests.support.office import ok, open_office


def assert_holds(now, before, place="answers"):
    """A later version may add fields, and change none."""
    if isinstance(before, dict):
        for name, value in before.items():
            assert_holds(now[name], value, f"{place}.{name}")
    elif isinstance(before, list):
        for position, pair in enumerate(zip(now, before, strict=True)):
            assert_holds(*pair, f"{place}[{position}]")
    else:
        assert now == before, place


async def assert_whole(folder, database_url, said):
    async with open_office(folder, database_url) as office:
        office.now = said["now"]
        assert_holds(await answers(office, said["answers"]), said["answers"])
        ok(await office.client(said["token"]).get("/v1/batches/b"))

        attempt = await office.claim()
        (attached,) = attempt.claim["task"]["files"]
        assert (
            await attempt.http.get(f"{attempt.path}/files/{attached['digest']}")
        ).text == "Zürich"
        ok(await attempt.post("finish"))
        assert (await office.result("queued"))["status"] == "succeeded"


@pytest.mark.parametrize("name", ["1-sqlite", "1-postgresql"])
async def test_what_an_earlier_version_stored_opens_whole(name, tmp_path, request):
    subprocess.run(["tar", "-xf", STORED / f"{name}.tar.gz", "-C", tmp_path], check=True)
    url = f"sqlite:///{tmp_path}/deskfleet.db"
    if name.endswith("postgresql"):
        server = request.getfixturevalue("postgres")
        url = server.new_database()
        subprocess.run([server.bin / "pg_restore", "-d", url, tmp_path / "dump"], check=True)
    await assert_whole(tmp_path, url, json.loads((tmp_path / "said.json").read_text()))


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
async def test_the_manuals_backup_of_a_running_fleet_restores(store, tmp_path, request):
    examples = manual.blocks("backup.md", "sh")
    back_up, restore = examples[:2] if store == "sqlite" else examples[2:]
    data = tmp_path / ".deskfleet"
    data.mkdir()
    (data / "admin-token").write_text("made-up")

    def new_database():
        if store == "sqlite":
            return f"sqlite:///{data}/deskfleet.db"
        return request.getfixturevalue("postgres").new_database()

    def run(example, url):
        env = os.environ | {"DESKFLEET_DATABASE": url}
        subprocess.run(["bash", "-e", "-c", example], cwd=tmp_path, env=env, check=True)

    url = new_database()
    async with open_office(data, url) as office:
        token, paths = await make_history(office)
        said = {"now": office.now, "token": token, "answers": await answers(office, paths)}
        run(back_up, url)
    data.rename(tmp_path / "lost")
    url = new_database()
    run(restore, url)
    await assert_whole(data, url, said)
    assert (data / "admin-token").read_text() == "made-up"
