"""Tasks that differ in everything that a careless metric could take a label from.

They pass through the controller's own submission, claim, permit, report and ending, without HTTP.
"""

from prometheus_client.parser import text_string_to_metric_families

from controller.lifecycle import bulk_changes, claims, endings, submission
from controller.metrics_export.scrape import scrape
from controller.permits.grant import grant_round
from controller.store import schema
from controller.store.queries import batches, pods
from controller.store.schema import DEFAULT_PROJECT
from deskfleet.schema.api import BatchRequest
from deskfleet.schema.pod_protocol import Call, Ending, ErrorKind, PermitRequest, Report
from deskfleet.schema.record import ActionRecord, Step
from deskfleet.schema.result import Reason, Tokens

_AT_ONCE = 10
_FINAL = [None, *(r for r in Reason if r not in ("interrupted", "desktop_failed", "pod_failed"))]
_ERRORS = [kind for kind in ErrorKind if not kind.startswith("model.")]


def samples(text):
    """The value of each series, by its name and its labels."""
    found = [each for family in text_string_to_metric_families(text) for each in family.samples]
    series = {(each.name, frozenset(each.labels.items())): each.value for each in found}
    assert len(series) == len(found), "a series is exported twice"
    return series


def total(series, name, **labels):
    values = [v for (n, has), v in series.items() if n == name and labels.items() <= has]
    assert values, f"there is no {name} with {labels}"
    return sum(values)


def scraped(fleet):
    with fleet.database.reading() as tx:
        return samples(scrape(tx, fleet.controller.rules).decode())


def run_varied(fleet, numbers):
    """Each has a `ticket` label of its own."""
    for start in range(0, len(numbers), _AT_ONCE):
        with fleet.database.writing() as tx:
            running = _start(tx, fleet.controller.rules, numbers[start : start + _AT_ONCE])
        while running:
            fleet.now += 1
            with fleet.database.writing() as tx:
                _call_and_finish(tx, fleet.controller.rules, running)


def _start(tx, rules, numbers):
    listed = [
        {"id": f"id-{n}", "instruction": f"Job {n}.", "allow_hosts": [], "labels": {"ticket": n}}
        for n in numbers
    ]
    request = BatchRequest(name=f"batch-{numbers[0]}", tasks=listed)
    ready = submission.prepare(request, DEFAULT_PROJECT, rules.resources)
    bulk_changes.apply_whole(tx, rules, DEFAULT_PROJECT, ready.name, ready.plan(tx))
    batch = batches.find(tx, DEFAULT_PROJECT, ready.name)
    rows = tx.all(schema.TaskRow, schema.tasks.select().filter_by(batch=batch.key))
    pods.register(tx, [f"pod-{row.id}" for row in rows])
    running = {}
    for row in rows:
        answer = claims.claim(tx, rules, f"pod-{row.id}", row.key)
        assert answer.claim, answer.refusal
        running[answer.claim.attempt] = int(row.id.removeprefix("id-"))
    return running


def _call_and_finish(tx, rules, running):
    request = PermitRequest(index=0, prompt_tokens=2000, uncached_tokens=2000, max_tokens=2000)
    ended = []
    for attempt in grant_round(tx, rules.models, dict.fromkeys(running, request)).answers:
        n = running.pop(attempt)
        action = ActionRecord(tool=f"tool-{n}", name=f"action-{n}", state="failed", output=f"#{n}")
        report = Report(
            calls=[Call(permit=0, tokens=Tokens(input=1000, output=100), message=f"Note {n}.")],
            steps=[Step(index=1, actions=[action], seconds={"model": n / 50}, complete=True)],
            errors={_ERRORS[n % len(_ERRORS)]: 1},
        )
        # New reasons keep coming after the first hundred.
        reason = _FINAL[n // 20 % len(_FINAL)]
        ended.append((attempt, Ending(reason=reason, message=f"#{n}", report=report)))
    assert not any(endings.finish(tx, rules, ended))
