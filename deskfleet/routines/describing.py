"""A routine in sentences."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from deskfleet.bounded_text import cut
from deskfleet.routines.templates import RowValues, is_of_row
from deskfleet.schema.routine import (
    Branch,
    Case,
    ColumnLimit,
    DescribedBranch,
    Frozen,
    Locator,
    Routine,
    RoutineStep,
    Slot,
    Template,
)

_QUOTED_CHARS = 200
_ALIKE = 3
_TEXT_FORMS = ("small letters", "spaces")
_VERBS = {"left_click": "Click", "double_click": "Double-click", "hover": "Point at"}
_OUTPUTS = {
    "quote": "The answer quotes what the page says.",
    "check": "The check gives the output.",
    "model": "The model gives the output.",
}


def quoted(text: str) -> str:
    return json.dumps(cut(text, _QUOTED_CHARS), ensure_ascii=False)


def spelt(template: Template, values: RowValues | None = None) -> str:
    """With a row's values, if there are any."""

    def word(slot: Slot) -> str:
        if slot.kind in ("any", "hole"):
            return "…" if slot.kind == "any" else "___"
        text = values.text_of(slot) if values else None
        named = ": ".join(filter(None, (slot.name or "today", slot.format)))
        return f"{{{named}}}" if text is None else text

    return quoted("".join(part if isinstance(part, str) else word(part) for part in template))


def spelt_control(locator: Locator, values: RowValues | None = None) -> str:
    name = spelt(locator.names[0], values) if locator.names else quoted(locator.label)
    name = "" if name == '""' else f" {name}"
    others = [each for each in locator.row if each not in locator.names]
    beside = [spelt(each, values) for each in [*filter(is_of_row, others)] or others[:1]]
    return f"{locator.role}{name}" + (f" in the row of {' and '.join(beside)}" if beside else "")


def describe(routine: Routine) -> list[DescribedBranch]:
    return [
        DescribedBranch(
            applies=list(map(_limit, branch.limits)),
            steps=["\n".join(_sentences(step)) for step in branch.steps],
            columns=[[*dict.fromkeys(_columns(step))] for step in branch.steps],
            output=_output(branch),
        )
        for branch in routine.branches
    ]


def _columns(part: object) -> Iterator[str]:
    match part:
        case Slot(kind="column", name=name) | Case(column=str(name)):
            yield name
    if isinstance(part, Frozen):
        part = tuple(vars(part).values())
    for each in part if isinstance(part, tuple) else ():
        yield from _columns(each)


def _limit(limit: ColumnLimit) -> str:
    if limit.digests is None:
        kinds = [each for each in limit.traits if not each.startswith("text with")]
        if lacking := [each for each in _TEXT_FORMS if f"text with {each}" not in limit.traits]:
            kinds = [f"text without {' or '.join(lacking)}" if k == "text" else k for k in kinds]
        return f"{{{limit.column}}} may be: {'; '.join(kinds)}."
    count = len(limit.digests)
    which = "the value" if count == 1 else f"one of the {count} values"
    return f"{{{limit.column}}} has {which} that it had in the lessons."


def _sentences(step: RoutineStep) -> Iterator[str]:
    if step.action == "model":
        yield f"Hand over to the model: {step.why}."
        return
    if step.dialog is not None:
        yield f"Wait for the dialog{''.join(f' {spelt(each)}' for each in step.dialog[:1])}."
    elif step.page:
        showing = [*filter(is_of_row, step.shows)][:1] or step.shows[:1]
        yield f"Wait for {spelt(step.page)}{''.join(f', showing {spelt(t)}' for t in showing)}."
    for reading in step.readings:
        yield f"Read {{{reading.name}}} from {spelt(reading.line)}."
    for rule in step.fields:
        if any(case.sets for case in rule.cases):
            yield f"Set {spelt_control(rule.field)} {_cases(rule.cases)}."
    if step.fields:
        yield f"Read {len(step.fields)} field{'s' * (len(step.fields) > 1)} back."
    if step.asks:
        yield "Ask a person to approve."
    text = " or ".join(spelt(case.template) for case in step.text)
    control = spelt_control(step.target) if step.target else ""
    if step.action == "navigate":
        yield f"Go to {text}."
    elif step.action == "key":
        yield f"Press {text}{f' in {control}' if control else ''}."
    elif step.action == "end":
        yield "Run the check."
    else:
        verb = _VERBS.get(step.action, step.action.replace("_", "-").capitalize())
        yield f"{verb} {control}{f', holding {text}' if text else ''}."


def _cases(cases: Sequence[Case]) -> str:
    parts = []
    for (column, equals), group in groupby(cases, key=lambda case: (case.column, case.equals)):
        alike = list(group)
        what = f"to {_alike(alike)}" if alike[0].sets else "not at all"
        state = "not empty" if equals is None else quoted(equals) if equals else "empty"
        parts.append(f"{what} if {{{column}}} is {state}" if column else what)
    return ", and ".join(parts)


def _alike(cases: Sequence[Case]) -> str:
    """Explanations that have to agree."""
    return ", which must also be ".join(spelt(each.template) for each in cases[:_ALIKE])


def _output(branch: Branch) -> str:
    if branch.output.source != "page":
        return _OUTPUTS[branch.output.source]
    return " ".join(
        f"{'.'.join(map(str, each.path)) or 'It'} is {_alike(each.cases)}."
        for each in branch.output.values
    )
