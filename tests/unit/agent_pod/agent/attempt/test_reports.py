from agent_pod.agent.attempt.reports import ReportBuffer
from agent_pod.agent.secrets import Secrets
from deskfleet.schema.pod_protocol import Call, Ending, ErrorKind
from deskfleet.schema.record import (
    ActionRecord,
    ActionTarget,
    CollectedFile,
    EventKind,
    Question,
    Step,
)


def journal_with(**secrets):
    return ReportBuffer(Secrets(secrets).mask)


def test_notes_are_sent_until_they_are_known_to_be_stored():
    journal = journal_with()
    assert journal.report() is None
    journal.note_call(Call(permit=0))
    journal.note_event(EventKind.SETUP, "done")
    journal.note_error(ErrorKind.ACTION_FAILED)
    report = journal.report(acting=True)
    assert journal.report(acting=True) == report
    assert not journal.acted
    journal.stored(report)
    assert journal.acted
    assert journal.report(acting=True) is None


def test_a_step_that_changed_while_it_was_sent_is_sent_again():
    journal = journal_with()
    step = Step(index=1, actions=[ActionRecord(tool="computer", name="key")])
    journal.note_step(step)
    under_way = journal.report()
    step.actions[0].state, step.complete = "done", True
    journal.note_step(step)
    journal.stored(under_way)
    assert under_way.steps[0].actions[0].state == "planned"
    assert journal.report().steps == [step]


def test_errors_are_running_totals():
    journal = journal_with()
    for total in (1, 2):
        journal.note_error(ErrorKind.STALE_SCREEN)
        report = journal.report()
        assert report.errors == {ErrorKind.STALE_SCREEN: total}
        journal.stored(report)


def test_no_free_text_carries_a_secret_out():
    pin = "48151623"
    journal = journal_with(PIN=pin)
    action = ActionRecord(tool="bash", name="bash", input={pin: [f"x{pin}", int(pin)]}, output=pin)
    action.target = ActionTarget(label=f'textbox "{pin}"')
    journal.note_step(Step(index=1, text=pin, thinking=pin, actions=[action]))
    journal.note_call(Call(permit=0, message=pin))
    journal.note_event(EventKind.CHECK, pin)
    file = CollectedFile(path=pin, digest="0" * 64, size=1)
    for sent in (
        journal.report(),
        journal.masked(Question(index=0, kind="approval", text=pin, action=action)),
        journal.masked(Ending(message=pin, answer=pin, output={"pin": int(pin)}, files=[file])),
    ):
        assert pin not in sent.model_dump_json()
        assert "{{secret:PIN}}" in sent.model_dump_json()


def test_a_secret_that_looks_like_a_state_or_a_digest_leaves_the_record_valid():
    journal = journal_with(WORD="done", DIGIT="0")
    action = ActionRecord(tool="computer", name="key", state="done", input={"n": 7, "on": True})
    step = Step(index=0, actions=[action], screenshot="0" * 64)
    journal.note_step(step)
    assert journal.report().steps == [step]


def test_text_that_json_or_the_database_cannot_hold_is_still_reported():
    journal = journal_with()
    journal.note_step(Step(index=1).model_copy(update={"text": "a\0b\ud83dc é🙂"}))
    assert '"a?b?c é🙂"' in journal.report().model_dump_json()


def test_a_label_that_is_cut_through_a_secret_keeps_no_part_of_it():
    journal = journal_with(PIN="48151623")
    target = ActionTarget(label="x" * 455 + "48151623" + "y" * 100)
    action = ActionRecord(tool="browser", name="hover", target=target)
    journal.note_step(Step(index=1, actions=[action]))
    (sent,) = journal.report().steps[0].actions
    assert sent.target.label == "x" * 455 + "[... 103 more characters]"


def test_a_step_keeps_its_first_long_outputs_whole_and_says_where_it_cut_the_rest():
    journal = journal_with()
    outputs = [*["é" * 50_000] * 1000, "It is stale."]
    step = Step(index=1, actions=[ActionRecord(tool="t", name="n", output=o) for o in outputs])
    journal.note_step(step)
    cut = "é" * 960 + "[... 49,040 more characters]"
    sent = [action.output for action in journal.report().steps[0].actions]
    assert sent == [*outputs[:4], *[cut] * 996, "It is stale."]
    assert [action.output for action in step.actions] == outputs
