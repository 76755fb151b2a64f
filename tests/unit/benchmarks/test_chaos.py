"""The chaos run's check must be able to fail, in each way that it claims."""

import random

import pytest

from benchmarks.chaos import MIX, audit, plan_faults
from deskfleet.schema.result import Result

DONE = Result(batch="b", id="a", status="succeeded", acted=True, cost_usd=1, unconfirmed_usd=0.5)
CLEAN = {"results": [DONE], "announced": [DONE], "submitted": {"a": 1}, "billed": {"a": 1.5}}


def but(**changes):
    return [DONE.model_validate(DONE.model_dump() | changes)]


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        ({}, []),
        ({"results": but(status="running")}, ["Lost"]),
        ({"announced": []}, ["Lost"]),
        ({"announced": [DONE, DONE]}, ["With two results"]),
        ({"announced": but(status="failed")}, ["With two results"]),
        ({"submitted": {"a": 2}}, ["Repeated side effects"]),
        ({"results": but(acted=False)}, ["Side effects without `acted`"]),
        ({"submitted": {}}, ["Succeeded without a side effect"]),
        ({"billed": {"a": 1.51}}, ["Billed more than the ledger and the unconfirmed"]),
        ({"billed": {"a": 0.99}}, ["Billed less than the ledger"]),
    ],
)
def test_each_broken_promise_is_found(change, broken):
    assert [name for name, ids in audit(["a"], **CLEAN | change).items() if ids] == broken


def test_a_seed_fixes_the_faults():
    first, again, other = (plan_faults(220, MIX, random.Random(seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert (len(first), set(first)) == (220, set(MIX))
