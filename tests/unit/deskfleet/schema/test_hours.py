from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from deskfleet.schema import hours
from deskfleet.schema.job import JobSettings

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)
WORKDAYS = range(5)


def open_hours(written):
    """Each (day, hour) of a week at whose half hour rows may start."""
    allowed = hours.parse(JobSettings(hours=written).hours)
    return {
        divmod(n, 24)
        for n in range(7 * 24)
        if allowed.opens_at((MONDAY + timedelta(hours=n + 0.5)).timestamp()) is None
    }


def on(days, first=0, end=24):
    return {(day, hour) for day in days for hour in range(first, end)}


MEANINGS = [
    (on(range(7)), [[], "daily", "24/7", "00:00-24:00", "Mon-Sun"]),
    (on(range(7), 18) | on(range(7), 0, 7), ["18:00-07:00", "6pm to 7am", "18-7", "18.00 - 7.00"]),
    (
        on(WORKDAYS, 9, 17),
        [
            "Mon-Fri 09:00-17:00",
            "Mo\u2013Fr: 9:00\u201317:00",
            "weekdays 9-17",
            "Monday to Friday, from 9 a.m. until 5 p.m.",
            "09:00-17:00 on weekdays",
            "Mon, Tues, Weds, Thurs & Fri 9am-17:00",
        ],
    ),
    (
        on([5, 6]),
        ["Sat,Sun", ["Sat", "Sun"], "weekends", "Saturdays and Sundays", "Sat Sun all day"],
    ),
    (on([4, 5, 6, 0]), ["Fri-Mon"]),
    (on([4], 22) | on([5], 0, 2), ["Fri 22:00-02:00"]),
    (on([6], 22) | on([0], 0, 2), ["Sun 10pm-2am"]),
    (on([0], 12), ["Mon 12:00-24:00", "Mon noon-midnight", "Mon 12:00-00:00", "Mon 12pm-12am"]),
    (
        on(WORKDAYS, 9, 12) | on(WORKDAYS, 13, 17) | on([5]),
        [
            "Mon-Fri 09:00-12:00, 13:00-17:00, Sat",
            "Sat; Mon-Fri 09:00-12:00 and 13:00-17:00",
            ["Mon-Fri 09:00-12:00", "Mon-Fri 13:00-17:00", "Sat"],
        ],
    ),
]


@pytest.mark.parametrize(("written", "meant"), [(w, m) for m, ways in MEANINGS for w in ways])
def test_hours_are_read_as_people_write_them(written, meant):
    assert open_hours(written) == meant


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("", "write days, times or both"),
        (",", "write days, times or both"),
        (1080, "as text in quotes"),
        ([{"Mon": "9-17"}], "as text in quotes"),
        ("18:00", "cannot read '18:00'"),
        ("9-5", "two ways"),
        ("9:00-5:30", "two ways"),
        ("1-5pm", "two ways"),
        ("09:00-09:00", "ends when it starts"),
        ("24:00-07:00", "cannot start at 24:00"),
        ("09:00-24:30", "24:30 is not a time"),
        ("09:60-17:00", "09:60 is not a time"),
        ("13pm-2am", "13pm is not a time"),
        ("0900-1700", "cannot read"),
        ("09:00-17:00:30", "cannot read"),
        ("Mon-Fry", "'fry' is not a day"),
        ("09:00-17:00 CET", "goes in `timezone`"),
        ("18:00-07:00, Sat, Sun", "not clear whether the times are for those days"),
        ("09:00-12:00 Mon 13:00-17:00 Tue", "before its times"),
        ("Fri 18:00 - Mon 07:00", "cannot read"),
    ],
)
def test_hours_that_are_wrong_or_unclear_are_refused(written, said):
    with pytest.raises(ValidationError, match=said):
        JobSettings(hours=written)


@pytest.mark.parametrize(
    ("zone", "said"),
    [
        ("europe/berlin", "Did you mean Europe/Berlin"),
        ("New York", "Did you mean America/New_York"),
        ("EST", "Did you mean America/New_York"),
        ("GMT+2", "such as Europe/Berlin"),
        ("localtime", "not the name of a place's time zone"),
        ("../Europe", "not the name of a place's time zone"),
    ],
)
def test_a_time_zone_must_be_known(zone, said):
    with pytest.raises(ValidationError, match=said):
        JobSettings(timezone=zone)


@pytest.mark.parametrize(
    ("written", "at", "opens"),
    [
        ("18:00-07:00", "2027-01-04T17:59:59.9+01:00", "2027-01-04T18:00+01:00"),
        ("18:00-07:00", "2027-01-04T06:59:59.9+01:00", None),
        ("18:00-07:00", "2027-01-04T07:00+01:00", "2027-01-04T18:00+01:00"),
        # Berlin goes from 02:00 to 03:00 on 28 March, and from 03:00 to 02:00 on 31 October.
        ("Mon-Fri 09:00-17:00", "2027-03-26T17:00+01:00", "2027-03-29T09:00+02:00"),
        ("Mon-Fri 09:00-17:00", "2027-10-29T17:00+02:00", "2027-11-01T09:00+01:00"),
        ("02:30-04:00", "2027-03-28T00:00+01:00", "2027-03-28T03:00+02:00"),
        ("02:00-02:30", "2027-03-28T00:00+01:00", "2027-03-29T02:00+02:00"),
        ("22:00-02:30", "2027-10-31T02:45+02:00", "2027-10-31T02:00+01:00"),
    ],
)
def test_hours_follow_the_local_clock(written, at, opens):
    found = hours.parse([written], "Europe/Berlin").opens_at(datetime.fromisoformat(at).timestamp())
    assert found == (opens and datetime.fromisoformat(opens).timestamp())


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Santiago", "2027-04-02"),
        ("America/Santiago", "2027-09-03"),
        ("Australia/Lord_Howe", "2027-04-02"),
        ("Australia/Lord_Howe", "2027-10-01"),
    ],
)
def test_the_opening_is_the_first_time_that_a_clock_shows_within_the_hours(zone, day):
    allowed = hours.parse(["Sat 23:15-00:30", "Sun 01:45-02:15"], zone)
    start, expected = int(datetime.fromisoformat(f"{day}T00:00Z").timestamp()), None
    for moment in range(start + 12 * 86_400, start, -900):
        shown = f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%u %H:%M}"
        if "6 23:15" <= shown < "7 00:30" or "7 01:45" <= shown < "7 02:15":
            expected = moment
        if expected:
            assert (allowed.opens_at(moment) or moment) == expected
    assert expected < start + 3 * 86_400
