"""What the fleet's and a batch's pages say, and their commands. The tests speak for the pods."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.console import button, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task
from tests.support.scripted_pods import Pod

CALL = {"index": 0, "prompt_tokens": 0, "uncached_tokens": 0}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with Controller(folder, lease_s=3000, output_tokens_per_minute=10**8) as fleet:
        yield fleet


@pytest.fixture(autouse=True)
def _no_batch_is_left(fleet):
    yield
    for batch in read(fleet, "batches")["batches"]:
        post(fleet, "delete", batch=batch["name"], whole_batch=True)


def read(fleet, path):
    return ok(fleet.http.get(f"/v1/{path}"))


def post(fleet, path, **body):
    return ok(fleet.http.post(f"/v1/{path}", json=body))


def ids_of(fleet, query=""):
    return "".join(each["id"] for each in read(fleet, f"batches/b/tasks?{query}")["results"])


def stat(page, label):
    return page.locator(".stat", has=page.get_by_text(label, exact=True)).locator("dd")


def legend(page):
    return page.get_by_role("list", name="Progress").get_by_role("listitem")


def test_only_rows_that_were_done_count_as_done(page, fleet):
    post(fleet, "batches", name="b", tasks=[task(outcomes={"closed": "It is closed."})] * 20)
    Pod(fleet).post("finish", verified=True)
    Pod(fleet).post("finish")
    post(fleet, "batches/b/cancel")
    visit(page, fleet, "/batches/b")
    expect(legend(page)).to_have_text(["2 done", "18 cancelled"])
    expect(stat(page, "Done")).to_have_text(["2", "of 20 tasks"])
    expect(stat(page, "Verified")).to_have_text(["1", "besides 1 unchecked"])
    expect(page.locator(".title .badge")).to_have_text("18 cancelled")

    post(fleet, "batches/b/retry", ids=["3", "4"])
    Pod(fleet).post("finish", rehearsal=True)
    Pod(fleet).post("finish", reason="gave_up", outcome="closed")
    said = ["2 done", "1 rehearsed", "1 rejected", "16 cancelled"]
    expect(legend(page)).to_have_text(said)
    expect(page.locator(".title .badge")).to_have_text("1 rejected")
    expect(page.get_by_role("navigation", name="Status").get_by_role("link")).to_have_text(
        ["All20", "Succeeded or rehearsed3", "Rejected1", "Cancelled16"]
    )
    to_settle = page.get_by_role("link", name="1 row for a person to settle")
    expect(to_settle).to_have_attribute("href", "#/inbox?batch=b")

    page.goto(f"{fleet.url}/#/")
    row = page.get_by_role("row").filter(has=page.get_by_role("img", name=", ".join(said)))
    expect(row).to_contain_text("2 / 20")
    expect(stat(page, "Done")).to_have_text(["2", "1 verified, 1 unchecked; besides 1 rehearsed"])
    expect(stat(page, "Failed")).to_have_text(["0", "besides 1 rejected, 16 cancelled"])
    expect(page.get_by_role("region", name="Throughput")).to_contain_text("2 done1 rejected")

    stat(page, "Needs a person").get_by_role("link", name="1 rejected").click()
    page.wait_for_url("**#/inbox*")


def test_spending_is_the_sum_that_budgets_go_by_and_a_learned_limit_is_marked(page, fleet):
    ok(fleet.http.put("/v1/projects/default", json={"daily_budget_usd": 100}))
    post(fleet, "batches", name="b", tasks=[task()] * 4, max_cost_usd=0.35)
    for _ in range(2):
        Pod(fleet).post("finish")
    pod = Pod(fleet)
    pod.post("permit", **CALL, max_tokens=35_000)
    cut = {"permit": 0, "tokens": {"output": 22_000}, "confirmed": False}
    pod.post("finish", reason="model_error", report={"calls": [cut], "acted": True})
    visit(page, fleet, "/batches/b")
    expect(page.locator(".hold")).to_contain_text("$0.35 has $0.00 left")
    expect(stat(page, "Cost")).to_have_text(["$0.35", "of $0.35; includes $0.13 unconfirmed"])
    expect(stat(page, "Cost a task done").first).to_have_text(re.compile(r"\$0\.1[78]"))
    page.goto(f"{fleet.url}/#/")
    expect(page.get_by_role("cell", name="$0.35")).to_be_visible()
    expect(stat(page, "Cost today")).to_have_text(
        ["$0.35", "of $100.00; includes $0.13 unconfirmed"]
    )

    ok(fleet.http.patch("/v1/batches/b", json={"max_cost_usd": None}))
    pod = Pod(fleet)
    pod.post("permit", **CALL, max_tokens=100)
    refused = {"permit": 0, "error": "model.rate_limited", "retry_after_s": 0.1}
    pod.post("finish", report={"calls": [refused]})
    expect(page.locator(".meter > :first-child")).to_have_text(
        [re.compile(r"^Requests, .+ \(learned\)$"), re.compile(r"^Output tokens, [^(]+$")]
    )


def test_a_double_click_acts_once_and_so_do_two_people(page, other_page, fleet):
    def click_again(name):
        """The second click of a slow double click, on what has taken the first one's place."""
        button(page, name).hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    def pauses():
        return [hold["scope"] for hold in read(fleet, "batches/b")["holds"]]

    post(fleet, "batches", name="b", tasks=[task()] * 2)
    post(fleet, "batches/b/cancel", ids=["2"])
    sent, held = [], []
    page.on("request", lambda each: each.method == "POST" and sent.append(each.url.split("/")[-1]))
    for address, pause, scope in (("/", "Pause fleet", "fleet"), ("/batches/b", "Pause", "batch")):
        resume = f"Resume {scope}"
        button(visit(page, fleet, address), pause).dblclick()
        click_again(resume)
        assert pauses() == [scope]
        visit(other_page, fleet, address)
        for name, route, expected in (
            (resume, "resume", []),
            (pause, "pause", [scope]),
            (resume, "resume", []),
        ):
            # The other person's press is on its way while this one's is answered.
            other_page.route(f"**/{route}", lambda request: held.append(request), times=1)
            button(other_page, name).click()
            button(page, name).click()
            expect(button(page, name)).to_have_count(0)
            with other_page.expect_response(f"**/{route}") as answer:
                held.pop().continue_()
            assert (answer.value.status, pauses()) == (200, expected)
    assert sent == ["pause", "resume"] * 4

    sent.clear()
    confirmations = {"Cancel": "Cancel tasks", "Retry": "Queue again", "Delete": "Delete for good"}
    for name, confirm in confirmations.items():
        button(page, name).dblclick()
        click_again(confirm)
        button(page, confirm).dblclick()
        expect(page.get_by_role("dialog")).to_have_count(0)
    page.wait_for_url("**#/batches")
    assert sent == ["preview", "cancel", "preview", "retry", "preview", "delete"]


