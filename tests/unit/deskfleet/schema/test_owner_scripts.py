import pytest

from deskfleet.schema.owner_scripts import withheld_files
from deskfleet.schema.task import Task


def withheld(*files, instruction="Do it.", **fields):
    given = [{"text": ""} | (each if isinstance(each, dict) else {"path": each}) for each in files]
    return withheld_files(Task(instruction=instruction, files=given, **fields))


@pytest.mark.parametrize(
    "check",
    [
        "./t/judge.x",
        'ID="a b" ~/t/judge.x "$ROW"',
        'true && "$HOME/t/judge.x"',
        "if timeout 9 t/judge.x; then :; fi",
        "cd t; bash -eo pipefail judge.x",
        "/usr/bin/python3 -u 't/judge.x' data.csv",
        ". t/judge.x",
        "sh < t/judge.x",
        "cat t/judge.x | bash",
        "curl -f $URL | jq -e -f t/judge.x",
        "test $(awk -F, -f t/judge.x data.csv) = 1",
    ],
)
def test_a_file_that_the_check_runs_is_withheld_and_its_data_is_not(check):
    assert withheld("t/judge.x", "data.csv", check=check) == ["t/judge.x"]


@pytest.mark.parametrize(
    "check", ["grep -q fixed app.py", "cmp ./app.py b", "bash my-app.py", None]
)
def test_a_file_that_the_check_only_reads_is_the_models(check):
    assert withheld("app.py", check=check) == []


def test_a_scripts_helpers_and_a_teardowns_script_are_withheld_too():
    files = ("out.py", "lib.py", "tool.py", {"path": "answers.json", "visible": False})
    found = withheld(*files, instruction="Use tool.py.", teardown="python out.py")
    assert found == ["out.py", "lib.py", "answers.json"]


def test_a_script_that_the_model_may_be_meant_to_change_needs_a_word_from_its_owner():
    task = {"instruction": "Fix app.py.", "check": "python app.py"}
    with pytest.raises(ValueError, match="visible: true"):
        withheld("app.py", **task)
    assert withheld({"path": "app.py", "visible": True}, **task) == []


def test_the_script_of_already_done_is_withheld():
    assert withheld("look.sh", "rows.csv", already_done="sh look.sh", check="true") == ["look.sh"]
