import base64
import json
import re

import pytest

from deskfleet.schema.result import Reason, Result
from deskfleet.schema.task import Task
from deskfleet.taskfiles import ReadOptions, TaskFileError, read_tasks
from deskfleet.taskfiles.job_template import settings_of
from deskfleet.taskfiles.reader import read_defaults
from tests.support.manual import EXAMPLES, blocks, page


def read(text, name="t.yaml", read_local=None, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return read_tasks(data, name, ReadOptions(**options), read_local)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "- instruction: a\n- instruction: b"),
        ("t.yml", "\ufefftasks:\r\n  - instruction: a\r\n  - instruction: b\r\n"),
        ("t.yaml", "---\ninstruction: a\n---\ninstruction: b\n---\n"),
        ("t.yaml", "- &first {instruction: a}\n- {<<: *first, instruction: b}"),
        ("T.JSON", '[{"instruction": "a"}, {"instruction": "b"}]'),
        ("t.json", '\ufeff{"tasks": [{"instruction": "a"}, {"instruction": "b", "system": null}]}'),
        ("t.jsonl", '{"instruction": "a"}\r\n\r\n{"instruction": "b"}'),
    ],
)
def test_every_shape_of_file_gives_the_same_tasks(name, text):
    assert read(text, name).tasks == [Task(id="1", instruction="a"), Task(id="2", instruction="b")]


@pytest.mark.parametrize("word", ["007", "no", "1.10", "1e3", "12:30", "2024-01-02", "0x1F", "on"])
def test_yaml_text_stays_as_written(word):
    (task,) = read(f"id: {word}\ninstruction: {word}\nlabels:\n  {word}: {word}").tasks
    assert (task.id, task.instruction, task.labels) == (word, word, {word: word})


def test_a_comment_is_a_comment_and_a_quoted_hash_is_text():
    (task,) = read(
        "id: a#1 #first\ninstruction: 'Pay #12' #now\nsystem: Be brief # really\ncheck: |\n  a #b"
    ).tasks
    assert (task.id, task.instruction) == ("a#1", "Pay #12")
    assert (task.system, task.check) == ("Be brief", "a #b")


def test_numbers_and_schemas_are_still_typed():
    (task,) = read(
        "instruction: a\nmax_steps: 010\ncheck: true\n"
        "output_schema: {additionalProperties: false, enum: [1, 2.5, no, '3', null]}"
    ).tasks
    assert (task.max_steps, task.check) == (10, "true")
    assert task.output_schema == {"additionalProperties": False, "enum": [1, 2.5, "no", "3", None]}


def test_a_line_separator_inside_a_json_line_is_text():
    (task,) = read('{"instruction": "a\u2028b"}', "t.jsonl").tasks
    assert task.instruction == "a\u2028b"


def test_a_task_wins_over_flags_and_flags_over_the_files_defaults():
    file = read(
        "name: mine\nmax_cost_usd: 2.5\ndefaults: {max_steps: 5, retries: 1, labels: {a: b}}\n"
        "tasks: [{instruction: a}, {instruction: b, max_steps: 7, labels: {c: d}}]",
        defaults={"max_steps": 6},
    )
    assert (file.name, file.max_cost_usd) == ("mine", 2.5)
    assert [(task.max_steps, task.retries) for task in file.tasks] == [(6, 1), (7, 1)]
    assert file.tasks[1].labels == {"a": "b", "c": "d"}


def test_an_edited_file_keeps_its_batch_name():
    assert read("instruction: a", "in/may.yaml").name == read("instruction: b", "may.yml").name


