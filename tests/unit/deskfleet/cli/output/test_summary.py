from deskfleet.cli.output.summary import show_cost_projection, show_summary
from deskfleet.schema.job import Comparison, RowNote
from deskfleet.schema.result import Result, Status


def test_the_projection_leaves_out_tasks_that_never_reached_the_model(capsys):
    results = [
        Result(batch="b", id="1", status=Status.FAILED, steps=steps, cost_usd=cost)
        for steps, cost in [(2, 0.1), (5, 0.3), (0, 0)]
    ]
    show_cost_projection(results, 1000)
    assert "all 1,000 would cost about $200.00 ($100.00 to $300.00" in capsys.readouterr().err


def test_the_projection_leaves_out_duplicates(capsys):
    ran = Result(batch="b", id="1", status=Status.SUCCEEDED, steps=2, cost_usd=1)
    copied = ran.model_copy(update={"id": "2", "cost_usd": 0, "duplicate_of": "a/2"})
    show_cost_projection([ran, copied], 10)
    assert "At $1.00 a task, all 9 would cost about $9.00" in capsys.readouterr().err


def test_conflicts_beyond_those_that_are_named_do_not_count_as_succeeded(capsys):
    results = [Result(batch="b", id=str(n), status=Status.SUCCEEDED) for n in range(160)]
    notes = [RowNote(state="conflict", id=str(n), message="") for n in range(100)]
    show_summary(Comparison(batch="b", counts={"conflict": 150, "new": 10}, rows=notes), results)
    said = capsys.readouterr().err
    assert "10 of 160 succeeded" in said and "150 in conflict" in said and "9, and 140 more" in said


def test_the_projection_keeps_replayed_rows_apart_from_the_models(capsys):
    done = {"batch": "b", "status": Status.SUCCEEDED, "steps": 4}
    results = [
        Result(id="1", cost_usd=1, **done),
        Result(id="2", replayed_steps=4, **done),
        Result(id="3", replayed_steps=3, cost_usd=0.2, **done),
    ]
    show_cost_projection(results, 103)
    said = capsys.readouterr().err
    assert "At $1.00 a task, all 103 would cost about $103.00" in said
    assert "other 100 are replayed as 2 were, at $0.10 a task, they would cost about $10.00" in said
