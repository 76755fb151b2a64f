"""The chart's CronJobs as rendered, and their program. These tests need Helm, but no cluster."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster.release import EVERY_OPTION
from tests.cluster.test_chart import plain_variables, pod_specs, render, text

WEEKLY, DAILY = EVERY_OPTION["schedules"]


def cron_job(schedule):
    objects = render({"schedules": [schedule]})
    [(key, found)] = [(key, each) for key, each in objects.items() if key[0] == "CronJob"]
    [pod] = pod_specs({key: found})
    return found, pod


def command_of(schedule, folder, job_name):
    """What the pod would ask of `deskfleet`."""
    [container] = cron_job(schedule)[1]["containers"]
    mounted, work, recorder = folder / "mounted", folder / "work", folder / "deskfleet"
    # As the kubelet lays a ConfigMap out.
    (mounted / "..data").mkdir(parents=True)
    (mounted / "..data/balances.yaml").write_text("job: balances")
    (mounted / "balances.yaml").symlink_to("..data/balances.yaml")
    work.mkdir()
    recorder.write_text('#!/bin/sh\necho "$@"')
    recorder.chmod(0o755)
    env = plain_variables(container) | {"PATH": str(folder), "JOB": job_name}
    env |= {"CONFIG_MAP": str(mounted)} if "CONFIG_MAP" in env else {}
    command = [sys.executable, *container["args"][1:]]
    return subprocess.check_output(command, env=env, cwd=work, text=True).strip()


def test_the_period_is_that_of_the_time_when_the_run_was_due_in_its_zone(tmp_path):
    now = datetime.now(UTC)
    monday = now.replace(hour=0, minute=0) - timedelta(weeks=2, days=now.weekday())
    # It is still Sunday in UTC, and Monday in Berlin.
    due, week = int(monday.timestamp()) // 60 - 30, f"{monday:%G-W%V}"
    assert command_of(WEEKLY, tmp_path, f"deskfleet-balances-{due}") == (
        f"submit --batch balances-{week} --set week={week}"
        " volume/accounts.csv --defaults balances.yaml --wait --limit 2000000"
    )
    [copied] = (tmp_path / "work").iterdir()
    assert copied.read_text() == "job: balances" and not copied.is_symlink()


def test_a_run_by_hand_is_for_the_present_period(tmp_path):
    schedule = DAILY | {"name": "d", "period": {"name": "day", "format": "%F"}}
    before = datetime.now(UTC)
    asked = command_of(schedule, tmp_path, "deskfleet-d-20270104")
    assert any(f"--set day={at:%F} " in asked for at in (before, datetime.now(UTC)))


def test_a_schedule_with_no_period_keeps_to_one_batch(tmp_path):
    asked = command_of(DAILY | {"name": "inbox"}, tmp_path, "any")
    assert asked == "submit --batch inbox volume/invoices.xlsx --job invoices"


def test_a_schedules_pod_has_only_its_own_token_and_reaches_only_the_controller():
    found, pod = cron_job(WEEKLY)
    assert (found["spec"]["schedule"], found["spec"]["timeZone"]) == ("0 6 * * 1", "Europe/Berlin")
    [container] = pod["containers"]
    assert pod["automountServiceAccountToken"] is False
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["resources"]["limits"] == {"memory": "2Gi"}
    secrets = [each["valueFrom"] for each in container["env"] if "secret" in json.dumps(each)]
    assert secrets == [{"secretKeyRef": {"name": "scheduler", "key": "token"}}]

    objects = render(EVERY_OPTION)
    labels = found["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"].items()
    policy = objects["NetworkPolicy", "deskfleet-schedule"]["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= labels and "ingress" not in policy
    assert {port["port"] for rule in policy["egress"] for port in rule["ports"]} == {53, 8420}
    own, _ = objects["NetworkPolicy", "deskfleet"]["spec"]["ingress"][0]["from"]
    assert own["podSelector"]["matchLabels"].items() <= labels


@pytest.mark.parametrize(
    ("schedules", "complaint"),
    [
        ([WEEKLY, WEEKLY], "Two schedules are named balances"),
        ([WEEKLY | {"job": "balances"}], "one of job and jobFile"),
        ([DAILY | {"job": ""}], "one of job and jobFile"),
        ([DAILY | {"claimName": ""}], "needs configMapName or claimName"),
        ([DAILY | {"sheet": "a.csv"}], "write volume/a.csv"),
        ([DAILY | {"cron": "6 * * 1"}], "/schedules/0/cron"),
        ([DAILY | {"tokenSecretName": ""}], "/schedules/0/tokenSecretName"),
        ([DAILY | {"timezone": "UTC"}], "additional properties 'timezone'"),
        ([DAILY | {"period": {"name": "day", "format": "YYYY-MM-DD"}}], "/period/format"),
        ([DAILY | {"period": {"name": "week", "format": "%Y-%V"}}], "whose year is %G"),
    ],
)
def test_a_bad_schedule_is_named(schedules, complaint):
    with pytest.raises(AssertionError, match=complaint):
        text({"schedules": schedules})
