"""Keeps the operator's cost labels from growing with the number of tasks.

A project's first hundred sets of values each get series of their own. The rest share one.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from controller.store import queries
from controller.store.schema import TaskRow
from controller.store.transaction import Transaction

MOST_LABELS = 4
MOST_SETS = 100
OVERFLOW = "(other)"
_VALUE_CHARS = 64


def exported_name(name: str) -> str:
    """The prefix keeps a task's label apart from ours and from those that Prometheus adds."""
    return "label_" + re.sub(r"[^A-Za-z0-9_]", "_", name)


def check_names(names: list[str]) -> list[str]:
    if len(names) > MOST_LABELS:
        raise ValueError(f"may name {MOST_LABELS} labels at most")
    exported = [exported_name(name) for name in names]
    if twice := [name for name in exported if exported.count(name) > 1]:
        raise ValueError(f"two of these would both be exported as {twice[0]}")
    return names


def known_sets(tx: Transaction, project: str, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Each is the values for `names`, in their order."""
    stored = queries.fleet_state.get(tx, _entry(project, names)) if names else None
    return [tuple(each[name] for name in names) for each in stored or ()]


def admit(
    tx: Transaction, project: str, names: Sequence[str], labels: Iterable[Mapping[str, str]]
) -> list[tuple[str, ...]]:
    """Give these tasks' values series at zero, as far as there is room. Gives all known sets."""
    known = known_sets(tx, project, names)
    sets = dict.fromkeys(_values(names, each) for each in labels) if names else {}
    new = [each for each in sets if any(each) and each not in known]
    if admitted := new[: MOST_SETS - len(known)]:
        known += admitted
        stored = [dict(zip(names, each, strict=True)) for each in known]
        queries.fleet_state.put(tx, _entry(project, names), stored)
    return known


def bounded(tx: Transaction, project: str, names: Sequence[str], task: TaskRow) -> dict[str, str]:
    """The values that the task is counted under."""
    labels = task.spec_field("labels") if names else {}
    values = _values(names, labels)
    if any(values) and values not in admit(tx, project, names, [labels]):
        return dict.fromkeys(names, OVERFLOW)
    return dict(zip(names, values, strict=True))


def _values(names: Sequence[str], labels: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(labels.get(name, "")[:_VALUE_CHARS] for name in names)


def _entry(project: str, names: Sequence[str]) -> str:
    return f"cost labels {project} {','.join(sorted(names))}"
