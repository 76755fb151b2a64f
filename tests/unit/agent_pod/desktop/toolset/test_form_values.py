import pytest

from agent_pod.desktop.toolset.form_values import FormControl, SelectOption, options_for
from agent_pod.desktop_protocol.interface import ActionError

OPTIONS = [
    ("uk", "United Kingdom"),
    ("1", "2"),
    ("2", "3"),
    ("a", "Smith"),
    ("b", "Smith"),
    ("ny", "\xa0\xa0New\xa0York"),
    ("uk", "United Kingdom"),
    ("old", "Prussia"),
]


def chosen(value, *, several=False, is_secret=False):
    options = [
        SelectOption(index=index, value=each, label=label, is_disabled=each == "old")
        for index, (each, label) in enumerate(OPTIONS)
    ]
    control = FormControl(kind="select", options=options, takes_several=several)
    return [each.index for each in options_for(control, "ref_1", value, is_secret=is_secret)]


@pytest.mark.parametrize(
    ("value", "index"), [("United Kingdom", 0), ("1", 1), ("3", 2), ("b", 4), ("New York", 5)]
)
def test_an_option_is_chosen_by_its_value_or_its_label_as_shown(value, index):
    assert chosen(value) == [index]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("united kingdom", 'no option .* options: "United Kingdom" \\(value "uk"\\)'),
        ("United", 'no option .* options: "United Kingdom"'),
        ("Smith", 'several .*: "Smith" \\(value "a"\\), "Smith" \\(value "b"\\)\\.'),
        ("2", "several"),
        ("Prussia", "it is disabled"),
        ('["uk"]', "no option"),
    ],
)
def test_anything_less_than_one_exact_option_is_refused(value, words):
    with pytest.raises(ActionError, match=words):
        chosen(value)


def test_a_list_for_several_takes_one_option_an_array_or_nothing():
    values = ("b", '["a", "New York"]', "")
    assert [chosen(each, several=True) for each in values] == [[4], [3, 5], []]


def test_the_options_near_a_secret_are_not_listed():
    with pytest.raises(ActionError) as refusal:
        chosen("Smiths", is_secret=True)
    assert "Smith" not in str(refusal.value)
