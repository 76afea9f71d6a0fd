"""Text from data, made safe for a terminal."""

import sys
from collections.abc import Sequence


def printable(text: str) -> str:
    """Escape the control characters, so that no name or value can send a command to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def print_table(title: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows, if there are any. A header may start with ``>`` for numbers, or ``=`` never to wrap."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(
            text.lstrip(">="),
            justify="right" if text[:1] == ">" else "left",
            no_wrap=text[:1] in (">", "="),
            overflow="fold",
        )
        for text in headers
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, title=Text(printable(title), "bold") or None, title_justify="left"
    )
    for row in rows:
        table.add_row(*(Text(printable(cell).replace("\n", "\\n")) for cell in row))
    if rows:
        # A pipe has no width, and lines that are whole are easier to search.
        Console(highlight=False, width=None if sys.stdout.isatty() else 200).print(table)
