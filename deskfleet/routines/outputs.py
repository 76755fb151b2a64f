"""Where a row's output comes from. It is never an earlier row's: what is constant is asked for."""

import json
import re
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from deskfleet.routines.agreement import Agreement
from deskfleet.routines.explaining import Sample, explain, literal_of, outlines
from deskfleet.routines.presses import LessonRun
from deskfleet.routines.templates import RowValues, is_of_row, slots, wanted
from deskfleet.schema.routine import Case, OutputValue, RoutineOutput, Template

Path = tuple[str | int, ...]
_VALUE_WORDS = 2
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


def learn_output(rows: Agreement) -> RoutineOutput:
    lessons = [run.lesson for run in rows.runs_to_the_end]
    if found := _structured(rows) if lessons[0].has_schema else _answer(rows):
        return found
    return RoutineOutput(source="check" if all(e.check_gave_output for e in lessons) else "model")


def output_of(output: RoutineOutput, values: RowValues) -> JsonValue:
    """Of a source `page`. None if a value could not be read."""
    holder: list[JsonValue] = [json.loads(output.shape)]
    for each in output.values:
        text = (wanted(each.cases, values) or [None])[0]
        if text is None or (each.is_number and not _NUMBER.fullmatch(text)):
            return None
        *way, last = (0, *each.path)
        within = holder
        for name in way:
            within = within[name]  # type: ignore[assignment]
        within[last] = json.loads(text) if each.is_number else text  # type: ignore[index]
    return holder[0]


def _structured(rows: Agreement) -> RoutineOutput | None:
    shapes = {json.dumps(_shape(run.lesson.output), sort_keys=True) for run in rows.runs_to_the_end}
    leaves = {run: dict(_leaves(run.lesson.output, ())) for run in rows.runs_to_the_end}
    values = []
    for path in leaves[rows.run] if len(shapes) == 1 else ():
        found = {run: each[path] for run, each in leaves.items()}
        is_number = all(type(each) in (int, float) for each in found.values())
        if not (is_number or all(isinstance(each, str) for each in found.values())):
            return None
        texts = {r: str(v).removesuffix(".0") if is_number else str(v) for r, v in found.items()}
        if not _is_only_value(cases := _cases(rows, texts)):
            return None
        values.append(OutputValue(path=path, cases=cases, is_number=is_number))
    return (
        RoutineOutput(source="page", values=tuple(values), shape=shapes.pop()) if values else None
    )


def _answer(rows: Agreement) -> RoutineOutput | None:
    """The model's own sentences are not repeated, for nobody has seen that they hold again."""
    texts = {run: run.lesson.answer or "" for run in rows.runs_to_the_end}
    if _is_only_value(cases := _cases(rows, texts)):
        return RoutineOutput(source="page", values=(OutputValue(path=(), cases=cases),))
    unexplained = [literal_of(outlines(text, rows.values(run))[0]) for run, text in texts.items()]
    numbers, words = (_own_to_each(pattern, unexplained) for pattern in (r"\d+", r"\w+"))
    # Sentences that differ in only a word or two differ in what they report.
    reports_more = all(numbers) or 0 < max(map(len, words)) <= _VALUE_WORDS
    return None if reports_more else RoutineOutput(source="quote")


def _own_to_each(pattern: str, texts: Sequence[str]) -> list[set[str]]:
    found = [set(re.findall(pattern, text.casefold())) for text in texts]
    return [each - set.intersection(*found) for each in found]


def _is_only_value(cases: Sequence[Case]) -> bool:
    """A word of the model's may be a finding, unless it is the prefix of a number that is read."""

    def has_word(template: Template) -> bool:
        literal = literal_of(template)
        is_prefix = slots([template], "reading") and re.fullmatch(r"[A-Z\d#/_-]*", literal)
        return not is_prefix and bool(re.search(r"\w", literal))

    return bool(cases) and not any(has_word(case.template) for case in cases)


def _cases(rows: Agreement, texts: dict[LessonRun, str]) -> tuple[Case, ...]:
    def explained() -> tuple[Case, ...]:
        found = explain([Sample(text, rows.values(run)) for run, text in texts.items()])
        return tuple(Case(template=each) for each in found if is_of_row(each))

    if (cases := explained()) and not any(literal_of(each.template) for each in cases):
        return cases
    rows.read_for(texts, len(rows.run.learnable) - 1, to_type=False)
    return explained()


def _children(value: JsonValue) -> Sequence[tuple[str | int, JsonValue]] | None:
    if isinstance(value, dict):
        return sorted(value.items())
    return list(enumerate(value)) if isinstance(value, list) else None


def _leaves(value: JsonValue, path: Path) -> Iterator[tuple[Path, JsonValue]]:
    # That a list is empty is an answer too.
    if not (children := _children(value)):
        yield path, value
    for name, child in children or ():
        yield from _leaves(child, (*path, name))


def _shape(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {name: _shape(each) for name, each in value.items()}
    return list(map(_shape, value)) if isinstance(value, list) else None
