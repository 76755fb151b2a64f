"""The operator releases a restored store from the fleet page."""

from playwright.sync_api import expect

from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task


def test_the_operator_marks_rows_keeps_a_token_and_runs_what_was_counted(page, tmp_path):
    with Controller(tmp_path / "old") as old:
        rows = [task(id=name) for name in ("done", "<b>left", "cancelled")]
        ok(old.http.post("/v1/batches", json={"name": "b", "tasks": rows}))
        ok(old.http.post("/v1/batches/b/tasks/cancelled/cancel"))
        ok(old.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/hook"}))
        for name in ("nightly", "leaver"):
            ok(old.http.post("/v1/tokens", json={"name": name, "roles": ["read"]}))
        deskfleet("backup", tmp_path / "saved", "--data-dir", old.folder)

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    with Controller(tmp_path / "new") as fleet:
        deskfleet("restore", tmp_path / "saved", "--data-dir", fleet.folder)
        page.goto(f"{fleet.url}/#token={fleet.token}")
        press("Also list 1 task that had ended")
        expect(page.get_by_label("Task cancelled of b")).to_be_visible()
        expect(page.get_by_role("button", name="Resume fleet")).to_have_count(0)
        page.get_by_label("Task done of b").check()
        page.get_by_label("Token nightly").check()
        expect(page.get_by_role("button", name="Release the fleet")).to_be_disabled()
        press("Save what is ticked")
        expect(page.get_by_label("Task done of b")).to_have_count(0)

        press("Release the fleet")
        page.get_by_label("Run 1 queued task").check()
        ok(fleet.http.post("/v1/batches", json={"name": "unseen", "tasks": [task()]}))
        press("Release")
        expect(page.get_by_text("The queue holds 2, not 1")).to_be_visible()
        expect(page.get_by_label("Task 1 of unseen")).to_be_visible()
        press("Release the fleet")
        page.get_by_label("Run 2 queued tasks").check()
        expect(page.get_by_role("dialog")).to_contain_text("1 token and 1 webhook")
        press("Release")
        expect(page.get_by_role("button", name="Pause fleet")).to_be_visible()

        assert [token["name"] for token in ok(fleet.http.get("/v1/tokens"))] == ["nightly"]
        results = ok(fleet.http.get("/v1/batches/b/tasks"))["results"]
        assert [result["status"] for result in results] == ["succeeded", "queued", "cancelled"]