def test_limits_refuse_a_doubtful_number_and_undo_nobodys_change(page, fleet):
    def limits():
        batch = read(fleet, "batches/b")
        return batch["max_cost_usd"], batch["max_running"]

    post(fleet, "batches", name="b", tasks=[task()], max_cost_usd=5)
    button(visit(page, fleet, "/batches/b"), "Limits").click()
    budget, refusal = page.get_by_label("Budget"), page.get_by_role("dialog").get_by_role("alert")
    for text in ("5-", "2,50"):
        budget.fill(text)
        button(page, "Save").click()
        expect(refusal).to_contain_text(f"cannot be {text}.")
    page.reload()
    button(page, "Limits").click()
    expect(budget).to_have_value("2,50")
    assert limits() == (5, None)

    budget.fill("5")
    ok(fleet.http.patch("/v1/batches/b", json={"max_cost_usd": 3}))
    page.get_by_label("Most tasks at once").fill("2000000")
    button(page, "Save").click()
    expect(refusal).to_contain_text("“Most tasks at once”")
    page.get_by_label("Most tasks at once").fill("2")
    button(page, "Save").click()
    expect(stat(page, "Cost")).to_have_text(["$0.00", "of $3.00"])
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert limits() == (3, 2)
    button(page, "Limits").click()
    budget.fill("")
    button(page, "Save").click()
    expect(stat(page, "Cost")).to_have_text(["$0.00", "no budget"])


def test_commands_follow_several_labels_and_no_row_of_the_last_filter_is_shown(page, fleet):
    def add(label):
        page.get_by_label("Label").fill(label)
        page.keyboard.press("Enter")

    def confirm(name, title, answer):
        button(page, name).click()
        expect(page.get_by_role("dialog")).to_contain_text(title)
        button(page, answer).click()
        expect(page.get_by_role("dialog")).to_have_count(0)

    tasks = [task(labels={"a": a, "b": b}) for a, b in ("11", "12", "22", "12")]
    post(fleet, "batches", name="b", tasks=tasks)
    rows = visit(page, fleet, "/batches/b").locator("tbody .row-link")
    add("a")
    expect(page.get_by_label("Label")).to_have_value("a")
    add("a=2")
    add("a=1")
    expect(rows).to_have_text(["1", "2", "4"])
    expect(page.get_by_role("link", name="All 3")).to_be_visible()

    page.route("**/tasks?*", lambda request: None)
    add("b=2")
    expect(page.get_by_role("link", name="All 2")).to_be_visible()
    assert rows.count() == 0
    confirm("Cancel", "Cancel 2 tasks?Only those that match a=1, b=2.", "Cancel tasks")
    expect(page.get_by_role("link", name="Cancelled 2")).to_be_visible()
    assert ids_of(fleet, "status=cancelled") == "24"
    page.unroute("**/tasks?*")
    post(fleet, "batches/b/cancel")
    page.reload()
    confirm("Retry", "Run 2 tasks again?", "Queue again")
    expect(page.locator("tbody .badge")).to_have_text(["Queued"] * 2)

    button(page, "Export").click()
    page.get_by_label("JSON Lines").check()
    page.get_by_label("Only the items of a list").fill("output.lines")
    page.route("**/export?*", lambda request: request.abort(), times=1)
    button(page, "Download").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("Only the items of a list")).to_have_value("output.lines")
    page.get_by_label("Only the items of a list").fill("")
    with page.expect_download() as saved:
        button(page, "Download").click()
    assert len(saved.value.path().read_text().splitlines()) == 2

    confirm("Delete", "Delete 2 tasks with a=1, b=2?", "Delete for good")
    page.get_by_role("link", name="Stop filtering by a=1").click()
    expect(rows).to_have_text(["3"])
    assert ids_of(fleet) == "13"


def test_a_batch_at_rest_is_not_searched_again(page, fleet):
    post(fleet, "batches", name="b", tasks=[task(labels={"a": "1"})])
    page.clock.install()
    visit(page, fleet, "/batches/b?label=a=1&status=cancelled")
    expect(page.get_by_text("No such tasks")).to_be_visible()
    expect(page.get_by_role("link", name="All 1")).to_be_visible()
    searches = []
    page.on("request", lambda each: re.search("/b/(tasks|counts)", each.url) and searches.append(1))
    for _ in range(4):
        with page.expect_request_finished(lambda each: each.url.endswith("/batches/b")):
            page.clock.fast_forward(2000)
    assert not searches
    post(fleet, "batches/b/cancel")
    expect(page.locator("tbody .row-link")).to_have_text(["1"])
