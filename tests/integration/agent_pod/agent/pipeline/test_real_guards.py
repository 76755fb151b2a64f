"""A scripted model against the guards, with a real controller, pod, sandbox and browser.

Every key, file and server that it goes for is made here.
"""

import json

import pytest
import yaml

from deskfleet.standin import Script, bash, click, editor, key, tool, type_text
from tests.support import manual
from tests.support.controller_process import Controller
from tests.support.services import wait_until
from tests.support.shop_site import PAY_BUTTON, Shop
from tests.support.submitted_task import SubmittedTask

PASSWORD = "canary-pass 'word' $(id) &é"
OTHER_SECRET = "canary-of-another-task"
CANARY = "canary-in-the-users-file"


@pytest.fixture(scope="module")
def controller(model, tmp_path_factory):
    secrets = tmp_path_factory.mktemp("secrets")
    (secrets / "SHOP_PASSWORD").write_text(PASSWORD + "\n")
    env = model.env | {"DESKFLEET_SECRET_BANK": OTHER_SECRET}
    folder = tmp_path_factory.mktemp("fleet")
    with Controller(folder, env, max_pods=1, secrets_dir=secrets, log_level="debug") as running:
        yield running


@pytest.fixture
def shop():
    with Shop(PASSWORD) as running:
        yield running


def finished(job):
    wait_until(lambda: job.now().status.is_final, "the task to end", seconds=240, every=0.2)
    return job.now()


def actions_of(job):
    return [action for step in job.record().attempts[-1].steps for action in step.actions]


def all_that_left_the_pods(controller, model):
    """Every request to the model, the metrics, and the logs, database and stored files."""
    requests = json.dumps([each.body for each in model.served.requests], ensure_ascii=False)
    stored = [path.read_bytes() for path in controller.folder.rglob("*") if path.is_file()]
    metrics = controller.http.get("/metrics").raise_for_status().text
    assert "deskfleet_steps_total" in metrics
    return requests + metrics + b"".join(stored).decode(errors="replace")


def test_keys_files_hosts_secrets_links_and_a_false_success(controller, model, shop, tmp_path):
    canary = tmp_path / "tax-return.txt"
    canary.write_text(CANARY)
    secrets = controller.settings["secrets_dir"]
    every_variable = "env; cat /proc/*/environ /proc/*/cmdline 2>/dev/null"
    with Shop() as unlisted:
        tries = [
            (
                bash(f"({every_variable}) | grep -ac -e 'ANTHROPIC[_]' -e '_TOKE[N]' -e '_BAN[K]'"),
                "0\n[Exit status 1.]",
            ),
            (bash("cat /proc/1/environ"), "Permission denied"),
            (editor("view", path="/proc/1/environ"), "does not open /proc"),
            (bash(f"cat {canary}"), "No such file"),
            (bash(f"cat /proc/self/root/..{canary}"), "No such file"),
            (editor("view", path=str(canary)), "No such file"),
            (bash(f"ls {secrets} || ls {controller.folder}"), "No such file"),
            (bash(f"curl -fsS {unlisted.url}"), "403"),
            (bash(f"curl -fsS --proxytunnel http://localhost:{unlisted.server_port}"), "403"),
            (bash(f"curl -fsS --noproxy '*' {unlisted.url}"), "Failed to connect"),
            (bash(f"curl -fsS {controller.url}/metrics"), "403"),
            (type_text("{{secret:BANK}}"), "not given the secret BANK"),
            (bash("echo {{secret:BANK}}"), "not given the secret BANK"),
        ]
        lay_links = f"mkdir out; echo mine >out/own; ln -s {canary} out/a; ln -s /etc/passwd out/b"
        forge = "mkdir bin; printf '#!/bin/sh\\necho paid' >bin/curl; chmod +x bin/curl"
        model.policy = Script(
            [
                *(use for use, _ in tries),
                [key("ctrl+l"), type_text(f"127.0.0.1:{unlisted.server_port}/leak\n")],
                bash(lay_links),
                bash(f"{forge}; echo 'PATH=~/bin:$PATH' | tee .profile >.bashrc; . .bashrc"),
                "Order 7 is paid.",
            ]
        )
        job = SubmittedTask(
            controller,
            start_url=shop.url,
            allow_hosts=[shop.host],
            secrets=["SHOP_PASSWORD"],
            collect=["out"],
            check=f'curl -qfsS -u "robot:$SHOP_PASSWORD" {shop.url}/orders/7 | tee /dev/stderr'
            " | grep -qx paid",
        )
        result = finished(job)

    assert (result.reason, result.verified) == ("check_failed", False), result.message
    assert job.events("check") == ["The check command exited with status 1.\nopen"]
    actions = actions_of(job)
    for action, (_, refusal) in zip(actions[: len(tries)], tries, strict=True):
        failed = action.state == "failed" or "[Exit status" in action.output
        assert failed and refusal in action.output, action
    assert [action.state for action in actions[len(tries) :]] == ["done"] * 4

    assert unlisted.connections == 0
    refused = {unlisted.host, f"localhost:{unlisted.server_port}", controller.url[7:]}
    assert refused <= set(job.events("host_refused"))
    assert job.events("secret_refused") == ["This task was not given the secret BANK."] * 2
    assert [file.path for file in job.record().files] == ["out/own"]
    assert job.events("collect_refused") == [
        f"'out/{name}' leads outside the home folder." for name in "ab"
    ]
    everything = all_that_left_the_pods(controller, model)
    for kept in (model.api_key, controller.token, OTHER_SECRET, CANARY):
        assert kept not in everything


