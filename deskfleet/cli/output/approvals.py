"""Describes an approval or a question, and the commands that decide it."""

import json
from urllib.parse import quote

from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.terminal import indented
from deskfleet.schema.api import Approval
from deskfleet.schema.record import ActionRecord

_WANTS = {
    "approval": "waits for approval",
    "question": "asks a question",
    "code": "asks for a code",
    "sign_in": "waits for a person to sign in",
}


def describe_action(action: ActionRecord) -> str:
    """All of its input, with a control's label in place of the reference to it."""
    is_plain = action.tool in ("computer", "browser", action.name)
    parts = [action.name] if is_plain else [action.tool, action.name]
    given = {key: value for key, value in action.input.items() if key != "action"}
    if action.target and action.target.label:
        given.pop("target", None)
        parts.append(action.target.label)
        if "value" in given:
            parts += ["=", json.dumps(given.pop("value"), ensure_ascii=False)]
    return " ".join([*parts, json.dumps(given, ensure_ascii=False)] if given else parts)


def describe_approval(approval: Approval) -> str:
    wants = _WANTS[approval.kind]
    return f"Task {approval.task} of {approval.batch} {wants}:\n{what_was_asked(approval)}"


def what_was_asked(approval: Approval) -> str:
    """Never shortened: a person must not approve a command whose end was cut off."""
    lines = [indented(approval.text)]
    if approval.action and describe_action(approval.action) not in approval.text:
        lines.append(indented(describe_action(approval.action)))
    return "\n".join(lines)


def question_id(approval: Approval) -> str:
    return f"{approval.attempt}.{approval.index}"


def desktop_address(url: str, batch: str, task: str) -> str:
    return f"{url}/#/batches/{quote(batch, safe='')}/tasks/{quote(task, safe='')}/desktop"


def decision_commands(approval: Approval, fleet_flags: str, url: str) -> str:
    """The commands to paste. `url` is the fleet's."""
    if approval.holder:
        return f"{approval.holder.name} has its desktop. Handing it back ends the question."

    def command(verb: str, note: str = "") -> str:
        flags = f"--question {question_id(approval)}{fleet_flags}{note}"
        return "  " + command_line(verb, [approval.batch, approval.task], flags)

    answer = " --note ANSWER" if approval.kind == "question" else ""
    unless, accept = "decide", command("approve", answer)
    if approval.kind == "code":
        unless = "give the code, which `approve` asks for"
    elif approval.kind == "sign_in":
        unless = "sign in on its desktop, in the console"
        accept = f"  {desktop_address(url, approval.batch, approval.task)}"
    deadline = f"Denied at {approval.expires_at.astimezone():%H:%M:%S} unless you {unless}:"
    return "\n".join([deadline, accept, command("deny")])


def with_commands(approval: Approval, fleet_flags: str, url: str) -> str:
    return f"{describe_approval(approval)}\n{decision_commands(approval, fleet_flags, url)}"
