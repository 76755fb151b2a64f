"""What the read-back's conversation is told and may enter, and what its report proves. No I/O."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from agent_pod.agent.attempt.cell_comparison import compare, compare_key
from agent_pod.agent.attempt.check import CheckResult
from agent_pod.agent.pipeline.messages import quoted
from agent_pod.agent.tools.base import ToolCall
from agent_pod.desktop_protocol import keysyms
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.result import Reason
from deskfleet.schema.secret_names import PLACEHOLDER, TOTP
from deskfleet.schema.task import SCREEN_TOOLS, Task
from deskfleet.taskfiles.read_back import ReadBackPlan

_NOT_FOUND = "not_found"
_FETCHED = ("search", "list", "address")
_SYSTEM = """\
This task is a read-back. Someone may have entered a record in this application, and you are to \
report what the application has stored.
- What the screen shows at first proves nothing: it may be a form that was filled in and never \
saved. Never report a value from it. Leave or clear it without saving, and see that it has gone. \
Then have the application fetch the record anew, as the task says. If you are asked whether to \
save changes, discard them.
- Change nothing. Do not save, submit, correct, create or delete a record. You can type only words \
that the task contains.
- Count the stored records that have exactly this key. One whose key only resembles it does not \
count, and neither does a search box that repeats it. If there is none, call give_up with the \
outcome not_found.
- Copy each field exactly as it is shown, with its zeros, separators and capitals, but without its \
label. Zoom in to read it. If it is cut short, scroll, widen its column or open the record. Give \
"" for an empty field, and null for one that you cannot find or read in full. Never guess, and \
never work a value out.
- Once you have read the record, close it or clear its form, since other work follows. Leave the \
application open. Then report."""
_HOW = """\
How you got to what you report: by the application's search, from its list of stored records, by \
opening the record's address, or not at all because it was already on the screen."""
UNPROVED = """\
That report was not accepted: nothing shows that the application fetched the record for you. Leave \
or clear what is on the screen without saving, and look at the result. Then look the record up, \
and report again."""

# A click cannot be judged like this. `approve_when` guards those.
_BARRED_KEYS = ("ctrl+s", "ctrl+v", "ctrl+shift+v", "shift+Insert", "ctrl+alt+t", "ctrl+alt+e")
_QUOTED_CHARS = 60

# Nothing else of a task reaches its reader. A field that is added to tasks is left out by default.
_INHERITED = {
    *("model", "effort", "screen", "timezone", "locale", "start_url", "remote"),
    *("allow_hosts", "secret_hosts", "client_certificate", "approve_when"),
}


def reader_task(task: Task, plan: ReadBackPlan) -> Task:
    """Made of the key and the names of the columns. Its `start_url` is only for the guards."""
    assert task.read_back
    named = {name.removeprefix(TOTP) for name in PLACEHOLDER.findall(plan.instruction)}
    secrets = [name for name in task.models_secrets if name in named]
    return Task.model_construct(
        **{name: getattr(task, name) for name in _INHERITED},
        instruction=plan.instruction,
        system=_SYSTEM,
        tools=[tool for tool in task.tools if tool in SCREEN_TOOLS],
        max_steps=task.read_back.max_steps,
        output_schema=_report_schema([*plan.key, *plan.expected]),
        # The loop's own prompt says to give up if a record is missing.
        outcomes={_NOT_FOUND: "You have looked the key up, and no stored record has it."},
        secrets=secrets,
        account=task.account if secrets else None,
        approval="always" if task.approval == "always" else "never",
    )


def _report_schema(columns: list[str]) -> dict[str, Any]:
    def record_of(fields: dict[str, Any]) -> dict[str, Any]:
        closed = {"required": list(fields), "additionalProperties": False}
        return {"type": "object", "properties": fields, **closed}

    return record_of(
        {
            "fetched_by": {"enum": [*_FETCHED, "already_on_screen"], "description": _HOW},
            "records": {"type": "integer", "minimum": 0, "description": "How many have the key."},
            "fields": record_of({name: {"type": ["string", "null"]} for name in columns}),
        }
    )


def opening_page(url: str, plan: ReadBackPlan) -> str:
    """The start page, or its site's front page if the address would show a compared cell."""
    parts = urlsplit(url)
    asked = parse_qsl(parts.query) + parse_qsl(parts.fragment.rpartition("?")[2])
    held = {*map(unquote, parts.path.split("/")), *(value for _, value in asked)}
    if held.isdisjoint({*plan.expected.values()} - {"", *plan.key.values()}):
        return url
    return urljoin(url, parts.path if parts.scheme == "file" else "/")


