"""Seasons as people write them, and the dates that they mean in a given year."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise

# An end before its start is taken to cross New Year up to this length, about four months.
# Anything longer is as likely to be a growing season typed backwards.
_LONGEST_IMPLIED_CROSSING = timedelta(days=125)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LEAP_YEAR = 2004


@dataclass(frozen=True, order=True)
class Day:
    """A day of the job's year (`year` 0) or of the year before (`year` -1)."""

    year: int
    month: int
    day: int

    @classmethod
    def parse(cls, text: str) -> "Day":
        """Read `04-01`, `4/1`, `Apr 1`, `1 April` or `4月1日`, after an optional `prev`."""
        rest = text.strip().lower()
        year = -1 if rest.startswith("prev") else 0
        numbers = [int(number) for number in re.findall(r"\d+", rest)]
        named = [number for number, name in enumerate(MONTHS, 1) if name in rest]
        if any(number > 999 for number in numbers):
            raise ValueError(f"{text!r} has a year; write it as MM-DD and put the year in `years`")
        if "." in rest and not named and len(set(numbers)) == 2 and max(numbers) <= 12:
            raise ValueError(f"{text!r} could be day.month or month.day; write it as MM-DD")
        try:
            month, day = named + numbers
            date(_LEAP_YEAR, month, day)
        except ValueError:
            raise ValueError(f"{text!r} is not a day; write it as MM-DD, such as 04-01") from None
        return cls(year, month, day)

    def of(self, year: int) -> date:
        year += self.year
        return date(year, self.month, min(self.day, calendar.monthrange(year, self.month)[1]))

    def __str__(self) -> str:
        return f"{self.month:02d}-{self.day:02d}"


@dataclass(frozen=True, order=True)
class Period:
    """A run of days, both ends included."""

    start: date
    end: date

    def __contains__(self, day: date) -> bool:
        return self.start <= day <= self.end

    def __str__(self) -> str:
        return f"{self.start}/{self.end}"


Season = tuple[tuple[Day, Day], ...]


def parse_season(pairs: Sequence[Sequence[str]]) -> Season:
    """Check `[start, end]` pairs. A season belongs to the year in which it ends.

    Raises ValueError for reversed dates, and for periods repeated or out of order.
    """
    if not pairs or any(not isinstance(pair, list | tuple) or len(pair) != 2 for pair in pairs):
        raise ValueError('write periods as pairs, such as [["04-01", "06-20"], ["07-01", "10-15"]]')
    season: list[tuple[Day, Day]] = []
    for first, last in pairs:
        start, end = Day.parse(str(first)), Day.parse(str(last))
        if end < start:
            earlier = replace(start, year=-1)
            length = end.of(_LEAP_YEAR) - earlier.of(_LEAP_YEAR)
            if end < earlier or length > _LONGEST_IMPLIED_CROSSING:
                raise ValueError(
                    f"the period {first} to {last} ends before it starts; swap the reversed dates, "
                    f'or write "prev {start}" if it starts in the year before'
                )
            season = [(replace(a, year=-1), replace(b, year=-1)) for a, b in season]
            start = earlier
        season.append((start, end))
    for (before, _), (after, _) in pairwise(season):
        if after <= before:
            raise ValueError(
                f"the period from {after} does not start after the one from {before}; list periods "
                'in order, and mark days of the year before as in "prev 10-01"'
            )
    return tuple(season)


def growing_season(latitude: float) -> Season:
    """Seven months: April to October in the north, October to April in the south."""
    months = range(3, 10) if latitude >= 0 else range(-3, 4)
    return tuple(
        (
            Day(year, month + 1, 1),
            Day(year, month + 1, calendar.monthrange(_LEAP_YEAR, month + 1)[1]),
        )
        for year, month in (divmod(index, 12) for index in months)
    )


def periods_in(season: Season, year: int) -> tuple[Period, ...]:
    """The season's dates. An end on 28 February takes in the leap day, so that none is lost."""
    starts = {start for start, _ in season}

    def last(end: Day) -> Day:
        leap_day = replace(end, day=29)
        return leap_day if (end.month, end.day) == (2, 28) and leap_day not in starts else end

    return tuple(Period(start.of(year), last(end).of(year)) for start, end in season)


def regular_periods(span: Period, days: int) -> tuple[Period, ...]:
    """Slots of `days` days from the span's start. The last is cut at the span's end."""
    starts = (span.start + timedelta(n) for n in range(0, (span.end - span.start).days + 1, days))
    return tuple(Period(start, min(start + timedelta(days - 1), span.end)) for start in starts)


def day_pairs(periods: Sequence[Period]) -> tuple[tuple[str, str], ...]:
    """Periods as the MM-DD pairs that a model records."""
    return tuple((f"{period.start:%m-%d}", f"{period.end:%m-%d}") for period in periods)
