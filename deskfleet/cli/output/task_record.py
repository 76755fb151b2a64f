"""Prints a task's record: its instruction, what each attempt did, and how it ended."""

import json
from pathlib import Path

from deskfleet.cli.output.approvals import describe_action, describe_approval, what_was_asked
from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.progress import result_line
from deskfleet.cli.output.terminal import dollars, duration, indented, one_line, show
from deskfleet.schema.api import AttemptRecord, TaskRecord
from deskfleet.schema.record import Step
from deskfleet.schema.result import Reason, Result, Settled, Status


def show_record(record: TaskRecord, screenshot: Path | None, fleet_flags: str) -> None:
    result = record.result
    show(result_line(result, with_ending=False))
    _show_row(result)
    _section("Instruction", record.task.instruction)
    for attempt in record.attempts:
        _show_attempt(attempt)
    if result.settlements:
        _section("Settled", "\n".join(map(_settlement, result.settlements)))
    if result.outcome:
        _section(f"Outcome: {result.outcome}", result.message or "")
    elif result.reason:
        _section(f"Reason: {result.reason}", result.message or "")
    elif result.message:
        _section("Message", result.message)
    if result.answer:
        _section("Answer", result.answer)
    if result.output is not None:
        _section("Output", json.dumps(result.output, ensure_ascii=False, indent=2))
    if record.files:
        names = (f"{one_line(file.path)} ({file.size:,} bytes)" for file in record.files)
        _section("Collected files", "\n".join(names))
    if result.reason == Reason.INTERRUPTED:
        _section("Last action", _last_action(record))
    if screenshot:
        _section("Last screenshot", str(screenshot))
    if result.outcome:
        show()
        show("To try this row again, correct its cells and run the file again.", "yellow")
    elif result.status == Status.FAILED and result.acted:
        command = command_line("retry", [result.batch, result.id], f"--include-acted{fleet_flags}")
        show()
        show("It had acted, so its work may be partly or wholly done.", "yellow")
        show(f"Check the application before you run it again with `{command}`.", "yellow")


def _settlement(settled: Settled) -> str:
    cells = (f"  {name}: {settled.was[name]!r} to {new!r}" for name, new in settled.cells.items())
    return "\n".join([settled.sentence, *cells])


def _show_row(result: Result) -> None:
    if result.key:
        show(f"Key: {one_line(result.key)}")
    if result.version:
        show(f"Version of the job: {result.version}")
    if result.duplicate_of and not result.status.is_final:
        show(f"It does not run here, and waits for the result of {one_line(result.duplicate_of)}.")


def _last_action(record: TaskRecord) -> str:
    for attempt in reversed(record.attempts):
        for step in reversed(attempt.steps):
            # Actions are recorded a step at a time, so any of the planned ones may have run.
            if planned := [action for action in step.actions if action.state == "planned"]:
                return "\n".join(
                    f"{describe_action(a)}: may or may not have happened" for a in planned
                )
            if tried := [action for action in step.actions if action.state != "skipped"]:
                return f"{describe_action(tried[-1])}: {tried[-1].state}"
    return "None was recorded."


def _section(heading: str, text: str) -> None:
    show()
    show(heading, "bold")
    show(indented(text, "  "))


def _show_attempt(attempt: AttemptRecord) -> None:
    ending = f", ended as {attempt.reason}" if attempt.reason else ""
    started = f"{attempt.started_at.astimezone():%Y-%m-%d %H:%M:%S}"
    show()
    show(f"Attempt {attempt.number}, on {attempt.pod} from {started}{ending}", "bold")
    if attempt.row is not None:
        version = f", under version {attempt.version}" if attempt.version else ""
        show(f"  The row has changed since. It acted with these cells{version}:")
        for column, cell in attempt.row.items():
            show(f"    {one_line(column)}: {one_line(cell)}")
    for step in attempt.steps:
        if step.index:
            _show_step(step)
    for event in attempt.events:
        show(f"  {event.kind}:\n{indented(event.text)}" if event.text else f"  {event.kind}")
    for approval in attempt.approvals:
        if decision := approval.decision:
            by = f" by {decision.by}" if decision.by else ""
            note = f" ({one_line(decision.note)})" if decision.note else ""
            show(f"  {decision.verdict}{by}{note}:\n{what_was_asked(approval)}")
            if decision.voided:
                show(f"    Not done. {one_line(decision.voided)}", "yellow")
        else:
            show(indented(describe_approval(approval), "  "), "yellow")


def _show_step(step: Step) -> None:
    took = duration(sum(step.seconds.values()))
    how = f"replayed by version {step.routine}" if step.routine else dollars(step.cost_usd)
    show(f"  Step {step.index} ({'read-back, ' * step.read_back}{took}, {how})", "cyan")
    if step.text:
        show(indented(step.text))
    for action in step.actions:
        state = "" if action.state == "done" else f" [{action.state}]"
        show(f"    > {one_line(describe_action(action), 300)}{state}")
        if action.output:
            show(f"      {one_line(action.output, 300)}", "dim")
