"""Dates and times as people write them, as microseconds since 1970 in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.errors import InvalidSpecError

_TIME = (
    r"(?:(?:T|,?\s+)(?P<H>\d\d?)(?::(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?)?)?\s*(?P<p>[ap]m)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zH>\d\d):?(?P<zM>\d\d)?)?)?"
)
_NAME = r"(?P<name>[a-z]{3,9})\.?"
# Where `a` and `b` stand, either may be the day.
_DATES = (
    r"(?P<y>\d{4})[-/.](?P<m>\d\d)[-/.](?P<d>\d\d)",
    r"(?P<y>19\d\d|20\d\d)[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.](?P<y>\d{4})",
    r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<yy>\d\d)",
    r"(?P<a>\d\d)-(?P<b>\d\d)-(?P<yy>\d\d)",
    # No one writes a date with dots and the month first, so 10.13.14 is a version.
    r"(?P<a>\d\d)\.(?P<b>0\d|1[012])\.(?P<yy>\d\d)",
    rf"(?P<d>\d\d?)\.?[ /-]{_NAME},?[ /-](?:(?P<y>\d{{4}})|(?P<yy>\d\d))",
    rf"{_NAME} (?P<d>\d\d?),? (?P<y>\d{{4}})",
)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_dates(words: pa.Array, date_format: str | None) -> tuple[pa.Array, pa.Array]:
    """Read the words with the day first, and with the month first. What is no date that way is null."""
    day_first = month_first = pa.nulls(len(words), pa.int64())
    # Every date starts in one of these ways, and the full patterns take milliseconds to compile.
    if not date_format and pc.match_substring_regex(words, r"(?i)^(\d|[a-z]{3,9}\.? \d)").true_count == 0:
        return day_first, month_first
    # "10:00-11:00" is a span of time, and not a time in a zone.
    is_span = pc.match_substring_regex(words, r" \d\d?(:\d\d)? ?-\d|[+-](1[5-9]|[2-9]\d):\d\d$")
    if is_span.true_count and not date_format:
        words = pc.if_else(is_span, None, words)
    if date_format:
        day_first = month_first = pa.array([strptime(w, date_format) for w in words.to_pylist()], pa.int64())
    else:
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                iso = words.cast(pa.timestamp("us", zone)).cast(pa.int64())
                return iso, iso
    for date in _DATES:
        if max(day_first.null_count, month_first.null_count) == words.null_count:
            break
        parts = pc.extract_regex(words, rf"(?i)^{date}{_TIME}$")
        # The format has the last word on which way round day and month are.
        if parts.null_count < len(parts) and not (date_format and "<a>" in date):
            day_first = pc.coalesce(day_first, _microseconds(parts, day="a", month="b"))
            month_first = pc.coalesce(month_first, _microseconds(parts, day="b", month="a"))
    return day_first, month_first


def strptime(word: str | None, date_format: str) -> int | None:
    """Read one word in the user's format, or return None."""
    try:
        moment = datetime.strptime(word or "", date_format)
    except re.error:
        raise InvalidSpecError(
            f'The date_format "{date_format}" has one field twice. Minutes are %M.'
        ) from None
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _microseconds(parts: pa.Array, *, day: str, month: str) -> pa.Array:
    texts = {name: text.fill_null("") for name, text in zip(parts.type.names, parts.flatten(), strict=True)}

    def number(*names: str) -> NDArray[np.int64]:
        """Add up the named parts, of which one at most is there."""
        found = [pc.utf8_lpad(texts[name], 1, "0").cast(pa.int64()) for name in names if name in texts]
        return sum((part.to_numpy() for part in found), np.zeros(len(parts), np.int64))

    def equals(name: str, text: str) -> NDArray[np.bool_]:
        return pc.equal(pc.ascii_lower(texts[name]), text).to_numpy(zero_copy_only=False)

    years, months, days, hours = number("y", "yy"), number("m", month), number("d", day), number("H")
    if "yy" in texts:
        # The POSIX rule: 69 to 99 are in the 1900s.
        years = np.where(equals("yy", ""), years, years + np.where(years < 69, 2000, 1900))
    if "name" in texts:
        names = pa.array([*_MONTHS, *(name[:3] for name in _MONTHS), *[""] * 8, "sept"])
        found = pc.index_in(pc.ascii_lower(texts["name"]), names).fill_null(-1).to_numpy()
        months = np.where(found < 0, 0, found % 12 + 1)
    valid = parts.is_valid().to_numpy(zero_copy_only=False) & (hours <= np.where(equals("p", ""), 23, 12))
    hours = np.where(equals("p", ""), hours, hours % 12 + 12 * equals("p", "pm"))
    first = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    dates = first.astype("datetime64[D]") + (days - 1)
    valid &= (months >= 1) & (months <= 12) & (dates.astype("datetime64[M]") == first)
    valid &= (number("M") < 60) & (number("S") < 60)
    zone = (number("zH") * 60 + number("zM")) * np.where(equals("sign", "-"), -1, 1)
    seconds = ((dates.astype(np.int64) * 24 + hours) * 60 + number("M") - zone) * 60 + number("S")
    fraction = pc.utf8_rpad(texts["f"], 9, "0").cast(pa.int64()).to_numpy() // 1000
    return pa.array(seconds * 1_000_000 + fraction, mask=~valid)
