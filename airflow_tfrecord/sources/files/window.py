"""A rolling window of date partitions, to use as a source's path."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase
from typing import ClassVar

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.units import InputFile
from airflow_tfrecord.spec.arguments import FLAG, PATH, TEXT, require
from airflow_tfrecord.spec.templates import Templated, is_template
from airflow_tfrecord.storage.location import Location

_DATE = re.compile(r"\{date(?::([^{}]+))?\}")


@dataclass(frozen=True, repr=False)
class Window(Templated):
    """
    The partitions of the ``days`` up to and including ``end``.

    :param path: A file, folder or glob with ``{date}``, or a form such as ``{date:%Y/%m/%d}``, in it.
    :param end: The last day, usually ``"{{ ds }}"``.
    :param days: The length of the window.
    :param allow_gaps: Pass over days without files, instead of failing.
    :param marker: A file such as ``"_SUCCESS"`` in each day's folder, without which that day is a gap.
        By default that one is needed if any day has it.
    :param empty_is_gap: Take a day whose files have no rows for a gap. Otherwise the summary only names it.
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    end: str | date
    days: int
    allow_gaps: bool = False
    marker: str | None = None
    empty_is_gap: bool = False

    templated_fields: ClassVar[tuple[str, ...]] = ("path", "end", "marker")

    def __post_init__(self) -> None:
        require(self, path=PATH, allow_gaps=FLAG, marker=TEXT, empty_is_gap=FLAG)
        if self.marker == "":
            raise InvalidSpecError("A window's marker must be a file's name, such as \"_SUCCESS\".")
        if type(self.days) is not int or not 1 <= self.days <= 36_600:
            raise InvalidSpecError(
                f"A window's days must be a whole number from 1 to 36,600, not {self.days!r}."
            )
        if not is_template(self.path) and not _DATE.search(str(self.path)):
            raise InvalidSpecError(f'The window\'s path "{self.path}" needs {{date}} where the day goes.')
        if not is_template(self.end):
            self._last_day()

    def find(
        self, conn_id: str | None, hidden: Callable[[str], bool]
    ) -> tuple[Location, list[InputFile], list[str]]:
        """Return the root, the files and a note on any gaps. A file keeps its name as the window moves."""
        from airflow_tfrecord.sources.files.completeness import MARKER, unfinished, writers_traces
        from airflow_tfrecord.sources.files.finding import find_files, is_hidden

        root, days = self._days(conn_id)
        # The markers first: files that were listed before one was there might not be all.
        markers = root.each(lambda day: self._marker_of(root, root.at(days[day]), day), days)
        marked = dict(
            zip(days, root.each(lambda marker: bool(marker and marker.stat()), markers), strict=True)
        )
        needs_marker, marker_urls = (
            self.marker or any(marked.values()),
            {marker.url for marker in markers if marker},
        )

        def files_at(day: date) -> list[InputFile]:
            if needs_marker and not marked[day]:
                return []
            try:
                folder, files = find_files(root.at(days[day]), is_hidden, hidden)
            except MissingInputError:
                return []
            names = (
                writers_traces(folder, files) if self._is_glob and folder != root else [f.name for f in files]
            )
            if unfinished(folder, names, []):
                return []
            urls = ((file, (folder / file.name).url) for file in files)
            return [
                InputFile(root.relative(url), f.size, f.identity) for f, url in urls if url not in marker_urls
            ]

        found = dict(zip(days.values(), root.each(files_at, days), strict=True))
        gaps = [root.relative(path) for path, files in found.items() if not files]
        lacking = f"no {self.marker or MARKER}" if needs_marker else "no finished one"
        if len(gaps) == len(days) or (gaps and not self.allow_gaps):
            raise MissingInputError(
                f"No input file, or {lacking}, was found in {root} at {_some(gaps)}.",
                is_absent=len(gaps) == len(days),
            )
        files = list(dict.fromkeys(file for files in found.values() for file in files))
        return root, files, [f"The window has no files, or {lacking}, at {_some(gaps)}."] if gaps else []

    @property
    def _is_glob(self) -> bool:
        return bool(re.search(r"[*?\[]", str(self.path)))

    def _notes_on_empty_days(self, has_rows: Mapping[str, bool]) -> list[str]:
        """Name the days whose files have no rows, or refuse them. ``has_rows`` is by the files' names."""
        root, days = self._days(None)
        names, empty = sorted(has_rows), []
        for day in map(root.relative, days.values()) if not all(has_rows.values()) else ():
            start = re.split(r"[*?\[]", day, maxsplit=1)[0]
            near = names[bisect_left(names, start) : bisect_left(names, f"{start}\U0010ffff")]
            own = [name for name in near if fnmatchcase(f"{name}/", f"{day.replace('**/', '*')}/*")]
            empty += [day] * (bool(own) and not any(map(has_rows.get, own)))
        if empty and self.empty_is_gap and not (self.allow_gaps and any(has_rows.values())):
            message = f"The files in {root} at {_some(empty)} have no rows."
            raise MissingInputError(message, is_absent=not any(has_rows.values()))
        return [f"The window has files but no rows at {_some(empty)}."] if empty else []

    def _days(self, conn_id: str | None) -> tuple[Location, dict[date, str]]:
        """Return the root, and each day's path. Of days that share one, the last stands for all."""
        pattern = Location.parse(self.path, conn_id)
        root = pattern.at(re.split(r"[*?\[]|\{date", pattern.url, maxsplit=1)[0]).parent
        days = [self._last_day() - timedelta(days=back) for back in reversed(range(self.days))]
        return root, {day: path for path, day in {_dated(pattern.url, day): day for day in days}.items()}

    def _marker_of(self, root: Location, path: Location, day: date) -> Location | None:
        """A day's folder is its path, or what comes before any wildcard, or the folder of its one file."""
        literal = re.split(r"[*?\[]", path.url, maxsplit=1)[0]
        folder = path.at(literal).parent if literal != path.url or path.stat() else path
        if self.marker is None:
            return None if folder == root else folder / "_SUCCESS"
        if folder == root and not _DATE.search(str(self.marker)):
            raise InvalidSpecError(
                f"The days of the window share the folder {root}, so one {self.marker} would stand for all. "
                'Put the day into its name, as in marker="{date}.done".'
            )
        return folder / _dated(str(self.marker), day)

    def _last_day(self) -> date:
        try:
            return datetime.fromisoformat(str(self.end)).date()
        except ValueError:
            raise InvalidSpecError(
                f'A window\'s end must be a date such as "2026-01-31", not {self.end!r}.'
            ) from None


def _dated(pattern: str, day: date) -> str:
    return _DATE.sub(lambda field: format(day, field[1] or ""), pattern)


def _some(days: list[str]) -> str:
    return ", ".join(days[:5]) + (f" and {len(days) - 5:,} more" if days[5:] else "")
