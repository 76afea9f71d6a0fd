"""A rolling window of date partitions, to use as a source's path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime, timedelta
from typing import ClassVar

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.units import InputFile
from airflow_tfrecord.spec.arguments import FLAG, PATH, require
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
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    end: str | date
    days: int
    allow_gaps: bool = False

    templated_fields: ClassVar[tuple[str, ...]] = ("path", "end")

    def __post_init__(self) -> None:
        require(self, path=PATH, allow_gaps=FLAG)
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
        from airflow_tfrecord.sources.files.finding import find_files

        pattern = Location.parse(self.path, conn_id)
        root = pattern.at(re.split(r"[*?\[]|\{date", pattern.url, maxsplit=1)[0]).parent
        days = [self._last_day() - timedelta(days=back) for back in reversed(range(self.days))]

        def path_of(day: date) -> str:
            return _DATE.sub(lambda field: format(day, field[1] or ""), pattern.url)

        def files_at(path: str) -> list[InputFile]:
            try:
                folder, files = find_files(root.at(path), hidden)
            except MissingInputError:
                return []
            return [InputFile(root.relative((folder / f.name).url), f.size, f.identity) for f in files]

        # With monthly partitions, several days have one path.
        paths = list(dict.fromkeys(map(path_of, days)))
        found = dict(zip(paths, root.each(files_at, paths), strict=True))
        gaps = [root.relative(path) for path, files in found.items() if not files]
        listed = ", ".join(gaps[:5]) + (f" and {len(gaps) - 5:,} more" if gaps[5:] else "")
        if len(gaps) == len(paths) or (gaps and not self.allow_gaps):
            raise MissingInputError(
                f"No input file was found in {root} at {listed}.", is_absent=len(gaps) == len(paths)
            )
        files = list(dict.fromkeys(file for files in found.values() for file in files))
        return root, files, [f"The window has no files at {listed}."] if gaps else []

    def _last_day(self) -> date:
        try:
            return datetime.fromisoformat(str(self.end)).date()
        except ValueError:
            raise InvalidSpecError(
                f'A window\'s end must be a date such as "2026-01-31", not {self.end!r}.'
            ) from None