def refusal_of(call: ToolCall, instruction: str) -> str | None:
    """Looking a record up takes no text that its instruction lacks, and saves nothing."""
    text = str(call.given().get("text", ""))
    if call.name in ("key", "hold_key"):
        told = re.sub(r"\s*[+-]\s*", "+", instruction.casefold())
        barred = [{*keysyms.chord(keys)} for keys in _BARRED_KEYS if keys.casefold() not in told]
        chords = keysyms.chords(keysyms.for_page(text) if call.tool == "browser" else text)
        if any({*chord} in barred for chord in chords):
            return f"Not done: {text} is not needed to look a record up."
        text = "".join(map(_character_of, chords))
    elif call.name == "form_input":
        value = call.input.get("value")
        text = "" if isinstance(value, bool) else str(value)
    elif call.name != "type":
        return None
    if _words(text) <= _words(instruction):
        return None
    return "Not done: a read-back may enter only whole words that its task contains."


def _character_of(chord: list[int]) -> str:
    """What it types, or a space."""
    name = keysyms.spellings(chord)[0].removeprefix("shift+")
    if "+" in name:
        return " "
    return name if len(name) == 1 else keysyms.character_of(chord[-1]) or " "


def _words(text: str) -> set[str]:
    return {*re.findall(r"\w+", text.casefold())}


def claims_a_lookup(ending: Ending) -> bool:
    report = ending.output
    return isinstance(report, dict) and report["fetched_by"] in _FETCHED


def verdict_on(ending: Ending, plan: ReadBackPlan, task: Task, *, has_looked: bool) -> CheckResult:
    """`has_looked`: the reader's input has changed the screen."""
    key = ", ".join(map(_quoted, plan.key.values()))
    if ending.reason is Reason.STEP_LIMIT:
        return cannot_tell("it ran out of steps. Raise `max_steps` within `read_back`.")
    if ending.reason and not ending.outcome:
        return cannot_tell(f"it ended as {ending.reason}. {ending.message}", ending)
    if not (has_looked and (ending.outcome or claims_a_lookup(ending))):
        return cannot_tell("it did not look the record up, so it may have read an unsaved form.")
    report: Any = ending.output or {"records": 0}
    if (count := int(report["records"])) != 1:
        return _failed(f"found {f'{count} records' if count else 'no record'} for {key}.")
    return _compared(report["fields"], plan, task, key)


def _compared(
    shown: Mapping[str, str | None], plan: ReadBackPlan, task: Task, key: str
) -> CheckResult:
    wrong, doubts = [], []
    for column, cell in (plan.key | plan.expected).items():
        if (seen := shown[column]) is None:
            # A part of a key, such as a ledger's name, need not be a field of the record.
            if column in plan.expected or all(shown[each] is None for each in plan.key):
                doubts.append(f"{column} could not be read")
            continue
        if column in plan.key:
            match = compare_key(cell, seen, task.locale)
        else:
            match = compare(cell, seen, task.locale, task.row_types.get(column))
        if match.doubt:
            doubts.append(f"{_difference(column, cell, seen)} ({match.doubt})")
        elif not match.is_same:
            wrong.append(_difference(column, cell, seen))
    if wrong:
        return _failed(f"of {key} differs from the row. {'; '.join(wrong + doubts)}.")
    if doubts:
        return cannot_tell(f"{'; '.join(doubts)}.")
    agreed = ", ".join(plan.expected)
    return CheckResult(output=f"The read-back found {key} once, with the row's {agreed}.")


def cannot_tell(why: str, ending: Ending | None = None) -> CheckResult:
    message = f"The read-back could not tell: {why}"
    return CheckResult(Reason.CHECK_ERROR, message, message, fault=ending.fault if ending else None)


def _failed(finding: str) -> CheckResult:
    message = f"The read-back {finding}"
    return CheckResult(Reason.CHECK_FAILED, message, message)


def _difference(column: str, cell: str, seen: str) -> str:
    """Long texts are quoted from just before they part."""
    parted = (at for at, pair in enumerate(zip(cell, seen, strict=False)) if pair[0] != pair[1])
    alike = next(parted, min(len(cell), len(seen)))
    start = max(0, alike - _QUOTED_CHARS // 3) if max(len(cell), len(seen)) > _QUOTED_CHARS else 0
    return f"{column}: expected {_quoted(cell, start)}, seen {_quoted(seen, start)}"


def _quoted(text: str, start: int = 0) -> str:
    end = start + _QUOTED_CHARS
    part = ("..." if start else "") + text[start:end] + ("..." if text[end:] else "")
    return quoted(part)
