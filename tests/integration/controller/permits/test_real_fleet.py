"""A real controller and real pods with fake desktops, judged by what the stand-in served."""

import json
import re
import shlex

import pytest

from controller.config.settings import LimitSettings
from deskfleet.standin import ApiError, Reply, Script, StandIn, click
from tests.support import manual
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until

FILL_AND_SAVE = Script([Reply([click(300, 200)], output_tokens=1500), "Saved."])


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet")) as running:
        yield running


def tasks(count):
    return [{"instruction": f"Enter invoice {n}.", "allow_hosts": []} for n in range(count)]


def submit(controller, name, count, **limits):
    body = {"name": name, "tasks": tasks(count), **limits}
    controller.http.post("/v1/batches", json=body).raise_for_status()


def batch_when(controller, name, condition):
    def look():
        batch = controller.http.get(f"/v1/batches/{name}").json()
        return batch if condition(batch) else None

    return wait_until(look, f"the batch {name}", seconds=240, every=0.2)


def ended(batch):
    return not batch["counts"]["running"] and (batch["hold"] or not batch["counts"]["queued"])


def test_an_empty_balance_pauses_fifty_tasks_and_all_run_once_credit_returns(controller):
    with StandIn(Script(["Done."]), problem="no_credit") as model:
        with PodsInProcess(controller, model, count=4):
            submit(controller, "unpaid", 50)
            paused = batch_when(controller, "unpaid", lambda batch: batch["hold"])
            assert paused["hold"]["kind"] == "no_credit"
            assert paused["counts"]["queued"] >= 46
            assert controller.http.get("/v1/fleet").json()["hold"]["kind"] == "no_credit"

            model.problem = None

            def resumed_and_done(batch):
                # A refusal that was under way may be reported after the first resume.
                if batch["hold"]:
                    controller.http.post("/v1/fleet/resume").raise_for_status()
                return batch["counts"]["succeeded"] + batch["counts"]["failed"] == 50

            assert batch_when(controller, "unpaid", resumed_and_done)["counts"]["failed"] == 0
        assert model.served.statuses[200] == 50


def test_many_pods_stop_short_of_a_budget_with_no_task_half_done(controller):
    with StandIn(FILL_AND_SAVE) as model, PodsInProcess(controller, model, count=8):
        submit(controller, "expensive", 25, max_cost_usd=0.3)
        held = batch_when(controller, "expensive", ended)
        assert held["hold"]["kind"] == "batch_budget"
        assert held["counts"]["failed"] == 0 < held["counts"]["queued"]
        assert 0.2 < model.served.cost_usd <= 0.3
        assert held["cost_usd"] == pytest.approx(model.served.cost_usd)

        controller.http.patch("/v1/batches/expensive", json={"max_cost_usd": 5}).raise_for_status()
        assert batch_when(controller, "expensive", ended)["counts"]["succeeded"] == 25


def test_a_429_is_waited_out_and_fails_no_task(controller):
    with StandIn(FILL_AND_SAVE) as model, PodsInProcess(controller, model, total=1):
        model.fail_next(ApiError(429, "Slow down.", retry_after=2))
        submit(controller, "slowed", 1)
        assert batch_when(controller, "slowed", ended)["counts"]["succeeded"] == 1
    refused, retried, _ = model.served.requests
    assert retried.arrived >= refused.answered + 2


def test_the_manuals_commands_do_what_it_says(controller, monkeypatch, tmp_path):
    monkeypatch.setenv("DESKFLEET_URL", controller.url)
    monkeypatch.setenv("DESKFLEET_TOKEN", controller.token)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "invoices.yaml").write_text(json.dumps(tasks(2)))
    holds = []
    for line in "".join(manual.blocks("how-to/control-spending.md", "sh")).splitlines():
        deskfleet(*shlex.split(line)[1:])
        batch = controller.http.get("/v1/batches/invoices").json()
        holds.append(batch["hold"] and batch["hold"]["kind"])
    controller.http.post("/v1/batches/invoices/cancel").raise_for_status()
    assert holds == ["batch_budget", None, "manual", "manual", None]
    assert batch["max_running"] == 5


def test_the_manual_lists_every_setting_with_its_default():
    table = manual.section("reference/settings.md", "Rate limits and budgets")
    listed = re.findall(r"^\| `DESKFLEET_(\w+)` \| (\w+) \|", table, re.MULTILINE)
    fields = LimitSettings.model_fields
    assert dict(listed) == {name.upper(): str(f.default).lower() for name, f in fields.items()}
