from deskfleet.demo.costs import cost_lines
from deskfleet.schema.result import Result


def row(cost_usd, replayed_steps, status="succeeded"):
    fields = {"cost_usd": cost_usd, "steps": 3, "replayed_steps": replayed_steps}
    return Result(batch="demo", id="1", status=status, **fields)


def test_each_kind_of_succeeded_row_has_its_own_mean():
    rows = [row(0.02, 0), row(0.04, 0), row(0.01, 2), row(0, 3), row(9, 0, "failed")]
    assert list(cost_lines(rows, live=False)) == [
        "Simulated cost a row:",
        "  By the stand-in  $0.0300  (2 of 4)",
        "  Partly replayed  $0.0100  (1 of 4)",
        "  Replayed         $0.0000  (1 of 4)",
    ]


def test_it_says_so_if_nothing_was_replayed():
    _, by_model, last = cost_lines([row(0.02, 0)], live=True)
    assert "By Claude" in by_model
    assert last.startswith("No row was replayed.")
    assert not list(cost_lines([], live=True))
