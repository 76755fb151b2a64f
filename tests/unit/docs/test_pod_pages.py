from agent_pod.agent.settings import PodSettings
from tests.support.manual import section


def test_the_manual_names_every_setting_of_a_pod():
    variables = [f"`DESKFLEET_{name.upper()}`" for name in PodSettings.model_fields]
    table = section("reference/settings.md", "Pods")
    assert [variable for variable in variables if variable not in table] == []
