import pytest

from tests.support.command import deskfleet


@pytest.mark.parametrize("command", ["list", "retry", "cancel"])
@pytest.mark.parametrize(
    ("labels", "message"),
    [(["team"], "KEY=VALUE"), (["=a"], "KEY=VALUE"), (["team=a", "team=b"], "two values")],
)
def test_every_command_refuses_the_same_labels(command, labels, message):
    assert message in deskfleet(command, "b", *(f"--label={each}" for each in labels), expect=2).err