ALIASES = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", "- {id: x, instruction: a, max_step: 3}", "task 1 (id 'x'): unknown field"),
        ("t.yaml", "- {instruction: a}\n- {id: b}", "task 2 (id 'b'): instruction: is required"),
        ("t.yaml", "instructon: a", "the nearest known one is 'instruction'"),
        ("t.yaml", "taks: []", "the nearest known one is 'tasks'"),
        ("t.yaml", "{instruction: a, max_steps: ten}", "max_steps: 'ten' is not a whole number"),
        ("t.yaml", "- {id: 2, instruction: a}\n- {instruction: b}", "duplicate id '2'"),
        ("t.yaml", "instruction: a\ninstruction: b", "line 2, column 1: the key 'instruction'"),
        ("t.json", '{"instruction": "a", "instruction": "b"}', "'instruction' is given twice"),
        ("t.jsonl", '{"instruction": "a"}\n{"instruction": }', "line 2, column 17: not JSON"),
        ("t.yaml", "instruction: a\ncheck: ! grep error log", "starts with ! must be in quotes"),
        ("t.yaml", "instruction: a: b", "line 1, column 15: not YAML"),
        ("t.yaml", "instruction: Note: pay", "put text that holds ': ' in quotes"),
        (
            "t.yaml",
            "\r\ninstruction: Zoë pays #12 today",
            "line 2, column 22: YAML would drop '#12'",
        ),
        ("t.yaml", "instruction: Post it\n  in #sales", "YAML would drop '#sales'"),
        ("t.yaml", "```yaml\ninstruction: a\n```", "delete the ``` lines"),
        ("t.yaml", "tasks:\n\t- instruction: a", "indent with spaces"),
        ("t.yaml", "id:\xa0a\n\ninstruction: a", "line 1 has a no-break space"),
        ("t.yaml", 'instruction: "Open C:\\Users"', "in single quotes"),
        ("t.yaml", 'instruction: "Save" is at the top', "starts with a quote or a bracket"),
        ("t.yaml", "instruction: a\nlabels:\n  team:", "labels.team: has no value"),
        ("t.json", '[{"instruction": "a"},\n]', "delete the comma before ]"),
        ("t.json", '// May\n{"instruction": "a"}', "JSON has no comments"),
        ("t.json", '{"instruction": "a"}\n{"instruction": "b"}', "name the file .jsonl"),
        ("t.jsonl", '[\n{"instruction": "a"}\n]', "name it .json"),
        ("t.json", "", "is empty"),
        ("t.yaml", "- just words", "task 1: expected fields"),
        ("t.yaml", "# nothing\n", "there are no tasks"),
        ("t.yaml", b"\ninstruction: caf\xe9", "line 2 is not utf-8"),
        ("t.yaml", "[" * 500, "nested more than"),
        ("t.json", "[" * 5000, "nested more than"),
        ("t.yaml", ALIASES, "aliases repeat"),
        ("t.xls", "", "save it as .xlsx or .csv"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_fault_is_named_with_its_place(name, text, message):
    with pytest.raises(TaskFileError, match=f"^{name}: .*{re.escape(message)}"):
        read(text, name)


def test_every_faulty_task_is_named_up_to_a_screenful():
    with pytest.raises(TaskFileError) as refusal:
        read(json.dumps([{"instruction": ""}] * 500), "t.json")
    lines = str(refusal.value).splitlines()
    assert lines[9] == "t.json: task 10: instruction: is empty"
    assert lines[10:] == ["t.json: task 11 and those after it were not checked"]


def test_a_local_file_is_read_once_for_all_tasks():
    asked = []
    file = read(
        "defaults: {files: in/a.pdf}\ntasks: [{instruction: a}, {instruction: b}]",
        read_local=lambda path: asked.append(path) or b"%PDF",
    )
    assert asked == ["in/a.pdf"]
    (entry,) = file.tasks[1].files
    assert (entry.path, base64.b64decode(entry.base64)) == ("a.pdf", b"%PDF")


@pytest.mark.parametrize("field", ["files: {}", "files: [{{from: {}}}]", "examples: [{}]"])
def test_a_server_reads_no_local_path(field, tmp_path):
    (tmp_path / "private").write_text("x")
    with pytest.raises(TaskFileError, match="only the command line can read"):
        read("instruction: a\n" + field.format(tmp_path / "private"))


def test_the_manuals_examples_are_valid():
    batch, with_files = (
        read(text, read_local=lambda path: (EXAMPLES / path).read_bytes())
        for text in blocks("reference/tasks.md", "yaml")
    )
    assert [task.id for task in batch.tasks] == ["007", "overdue"]
    paths = [file.path for file in with_files.tasks[0].files]
    assert paths == ["suppliers.csv", "in/list.csv", "notes.txt"]


def test_the_manual_lists_every_field_and_reason():
    text = page("reference/tasks.md")
    assert [
        n for n in [*Task.model_fields, *Result.model_fields, *Reason] if f"`{n}`" not in text
    ] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "instruction: a\nallow_hosts:\napproval:\ncheck:"),
        ("t.jsonl", '{"instruction": "a", "allow_hosts": null, "approval": null, "check": null}'),
    ],
)
def test_a_blank_field_does_not_lift_a_guard_that_the_defaults_set(name, text):
    guards = {"allow_hosts": ["a.test"], "approval": "always", "check": "test -f done"}
    assert read(text, name, defaults=guards).tasks == [Task(id="1", instruction="a", **guards)]


