import pytest

from agent_pod.agent.loop.final_answer import read_output
from agent_pod.agent.output_rules import InvalidOutputError
from deskfleet import limits


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        ('{"name": "Žofie"}', {"name": "Žofie"}),
        ("Here it is:\n```json\n[1, 2]\n```\nThat is all.", [1, 2]),
        ('{"code": "```\\nls\\n```"}', {"code": "```\nls\n```"}),
        ("null", None),
    ],
)
def test_json_is_read_bare_or_fenced(answer, output):
    assert read_output(answer, {}) == output


@pytest.mark.parametrize(
    ("answer", "schema", "complaint"),
    [
        ("", {}, "not JSON"),
        ("NaN", {}, "not finite"),
        ("[1e999]", {}, "not finite"),
        ('"\\ud800"', {}, "not JSON"),
        ("[" * 50 + "]" * 50, {}, "nested"),
        ("[" * 100_000, {}, "not JSON"),
        (f'"{"a" * limits.OUTPUT_BYTES}"', {}, "longer than"),
        (f'"{"a" * 9000}"', {"type": "number"}, "is not of type 'number'"),
        ('"31/12/2026"', {"format": "date"}, "is not a 'date'"),
        ("1", {"$ref": "#/$defs/missing"}, "leads nowhere"),
        ("1", {"$ref": "#"}, "only to itself"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_answer_is_refused_in_a_few_words(answer, schema, complaint):
    with pytest.raises(InvalidOutputError, match=complaint) as raised:
        read_output(answer, schema)
    assert len(str(raised.value)) < 400
