"""What a preview has found, as text for a terminal and as HTML for a notebook."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pyarrow as pa
from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from airflow_tfrecord.schema.privacy import PRIVATE, overlaps
from airflow_tfrecord.statistics.display import shortened

_SAMPLE = "Nothing was stored. The types come from a sample, and the whole input may give other ones."
_ROWS_SHOWN, _LONGEST_CELL, _ITEMS_SHOWN = 5, 40, 8
# A title, the names of some columns, and rows. A list has no names.
_Section = tuple[str, list[str], list[list[str]]]


@dataclass(frozen=True)
class SplitPreview:
    """The examples that a split has in the sample, and estimates for the whole. None is not known."""

    sampled: int
    share: float | None
    num_examples: int | None
    num_bytes: int | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Preview:
    """
    What a spec makes of a sample.

    :param features: The type of each, in words.
    :param table: The examples, as ``read_table`` would give them.
    :param changes: How the schema differs from that of the version before.
    :param doubts: Those that would stop the build.
    :param private: The columns whose values are in the ``table``, and are not shown.
    """

    features: dict[str, str]
    splits: dict[str, SplitPreview]
    table: pa.Table
    notes: list[str]
    changes: list[str]
    doubts: list[str]
    private: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        console = Console(file=(text := io.StringIO()), width=10_000, color_system=None)
        for title, names, rows in self._sections():
            table = Table(
                *(Column(Text(name)) for name in names),
                box=None,
                show_header=bool(names),
                padding=(0, 0, 0, 2),
            )
            for row in rows:
                table.add_row(*map(Text, row))
            console.print(Text(title), table)
        return "\n".join([*map(str.rstrip, text.getvalue().splitlines()), _SAMPLE])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)

        sections = (
            f"<h4>{title}</h4><table><tr>{line('th', names)}</tr>"
            + "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
            + "</table>"
            for title, names, rows in self._sections()
        )
        return f"<div>{''.join(sections)}<p>{_SAMPLE}</p></div>"

    def _sections(self) -> Iterator[_Section]:
        splits = [
            [
                name,
                f"{split.sampled:,}",
                "unknown" if split.share is None else f"{split.share:.0%}",
                "unknown" if split.num_examples is None else f"about {split.num_examples:,}",
                "unknown" if split.num_bytes is None else f"about {decimal(split.num_bytes)}",
            ]
            for name, split in self.splits.items()
        ]
        rows = [
            [PRIVATE if overlaps(name, self.private) else _cell(value) for name, value in row.items()]
            for row in self.table.slice(0, _ROWS_SHOWN).to_pylist()
        ]
        yield "Features", [], [[_cell(name), kind] for name, kind in self.features.items()]
        yield "Splits", ["split", "in the sample", "share", "examples", "size"], splits
        yield "Some rows", list(map(_cell, self.table.column_names)), rows
        lists = {
            "Notes": self.notes,
            "Changes": self.changes,
            "Doubts that would stop the build": self.doubts,
        }
        yield from ((title, [], [[line] for line in lines]) for title, lines in lists.items() if lines)


def _cell(value: Any) -> str:
    if isinstance(value, bytes):
        return f"({decimal(len(value))})"
    if isinstance(value, list | dict):
        items = value if isinstance(value, list) else [f"{name}: {_cell(own)}" for name, own in value.items()]
        value = f"[{', '.join(map(_cell, items[:_ITEMS_SHOWN]))}{', …' * bool(items[_ITEMS_SHOWN:])}]"
    text = "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
    text = shortened(text, _LONGEST_CELL)
    return text if text.isprintable() else repr(text)[1:-1]
