"""What of a job a routine depends on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from deskfleet.routines.formats import numbers_in
from deskfleet.schema.job import Definition, JobSettings
from deskfleet.schema.json_values import texts_in
from deskfleet.taskfiles.keys import digest_of
from deskfleet.taskfiles.placeholders.parse import column_key, mentioned_keys

# These say when a row runs, what it may use up and what is kept of it, and not what is done.
_NOT_BEHAVIOUR = (JobSettings.model_fields.keys() - {"timezone"}) | {
    *("id", "labels", "priority", "retries", "check_retries", "model", "effort"),
    *("max_steps", "max_cost_usd", "timeout_s", "approval_timeout_s", "already_done_wait_s"),
    "replay_screenshots",
}
_TOLD = ("instruction", "system", "examples", "files")
_MAX_THRESHOLDS = 20


@dataclass(frozen=True)
class Briefing:
    told: frozenset[str]
    """The keys of the columns that reach the model. A routine has to account for each."""
    given: frozenset[str] = frozenset()
    """Those in `start_url`, which have done their work before the first action."""
    thresholds: tuple[str, ...] = ()


def behaviour_of(definition: Definition) -> str:
    """A digest. Versions of a job that share it share their routine."""
    kept = {n: v for n, v in definition.items() if n not in _NOT_BEHAVIOUR and v is not None}
    return digest_of(json.dumps(kept, sort_keys=True))


def briefing_of(definition: Definition) -> Briefing:
    words = " ".join(texts_in([definition.get("instruction"), definition.get("system")]))
    numbers = sorted(numbers_in(words))
    return Briefing(
        told=frozenset(mentioned_keys(texts_in([definition.get(name) for name in _TOLD]))),
        given=frozenset(mentioned_keys(texts_in(definition.get("start_url")))),
        thresholds=tuple(f"{each.normalize():f}" for each in numbers[-_MAX_THRESHOLDS:]),
    )


def columns_among(keys: frozenset[str], columns: Iterable[str]) -> list[str]:
    return [column for column in columns if column_key(column) in keys]
