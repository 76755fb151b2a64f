from deskfleet.cli.output.summary import show_cost_projection
from deskfleet.schema.result import Result, Status


def test_the_projection_leaves_out_tasks_that_never_reached_the_model(capsys):
    results = [
        Result(batch="b", id="1", status=Status.FAILED, steps=steps, cost_usd=cost)
        for steps, cost in [(2, 0.1), (5, 0.3), (0, 0)]
    ]
    show_cost_projection(results, 1000)
    assert "all 1,000 would cost about $200.00 ($100.00 to $300.00" in capsys.readouterr().err