def test_a_file_of_defaults_adds_to_the_files_own_and_blanks_none_of_them():
    text = "defaults: {labels: {a: x}, approval: always}\ntasks: [{instruction: a}]"
    (task,) = read(text, defaults={"labels": {"b": "y"}, "approval": None}).tasks
    assert (task.labels, task.approval) == ({"a": "x", "b": "y"}, "always")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (r'approve_when: ["\bPay\b"]', "approve_when: .* backspace"),
        ("approve_when: |\n  Pay|Send\n", "approve_when: .* line break"),
        ("approve_when: 'a{99999999999999}'", "approve_when: .* not a regular expression"),
        ("check: ' '", "check: has no command"),
        ("check: |\n  # To be written.\n", "check: has no command"),
        ("timezone: Sydney", "timezone: .* Did you mean Australia/Sydney"),
        ("locale: de_DE.UTF-8", "locale: .* Did you mean de-DE"),
        ("locale: en-UK", "locale: .* Did you mean en-GB"),
        ("locale: xx-YY", "locale: .* such as de-DE"),
        ("client_certificate: CERT", "CERT, which `secrets` does not list"),
        ("client_certificate: CERT\nsecrets: CERT", "client_certificate needs a host"),
        ("start_url: https:/erp.test", "start_url: .* names no host"),
        ("output_schema: {items: {$ref: '#/$defs/row'}}", "output_schema: .* leads nowhere"),
    ],
)
def test_a_field_that_could_never_do_its_job_is_refused(fields, cause):
    with pytest.raises(TaskFileError, match=cause):
        read(f"instruction: a\n{fields}")


@pytest.mark.parametrize(
    "fields",
    [
        r"approve_when: ['\bPay\b', 'yes\n']",
        "approve_when: |\n  (?x) Pay\n  | Send\n",
        "check: ''",
        "check: |\n  # Saved?\n  test -f done",
        "start_url: file:///tmp/a.html",
        "output_schema: {items: {$ref: '#/$defs/row'}, $defs: {row: {items: {$ref: '#'}}}}",
        "output_schema: {$id: 'urn:a', items: {$ref: '#row'}, $defs: {b: {$anchor: row}}}",
        "output_schema: {properties: {$ref: true}, examples: [{$ref: '#/data'}]}",
    ],
)
def test_a_field_that_only_resembles_such_a_one_is_taken(fields):
    assert len(read(f"instruction: a\n{fields}").tasks) == 1


def test_a_jobs_time_zone_is_its_tasks_too_and_a_row_may_give_it_unless_there_are_hours():
    def zones(**job):
        found = read("zone\nAsia/Dubai\n", "t.csv", defaults={"instruction": "{zone}", **job})
        return [task.timezone for task in found.tasks]

    assert zones(timezone="Europe/Berlin", hours="Sat") == ["Europe/Berlin"]
    assert zones(timezone="{zone}") == ["Asia/Dubai"]
    with pytest.raises(TaskFileError, match="`hours` need one for the whole job"):
        zones(timezone="{zone}", hours="Sat")


def test_a_login_does_not_hide_that_a_cell_chooses_who_gets_it():
    def read_with(url):
        job = {"instruction": "Go.", "secrets": ["PW"], "start_url": url}
        return read("name\nada.test\n", "t.csv", defaults=job).tasks

    assert read_with("https://{name}:{{secret:PW}}@erp.test/")
    with pytest.raises(TaskFileError, match="a cell chooses its host"):
        read_with("https://robot:{{secret:PW}}@{name}/")


def sheet_with(job):
    defaults = read_defaults(f"instruction: Enter {{a}}.\n{job}".encode(), "job.yaml")
    return read("a\n1\n", "t.csv", defaults=defaults)


@pytest.mark.parametrize(
    ("job", "replay"),
    [
        ("", "auto"),
        ("replay:", "auto"),
        ("replay: off", "off"),
        ("replay: approve\ncheck: test -f x", "approve"),
    ],
)
def test_replay_is_a_setting_of_the_job(job, replay):
    assert settings_of(sheet_with(job).job).replay == replay


@pytest.mark.parametrize(
    ("job", "error"),
    [
        ("replay: on\ncheck: test -f x", "job.yaml: replay: .*'auto', 'approve' or 'off'"),
        ("replay: auto", "job.yaml: replay: `auto` needs a `check`"),
        ("replay: approve\ncheck:", "job.yaml: replay: `approve` needs a `check`"),
    ],
)
def test_a_replay_that_could_not_happen_is_refused(job, error):
    with pytest.raises(TaskFileError, match=error):
        sheet_with(job)
