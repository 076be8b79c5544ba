"""Times as microseconds since 1970 in UTC."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta

from cropcube_catalog.errors import CatalogError

EARLIEST, LATEST, DAY = -(2**62), 2**62, 86_400 * 10**6
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

When = str | int | date | None


def instant(text: object) -> int | None:
    """None unless it is an ISO date or time. A time with no zone is in UTC."""
    try:
        return _micro(datetime.fromisoformat(text.upper())) if isinstance(text, str) else None
    except (ValueError, OverflowError):
        return None


def interval(when: When | tuple[When, When] | list[When]) -> tuple[int, int]:
    """The first and last instant of a year, month, day or time, or of START/END.

    Either end may be open: empty, `..` or None.
    """
    ends = list(when) if isinstance(when, tuple | list) else str(when).split("/")
    try:
        if len(ends) not in (1, 2):
            raise ValueError
        start, end = _span(ends[0])[0], _span(ends[-1])[1]
    except (ValueError, OverflowError):
        raise CatalogError(
            f"the datetime {when!r} is not understood; write for example 2021, 2021-07, "
            "2021-07-15T12:00:00Z, 2019/2021-06-30 or 2020/.."
        ) from None
    if start > end:
        raise CatalogError(f"the datetime {when!r} ends before it starts; swap its ends")
    return start, end


def _span(when: When) -> tuple[int, int]:
    text = "" if when is None else str(when).strip()
    if text in ("", ".."):
        return EARLIEST, LATEST
    if not re.fullmatch(r"\d{4}(-\d\d?){0,2}", text):
        if (time := instant(text)) is None or not re.search("[Tt ]", text):
            raise ValueError
        return time, time
    year, *rest = map(int, text.split("-"))
    first = datetime(year, rest[0] if rest else 1, rest[1] if rest[1:] else 1, tzinfo=UTC)
    month = rest[0] if rest else 12
    last = first if rest[1:] else first.replace(month=month, day=monthrange(year, month)[1])
    return _micro(first), _micro(last) + DAY - 1


def _micro(time: datetime) -> int:
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
