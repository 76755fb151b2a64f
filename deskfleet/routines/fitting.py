"""Whether a row is enough like those that taught a routine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from deskfleet.routines.formats import traits
from deskfleet.routines.templates import RowValues, columns_in, slots, wanted
from deskfleet.schema.routine import Branch, Case, ColumnLimit, Routine, RoutineStep
from deskfleet.schema.secret_names import PLACEHOLDER
from deskfleet.taskfiles.keys import digest_of


@dataclass(frozen=True)
class Unlike:
    why: str
    """A sentence. It names columns, and quotes no value."""


def digest_of_cell(cell: str) -> str:
    return digest_of("cell", cell)[:16]


def branch_for(routine: Routine, cells: Mapping[str, str], today: date) -> Branch | Unlike:
    values, reasons = RowValues.of(cells, today.isoformat()), []
    for branch in routine.branches:
        if not (reason := next(_objections(branch, values, routine.thresholds), None)):
            return branch
        reasons.append(reason)
    return Unlike(reasons[0])


def breaches(
    limits: Sequence[ColumnLimit], values: RowValues, thresholds: Sequence[str]
) -> Iterator[str]:
    for limit in limits:
        cell, seen = values.cells.get(limit.column), set(limit.traits)
        if cell is None:
            yield f"The row has no column {limit.column!r}."
        elif PLACEHOLDER.search(cell):
            yield f"Its {limit.column!r} would be taken for a secret."
        elif limit.digests is not None and digest_of_cell(cell) not in limit.digests:
            yield f"No row with this value of {limit.column!r} has taught the routine."
        elif new := _new_traits(traits(cell, thresholds), seen):
            yield f"No row whose {limit.column!r} is {min(new)} has taught the routine."


def _new_traits(own: set[str], seen: set[str]) -> set[str]:
    """Among texts, one that happens to be a number is a text too."""
    is_figure = not own & {"empty", "several lines", "text"}
    return set() if is_figure and "text" in seen else own - seen


def typed_cases(steps: Sequence[RoutineStep]) -> Iterator[tuple[Case, ...]]:
    for step in steps:
        yield from filter(None, (*(rule.cases for rule in step.fields), step.text))


def _objections(branch: Branch, values: RowValues, thresholds: Sequence[str]) -> Iterator[str]:
    yield from breaches(branch.limits, values, thresholds)
    for cases in typed_cases(branch.steps):
        if not slots((case.template for case in cases), "reading") and not wanted(cases, values):
            what = " or ".join(map(repr, sorted(columns_in(cases)))) or "today's date"
            yield f"The rows that taught the routine do not settle how to enter {what} here."
