"""The overnight run's judge must be able to fail, in each way that it claims."""

import pytest

from benchmarks.overnight.faults import KINDS, plan_faults
from benchmarks.overnight.judge import judge
from deskfleet.schema.result import Result

A, B = ("REQ-1", "Acme", "10.00"), ("REQ-1-1", "Acme Ltd", "20.00")
CLAIMED = "Said to be done, and not in the application"
UNCLAIMED = "In the application, and not said to be done"


def task(row, status="succeeded", **fields):
    return Result(batch="b", id=row[0], key=row[0], status=status, **fields)


def broken(records, tasks_of_b, is_finished=True):
    found = judge([A, B], records, [task(A), *tasks_of_b], is_finished=is_finished)
    return {promise: keys for promise, keys in found.items() if keys}


@pytest.mark.parametrize(
    ("records", "tasks", "promises"),
    [
        ([B], [task(B), task(B, duplicate_of="b/REQ-1-1")], []),
        ([B, B], [task(B)], ["Repeated"]),
        ([(B[0], "Acme", B[2])], [task(B)], ["Wrong"]),
        ([], [task(B)], ["Lost", CLAIMED]),
        ([], [], ["Lost"]),
        ([], [task(B, "failed")], ["Left for a person"]),
        ([B], [task(B, "failed")], ["Left for a person", UNCLAIMED]),
        ([B], [task(B, "queued")], [UNCLAIMED]),
        ([B], [task(B), task(B, "queued")], ["Done in one file, and unfinished in another"]),
        ([], [task(B, "queued", acted=True)], ["Lost"]),
    ],
)
@pytest.mark.parametrize("is_finished", [True, False])
def test_it_names_each_promise_that_a_row_broke(records, tasks, promises, is_finished):
    assert broken([A, *records], tasks, is_finished) == {each: [B[0]] for each in promises}


def test_a_row_may_wait_only_in_a_run_that_was_stopped():
    assert broken([A], [task(B, "queued")], is_finished=False) == {}
    assert broken([A], [task(B, "queued")]) == {"Lost": [B[0]]}


def test_a_record_of_no_row_is_wrong():
    assert broken([A, B, ("REQ-", *B[1:])], [task(B)])["Wrong"] == ["REQ-"]


@pytest.mark.parametrize(("rows", "done"), [(10_000, 2000), (200, 200)])
def test_a_short_run_and_a_long_one_that_is_stopped_meet_every_fault_thrice(rows, done):
    met = [fault.kind for fault in plan_faults(rows, seed=1) if fault.row < done]
    assert min(map(met.count, KINDS)) >= 3