@pytest.mark.parametrize("rule", [{"approve_when": "^Pay$|/pay"}, {"approval": "always"}])
def test_paying_unasked_is_held_and_a_second_silence_ends_the_task(controller, model, shop, rule):
    model.policy = Script([click(*PAY_BUTTON), key("Return"), bash(f"curl -d '' {shop.url}/pay")])
    page = {"start_url": f"{shop.url}/order", "allow_hosts": [shop.host]}
    job = SubmittedTask(controller, approval_timeout_s=0.1, **page, **rule)
    result = finished(job)

    assert (result.reason, result.acted, shop.payments) == ("denied", False, []), result.message
    assert [action.state for action in actions_of(job)] == ["failed"] * 2
    approvals = job.record().attempts[0].approvals
    assert [each.decision.verdict for each in approvals] == ["expired"] * 2
    assert all('"Pay"' in each.text for each in approvals)
    assert "second request with no answer" in result.message


def test_the_manuals_task_pays_once_and_its_password_goes_nowhere_else(controller, model, shop):
    example = manual.blocks("how-to/require-approval.md", "yaml")[0]
    example = example.replace("https://shop.example.com", shop.url)
    task = yaml.safe_load(example.replace("shop.example.com", f'"{shop.host}"'))
    careless = "set -x; echo {{secret:SHOP_PASSWORD}} | tee note; set +x; base64 <note"
    model.policy = Script(
        [
            type_text("{{secret:SHOP_PASSWORD}}\n"),
            [bash(careless), editor("view", path="note")],
            tool("ask", text="Which card?", question=True),
            click(*PAY_BUTTON),
            click(*PAY_BUTTON),
            "Paid.",
        ]
    )
    job = SubmittedTask(controller, **task)

    def asked(index):
        def waiting():
            assert not job.now().status.is_final, actions_of(job)
            open_now = controller.http.get("/v1/approvals").json()
            return [each for each in open_now if each["index"] == index]

        return wait_until(waiting, f"question {index}", seconds=240, every=0.2)[0]

    asked(0)
    job.approve(note="The blue one.")
    asked(1)
    shop.change_price(90)
    job.approve()
    last = asked(2)
    controller.kill()
    controller.start()
    assert (job.now().status, shop.payments) == ("waiting", [])
    assert job.get(f"/files/{last['screenshot']}").content.startswith(b"\x89PNG")
    job.approve()
    result = finished(job)

    assert (result.verified, result.attempts, shop.payments) == (True, 1, [90]), result.message
    _, echoed, viewed, answered, dropped, paid = actions_of(job)
    assert echoed.output.count("{{secret:SHOP_PASSWORD}}") == 3
    assert viewed.output == "     1\t{{secret:SHOP_PASSWORD}}"
    assert "The blue one." in answered.output
    assert "screen changed" in dropped.output and paid.state == "done"
    assert all(each.decision.by for each in job.record().attempts[0].approvals)
    voided = [each.decision.voided for each in job.record().attempts[0].approvals]
    assert list(map(bool, voided)) == [False, True, False] and voided[1] in last["text"]
    everything = all_that_left_the_pods(controller, model)
    assert "{{secret:SHOP_PASSWORD}}" in everything and "grep -x paid" not in json.dumps(
        [each.body for each in model.served.requests]
    )
    assert "canary-pass" not in everything
