import pytest

from deskfleet.cli.output.approvals import describe_action
from deskfleet.schema.record import ActionRecord, ActionTarget

REF = {"target": {"type": "ref", "ref": "ref_7"}}


@pytest.mark.parametrize(
    ("name", "given", "label", "said"),
    [
        ("left_click", REF, 'button "Save"', 'left_click button "Save"'),
        ("form_input", REF | {"value": "N1"}, 'textbox "Zip"', 'form_input textbox "Zip" = "N1"'),
        ("form_input", REF | {"value": False}, "checkbox", "form_input checkbox = false"),
        ("hover", REF | {"tab_id": "tab_2"}, "link", 'hover link {"tab_id": "tab_2"}'),
        ("hover", REF, "", 'hover {"target": {"type": "ref", "ref": "ref_7"}}'),
    ],
)
def test_a_label_stands_for_its_reference_and_no_other_input_is_left_out(name, given, label, said):
    action = ActionRecord(tool="browser", name=name, input=given, target=ActionTarget(label=label))
    assert describe_action(action) == said
