"""What `helm test` concludes from the ports that answered."""

import pytest

from agent_pod.network_policy_check import problem

HOLDS = {"controller": True, "named": True, "ranged": True, "proxy": False, "metrics": False}


@pytest.mark.parametrize("left_out", [(), ("ranged",), ("ranged", "proxy")])
def test_a_policy_that_holds_passes(left_out):
    assert problem({name: HOLDS[name] for name in HOLDS if name not in left_out}) is None


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ({"proxy": True, "metrics": True}, "The network plugin does not enforce NetworkPolicy, so"),
        ({"proxy": True}, "Another NetworkPolicy opens it"),
        ({"metrics": True}, "can read the metrics"),
        ({"ranged": False}, "ignores endPort"),
        ({"named": False, "ranged": False}, "does not reach the test's listener"),
        ({"controller": False}, "does not reach the controller"),
    ],
)
def test_any_other_finding_is_named(found, words):
    assert words in problem(HOLDS | found)
