"""The chaos run's check must be able to fail, in each way that it claims."""

import random
from collections import Counter

import pytest

from benchmarks.chaos import MIX, Row, audit, audit_faults, plan_faults
from deskfleet.schema.api import AttemptRecord
from deskfleet.schema.result import Result
from tests.support.overlapping_files import plan_rounds

DONE = Result(
    batch="b", id="a", status="succeeded", acted=True, attempts=1, cost_usd=1, unconfirmed_usd=0.5
)
COPY = Result(batch="c", id="a", status="succeeded", acted=True, duplicate_of="b/a")


def but(result, **changes):
    return Result.model_validate(result.model_dump() | changes)


def ended(*tasks):
    return {"tasks": list(tasks), "announced": list(tasks)}


def both(**changes):
    return ended(but(DONE, **changes), but(COPY, **changes))


def failed(reason, *, acted):
    return both(status="failed", reason=reason, acted=acted) | {"entries": 0}


def broken_by(change, *, may_be_left=False):
    clean = {"batches": ["b", "c"], "entries": 1, "billed_usd": 1.5, **ended(DONE, COPY)}
    found = audit({"a": Row(**clean | change)}, may_be_left=may_be_left)
    return [promise for promise, keys in found.items() if keys]


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({}, []),
        ({"tasks": [DONE, but(COPY, status="queued")]}, ["Lost"]),
        (ended(DONE), ["Lost"]),
        ({"announced": [COPY]}, ["Lost"]),
        ({"batches": []}, ["Lost"]),
        ({"entries": 2}, ["Repeated"]),
        (failed("interrupted", acted=True), ["Left for a person"]),
        (failed("pod_failed", acted=False), ["Used up without acting"]),
        ({"announced": [DONE, DONE, COPY]}, ["With two results"]),
        ({"announced": [but(DONE, status="failed"), COPY]}, ["With two results"]),
        (ended(DONE, but(COPY, status="failed")), ["Left for a person", "With two results"]),
        (ended(DONE, but(COPY, duplicate_of=None)), ["Succeeded in two tasks that both ran"]),
        (ended(DONE, but(COPY, cost_usd=0.1)), ["Duplicates that cost something"]),
        (both(acted=False), ["Entered without `acted`"]),
        ({"entries": 0}, ["Succeeded without an entry"]),
        ({"billed_usd": 1.51}, ["Billed more than the ledger and the unconfirmed"]),
        ({"billed_usd": 0.99}, ["Billed less than the ledger"]),
    ],
)
def test_each_broken_promise_is_found(change, broken):
    assert broken_by(change) == broken


def test_with_no_working_already_done_a_row_may_be_left_only_as_interrupted():
    assert broken_by(failed("interrupted", acted=True), may_be_left=True) == []
    assert broken_by(failed("model_error", acted=True), may_be_left=True) == [
        "Left for a person, other than as interrupted"
    ]


@pytest.mark.parametrize(
    ("attempts", "settled"),
    [
        ([("pod_failed", False), (None, True)], None),
        ([("pod_failed", True), (None, False)], "found done"),
        ([("pod_failed", True), (None, True)], "done again"),
        ([("pod_failed", True), ("interrupted", False)], "left for a person"),
    ],
)
def test_a_row_that_was_cut_short_after_acting_says_how_it_was_settled(attempts, settled):
    same = {"number": 1, "pod": "p", "started_at": 0, "ended_at": 1}
    records = [AttemptRecord(reason=reason, acted=acted, **same) for reason, acted in attempts]
    assert Row([], attempts=records).settled == settled


def test_files_overlap_each_other_and_earlier_rounds_and_hold_every_key():
    seen = set()
    for one, other in plan_rounds(list(range(100)), 30, random.Random(1)):
        assert (len(set(one)), len(set(other))) == (len(one), len(other))
        assert all(seen & set(file) for file in (one, other)) or not seen
        assert set(one) & set(other) - seen or len(seen) == 90
        seen |= {*one, *other}
    assert seen == set(range(100))


def test_a_fault_that_never_hit_and_a_hold_that_is_too_wide_are_found():
    holds = [("forbidden", "model"), ("forbidden", "fleet")]
    assert audit_faults(["refuse_key", "forbid_model"], Counter(forbid_model=1), holds) == {
        "Kinds of fault that never hit": ["refuse_key"],
        "Holds of another kind or scope": ["forbidden (fleet)"],
    }


def test_a_seed_fixes_the_faults():
    first, again, other = (plan_faults(220, MIX, random.Random(seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert (len(first), set(first)) == (220, set(MIX))
