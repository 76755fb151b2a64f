import os
import subprocess
import sys

import pytest
from PIL import ImageChops

from agent_pod.agent.doctor_live import live_check, main
from agent_pod.agent.model.client import make_client
from deskfleet.standin import Script, StandIn, click
from tests.support.loop import models
from tests.support.manual import blocks


def click_the_red_square(conversation):
    red, green, _ = conversation.screen.open().split()
    if box := ImageChops.subtract(red, green).getbbox():
        return click((box[0] + box[2]) // 2, (box[1] + box[3]) // 2)
    return "It is done."


def run_doctor(model, *arguments):
    (manuals,) = blocks("how-to/add-a-model.md", "sh")
    command = [sys.executable, "-m", *manuals.split(), *arguments]
    return subprocess.run(command, env=os.environ | model.env, capture_output=True, text=True)


async def passes(model, name="claude-sonnet-5-5"):
    return await live_check(make_client(model.url, model.api_key), models()[name])


def test_it_proves_model_tools_and_cache_for_a_few_cents():
    with StandIn(click_the_red_square) as model:
        done = run_doctor(model)
    assert (done.returncode, done.stderr, done.stdout.count("ok  ")) == (0, "", 3)
    assert f"${model.served.cost_usd:.4f}" in done.stdout and model.served.cost_usd < 0.05


def test_an_unknown_model_is_refused_before_anything_is_spent():
    with StandIn() as model:
        done = run_doctor(model, "--model", "claude-9")
    assert (done.returncode, model.served.count) == (2, 0)
    assert "'claude-9'" in done.stderr and "claude-sonnet-5-5" in done.stderr


def test_a_missing_ca_bundle_gets_one_sentence(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("DESKFLEET_CA_BUNDLE", str(tmp_path / "none.pem"))
    monkeypatch.setattr("sys.argv", ["probe"])
    assert main() == 2
    assert capsys.readouterr().err.startswith("DESKFLEET_CA_BUNDLE cannot be used: No such file")


@pytest.mark.parametrize("name", ["claude-opus-4-6", "claude-haiku-4-5"])
async def test_its_prompt_is_long_enough_for_every_models_cache(name):
    with StandIn(click_the_red_square) as model:
        assert await passes(model, name)


async def test_a_missed_click_fails(capsys):
    with StandIn(Script([click(5, 5), "Done."])) as model:
        assert not await passes(model)
    assert "FAILED  It did not click" in capsys.readouterr().out


async def test_a_cache_that_keeps_nothing_fails(capsys):
    hours = iter(range(0, 10**9, 3600))
    with StandIn(click_the_red_square, clock=lambda: next(hours)) as model:
        assert not await passes(model)
    assert "FAILED  Later requests read 0 tokens" in capsys.readouterr().out


async def test_an_account_problem_is_named_at_once(capsys):
    with StandIn(problem="no_credit") as model:
        assert not await passes(model)
    assert "credit balance is too low" in capsys.readouterr().out and model.served.count == 1
