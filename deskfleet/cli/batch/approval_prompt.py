"""Tells of waiting tasks and, at a terminal, asks for decisions without holding up the run."""

import json
import os
import select
import shlex
import sys
from collections.abc import Callable

from deskfleet.cli.output.terminal import indented, notes, say
from deskfleet.client import Client, FleetError
from deskfleet.schema.api import Approval
from deskfleet.schema.record import ActionRecord


def action_words(action: ActionRecord) -> str:
    name = (
        action.name if action.tool in ("computer", action.name) else f"{action.tool} {action.name}"
    )
    given = {key: value for key, value in action.input.items() if key != "action"}
    return f"{name} {json.dumps(given, ensure_ascii=False)}" if given else name


def describe(approval: Approval) -> str:
    """In full: a person must not approve a command whose end was cut off."""
    wants = "asks a question" if approval.kind == "question" else "waits for approval"
    lines = [f"Task {approval.task} of {approval.batch} {wants}:", indented(approval.text)]
    if approval.action and action_words(approval.action) not in approval.text:
        lines.append(indented(action_words(approval.action)))
    return "\n".join(lines)


def question_name(approval: Approval) -> str:
    return f"{approval.attempt}.{approval.index}"


def how_to_decide(approval: Approval, where: str) -> str:
    """The commands to paste. `where` holds the flags that reach the fleet."""
    if approval.holder:
        return f"{approval.holder.name} has its desktop. Handing that back ends the question."

    def command(verb: str, note: str = "") -> str:
        names = [approval.batch, approval.task]
        flags = f"--question {question_name(approval)}{where}{note}"
        if any(name.startswith("-") for name in names):
            return f"  deskfleet {verb} {flags} -- {shlex.join(names)}"
        return f"  deskfleet {verb} {shlex.join(names)} {flags}"

    answer = " --note ANSWER" if approval.kind == "question" else ""
    deadline = f"Denied at {approval.expires_at.astimezone():%H:%M:%S} unless you decide:"
    return "\n".join([deadline, command("approve", answer), command("deny")])


def read_decision(line: str, approval: Approval) -> tuple[bool, str] | None:
    """Whether a typed line approves, and its note. None if it does not say."""
    line = line.strip()
    if approval.kind == "question":
        return (True, line) if line else None
    word, _, note = line.partition(" ")
    approved = {"y": True, "yes": True, "n": False, "no": False}.get(word.lower().rstrip(",:"))
    return None if approved is None else (approved, note.strip())


def has_terminal() -> bool:
    """A person is there, and this command is in the foreground, where reading cannot stop it."""
    if sys.platform == "win32" or not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False


def _key(approval: Approval) -> tuple[str, int, int]:
    return approval.task, approval.attempt, approval.index


class ApprovalPrompt:
    def __init__(
        self, client: Client, *, may_ask: bool, where: str, screen: Callable[[Approval], object]
    ) -> None:
        self._client = client
        self._may_ask = may_ask
        self._where = where
        self._screen = screen
        self._told: set[tuple[str, int, int]] = set()
        self._may_be_late = False
        """The last question ended unanswered, so the next line typed may be meant for it."""
        self.asking: Approval | None = None

    def attend(self, waiting: list[Approval], clear_line: Callable[[], None]) -> None:
        """Take any answer that has been typed, then bring up the next question."""
        if self.asking and _key(self.asking) not in map(_key, waiting):
            say(f"\n{self._ending_of(self.asking)}", "yellow")
            self.asking, self._may_be_late = None, True
        if self.asking:
            self._take_answer(self.asking)
            return
        for approval in waiting:
            if _key(approval) in self._told or approval.taken_over:
                continue
            self._told.add(_key(approval))
            clear_line()
            say(describe(approval), "yellow")
            if screen := self._screen(approval):
                say(f"Its screen: {screen}")
            if self._may_ask and has_terminal():
                self._ask(approval)
                return
            say(how_to_decide(approval, self._where))

    def _ending_of(self, approval: Approval) -> str:
        attempts = self._client.record(approval.batch, approval.task).attempts
        asked = {_key(each): each for attempt in attempts for each in attempt.approvals}
        return asked.get(_key(approval), approval).ending or "That question has ended."

    def _ask(self, approval: Approval) -> None:
        import termios

        # Keys pressed before the question appeared are no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self.asking = approval
        if self._may_be_late:
            notes.print("This is another question. Press Enter to decide it. ", end="")
        elif approval.kind == "question":
            notes.print("Your answer: ", end="")
        else:
            notes.print("Approve? [y/n, then any note] ", end="")

    def _take_answer(self, approval: Approval) -> None:
        if not has_terminal() or not select.select([sys.stdin], [], [], 0)[0]:
            return
        line = os.read(sys.stdin.fileno(), 65536).decode(errors="replace")
        decision = read_decision(line, approval) if line else (False, "")
        if decision is None or (line and self._may_be_late):
            self._may_be_late = False
            self._ask(approval)
            return
        self.asking = None
        approved, note = decision
        try:
            (self._client.approve if approved else self._client.deny)(approval, note)
        except FleetError as error:
            say(str(error), "red")
