"""What a check leaves in its output file, and pages that it could not read."""

import pytest
from pydantic import ValidationError

from agent_pod.agent.attempt.already_done import read_answer
from agent_pod.agent.attempt.check import check_result
from agent_pod.agent.attempt.result import Observations, final_result
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import CommandOutput, PageLoad
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.task import Task
from deskfleet.taskfiles.reader import ReadOptions, read_tasks

SCHEMA = {"type": "object", "required": ["number"]}
MODELS = Ending(answer='{"number": 1}', output={"number": 1})
PAGE = PageLoad(url="http://a/", problem="it asks to sign in.")


def result(ending=MODELS, schema=SCHEMA, status=0, **left):
    check = check_result(CommandOutput(text="", status=status, **left), schema)
    late = check if ending.reason else None
    observed = Observations(check=check, late_check=late, owes_output=schema is not None)
    return final_result(ending, observed, Secrets({"PASSWORD": "made-up-password"}))


@pytest.mark.parametrize(
    ("left", "words"),
    [
        ({"new_output": ""}, "not JSON"),
        ({"new_output": "{}"}, "'number' is a required"),
        ({"output_problem": "it is not UTF-8 text."}, "UTF-8"),
    ],
)
def test_an_invalid_output_fails_by_name_and_the_work_is_not_repeated(left, words):
    ended = result(**left)
    assert (ended.reason, ended.output, ended.verified) == ("invalid_output", None, True)
    assert words in ended.message and "do not repeat" in ended.message


def test_a_secret_does_not_leave_in_the_new_output():
    ended = result(new_output='{"number": "made-up-password"}')
    assert (ended.reason, ended.output) == ("invalid_output", None)


def test_a_failed_check_replaces_nothing():
    ended = result(status=1, new_output='{"number": 2}')
    assert (ended.reason, ended.output) == ("check_failed", {"number": 1})


@pytest.mark.parametrize(("text", "output"), [("1.10", None), ("No. 7", None), ("[7]", [7])])
def test_with_no_schema_the_answer_is_replaced(text, output):
    ended = result(Ending(answer="Done."), None, new_output=f"{text}\n")
    assert (ended.answer, ended.output) == (text, output)


def test_a_late_check_that_supplies_the_output_makes_a_success():
    stopped = Ending(reason="step_limit", message="It ran out of steps.")
    assert result(stopped).reason == result(stopped, new_output="{}").reason == "step_limit"
    ended = result(stopped, new_output='{"number": 2}')
    assert (ended.reason, ended.verified, ended.output) == (None, True, {"number": 2})


@pytest.mark.parametrize("status", [0, 1])
def test_an_unread_page_is_an_error_whatever_the_pipes_status(status):
    ended = result(status=status, unread_page=PAGE)
    assert ended.reason == "check_error" and "sign in" in ended.message


def test_a_doubt_spoils_a_no_and_not_a_yes():
    for word, is_done in (("no", None), ("yes", True)):
        output = CommandOutput(text=word, status=0, page_doubts=[PAGE])
        assert read_answer(output, []).is_done is is_done


@pytest.mark.parametrize(
    "field", [{"env": {"DESKFLEET_COOKIES": "x"}}, {"secrets": ["DESKFLEET_OUTPUT_FILE"]}]
)
def test_a_task_cannot_set_our_variables(field):
    with pytest.raises(ValidationError, match="itself"):
        Task(instruction="Do it.", **field)


def test_our_variables_pass_through_a_template():
    job = {"instruction": "Do {a}.", "check": 'cat "${DESKFLEET_OUTPUT_FILE}" $DESKFLEET_COOKIES'}
    (task,) = read_tasks(b"a\n1\n", "rows.csv", ReadOptions(defaults=job)).tasks
    assert task.check == job["check"]
