"""A job's `hours`: how they are written, and when they next open. No I/O but the zone's rules.

Hours are what a clock on the wall shows in the job's time zone. So an hour that a change of the
clocks skips never opens, and one that it repeats opens twice.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field

_DAY_S = 86_400
_WEEK_S = 7 * _DAY_S
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EVERY_DAY = range(7)
_GROUPS = {"weekday": range(5), "weekend": range(5, 7), "daily": _EVERY_DAY}
_SYNONYMS = {
    r"\b(every\s*day|always|24/7)\b": "daily",
    r"\b(12\s*)?noon\b": "12pm",
    r"\b(12\s*)?midnight\b": "12am",
    r"[\u2010-\u2015\u2212]|\b(to|until|till|through|thru)\b": "-",
    r"&|\band\b": ",",
    r"\b(from|on|all\s+day)\b": " ",
}
_TIME = r"\d{1,2}(?:[:.]\d\d)?(?:\s*[ap]\.?m\b\.?)?"
_PART = re.compile(
    rf"\s*(?:(?P<start>{_TIME})\s*-\s*(?P<end>{_TIME})(?![\d:])"
    r"|(?P<first>[a-z]+)\.?(?:\s*-\s*(?P<last>[a-z]+)\.?)?:?"
    r"|(?P<comma>,))\s*",
    re.ASCII,
)
EXAMPLES = 'such as "18:00-07:00", "Mon-Fri 09:00-17:00" or "Sat,Sun"'
# The database has these, but not as the people who write them mean them: they have no summer time.
_MISLEADING = {"EST": "America/New_York", "MST": "America/Denver"}


class _Span(NamedTuple):
    """From the start of a day, or of the week."""

    start_s: int
    length_s: int


@dataclass(frozen=True)
class Hours:
    spans: tuple[_Span, ...]
    zone: tzinfo

    def opens_at(self, moment: float) -> float | None:
        """The first moment after this one at which they are open, or None if they are open now."""
        at = moment
        while wait_s := self._wait_s(at):
            ahead = int(at) + min(wait_s, _DAY_S)
            at = self._first_with_another_offset(int(at), ahead)
        return None if at == moment else at

    def _wait_s(self, moment: float) -> int:
        """Until they open, if the clocks do not change first."""
        local = datetime.fromtimestamp(int(moment), self.zone)
        now_s = local.weekday() * _DAY_S + local.hour * 3600 + local.minute * 60 + local.second
        waits = (
            0 if (now_s - start_s) % _WEEK_S < length_s else (start_s - now_s) % _WEEK_S
            for start_s, length_s in self.spans
        )
        return min(waits, default=0)

    def _first_with_another_offset(self, after: int, latest: int) -> int:
        def offset(moment: int) -> object:
            return datetime.fromtimestamp(moment, self.zone).utcoffset()

        before = offset(after)
        while latest - after > 1 and offset(latest) != before:
            middle = (after + latest) // 2
            after, latest = (middle, latest) if offset(middle) == before else (after, middle)
        return latest


def parse(entries: Sequence[str], timezone: str | None = None) -> Hours:
    """Open whenever any entry says so, and always if there is none. Raises `ValueError`."""
    spans = tuple(span for entry in entries for span in _entry(entry))
    return Hours(spans, ZoneInfo(timezone) if timezone else UTC)


@lru_cache(maxsize=4096)
def _entry(entry: str) -> tuple[_Span, ...]:
    text = entry.lower()
    for pattern, meaning in _SYNONYMS.items():
        text = re.sub(pattern, meaning, text)
    try:
        rules = [" ".join(rule.split()) for rule in re.split(r"[;\n]", text)]
        if spans := tuple(span for rule in rules for span in _rule(rule)):
            return spans
        raise ValueError(f"write days, times or both, {EXAMPLES}")
    except ValueError as error:
        raise ValueError(f"{entry[:80]!r}: {error}") from None


def _rule(text: str) -> Iterator[_Span]:
    """Days and then their times, any number of times; or times and then their days."""
    groups: list[tuple[list[int], list[_Span]]] = [([], [])]
    position, after_comma, times_lead = 0, False, False
    while position < len(text):
        if not (part := _PART.match(text, position)):
            raise ValueError(
                f"cannot read {text[position:][:30]!r}. Write days, a range of times or both,"
                f" {EXAMPLES}"
            )
        days, times = groups[-1]
        if part["first"]:
            named = _days(part["first"], part["last"])
            if times and not days:
                if after_comma:
                    raise ValueError(
                        "it is not clear whether the times are for those days. If they are, put"
                        " the days first. If not, use ; between them"
                    )
                times_lead = True
            elif times and not times_lead:
                groups.append(([], []))
            groups[-1][0].extend(named)
        elif part["start"]:
            if times_lead:
                raise ValueError("put each set of days before its times")
            times.append(_times(part["start"], part["end"]))
        position, after_comma = part.end(), bool(part["comma"])
    for days, times in groups:
        for day in days or (_EVERY_DAY if times else ()):
            for start_s, length_s in times or [_Span(0, _DAY_S)]:
                yield _Span(day * _DAY_S + start_s, length_s)


def _days(first: str, last: str | None) -> Sequence[int]:
    if last is None and (group := _GROUPS.get(first.removesuffix("s"))):
        return group
    start, end = _day(first), _day(last or first)
    return [(start + n) % 7 for n in range((end - start) % 7 + 1)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= 2 and (name.startswith(word) or word in (f"{name}s", f"{name[:3]}s")):
            return number
    raise ValueError(
        f"{word[:30]!r} is not a day. Days are Mon to Sun, weekdays, weekends or daily, and a time"
        " zone goes in `timezone`"
    )


def _times(start: str, end: str) -> _Span:
    start_s, end_s = _seconds(start), _seconds(end)
    # Such as "9-5", which its author does not mean to last until five in the morning.
    is_short = end_s < start_s < 13 * 3600 and _may_be_pm(end)
    lacks_half = ("m" in start and _may_be_pm(end)) or ("m" in end and _may_be_pm(start))
    if is_short or lacks_half:
        raise ValueError(
            f"{start}-{end} could be read in two ways. Write both times with am or pm, or on the"
            " 24-hour clock with two digits, such as 09:00-17:00"
        )
    if start_s == _DAY_S:
        raise ValueError("a range cannot start at 24:00. Write 00:00, with the next day")
    if start_s == end_s:
        raise ValueError(f"{start}-{end} ends when it starts. A whole day is 00:00-24:00")
    return _Span(start_s, (end_s - start_s) % _DAY_S or _DAY_S)


def _may_be_pm(time: str) -> bool:
    return re.fullmatch(r"([1-9]|1[0-2])([:.]\d\d)?", time) is not None


def _seconds(time: str) -> int:
    hour, minute, *_ = map(int, [*re.findall(r"\d+", time), "0"])
    is_valid = 1 <= hour <= 12 if "m" in time else (hour, minute) <= (24, 0)
    if minute > 59 or not is_valid:
        raise ValueError(f"{time} is not a time of day")
    if "m" in time:
        hour = hour % 12 + (12 if "p" in time else 0)
    return hour * 3600 + minute * 60


@cache
def _zones() -> frozenset[str]:
    # Some systems list these among the zones.
    return frozenset(available_timezones() - {"localtime", "Factory", *_MISLEADING})


def _known_zone(name: str) -> str:
    if name in _zones():
        return name
    spellings = {zone.rpartition("/")[2].lower(): zone for zone in sorted(_zones(), reverse=True)}
    spellings |= {zone.lower(): zone for zone in _zones()}
    close = get_close_matches(name.lower().replace(" ", "_"), spellings, 1, 0.8)
    # In the database's "Etc/GMT+2", the sign is the reverse of the usual one.
    is_offset = re.search(r"[+-]\d", name)
    meant = _MISLEADING.get(name) or (spellings[close[0]] if close and not is_offset else None)
    advice = f"Did you mean {meant}?" if meant else "Write one such as Europe/Berlin, or UTC."
    raise ValueError(f"{name!r} is not the name of a place's time zone. {advice}")


TimeZone = Annotated[str, Field(max_length=100), AfterValidator(_known_zone)]
"""A name from the IANA database."""
