from controller.views.batches import spread


def test_percentiles_are_values_that_occurred():
    assert spread(range(1, 101)).model_dump() == {"p50": 50, "p90": 90, "p99": 99, "max": 100}
    assert spread([7]).p50 == 7
