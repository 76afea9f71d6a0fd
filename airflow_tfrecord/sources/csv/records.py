"""Where CSV records end. A line break ends one only outside quotes."""

import numpy as np
from numpy.typing import NDArray

_QUOTE, _SPACE = b'" '


def quote_edges(data: bytes, delimiter: str, *, spaced: bool = False) -> NDArray[np.intp]:
    """
    Return the positions of the quotes that open and close quoted text. ``data`` starts with a record.

    In a ``spaced`` file, a space follows each delimiter.
    """
    if b'"' not in data:
        return np.empty(0, np.intp)
    octets = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(octets == _QUOTE)
    before = octets[quotes - 1]
    starts_cell = _is_one_of(before, f"{delimiter}\r\n") | (quotes == 0)
    if spaced:
        starts_cell |= (
            (before == _SPACE) & (quotes > 1) & (octets[np.maximum(quotes - 2, 0)] == ord(delimiter))
        )
    if (starts_cell | (before == _QUOTE))[::2].all():
        return quotes
    # Some quote is an ordinary character in the middle of a cell, as in: 5" pipe
    edges: list[int] = []
    for position, opens in zip(quotes.tolist(), starts_cell.tolist(), strict=True):
        if len(edges) % 2 or opens or (edges and edges[-1] == position - 1):
            edges.append(position)
    return np.array(edges, np.intp)


def last_record_end(data: bytes, edges: NDArray[np.intp]) -> int:
    """Return the length of the whole records at the start of ``data``."""
    stop = len(data)
    newline, carriage_return = stop, stop
    while True:
        # Each search goes on from where it last stopped, so that the loop stays linear.
        newline = newline if newline < stop else data.rfind(b"\n", 0, stop)
        carriage_return = carriage_return if carriage_return < stop else data.rfind(b"\r", 0, stop)
        position = max(newline, carriage_return)
        passed = int(edges.searchsorted(position))
        if passed % 2 == 0:
            return position + 1
        stop = int(edges[passed - 1])


def misplaced_quote(data: bytes, edges: NDArray[np.intp], delimiter: str) -> int | None:
    """Return where a quoted text starts that never ends, or that its cell goes on after."""
    closing = edges[1::2]
    closing = closing[closing < len(data) - 1]
    wrong = np.flatnonzero(~_is_one_of(np.frombuffer(data, np.uint8)[closing + 1], f'{delimiter}\r\n"'))
    if len(wrong):
        return int(edges[2 * wrong[0]])
    return int(edges[-1]) if len(edges) % 2 else None


def without_spaces(data: bytes, edges: NDArray[np.intp], delimiter: str) -> bytes:
    """Take out the space after each delimiter."""
    octets = np.frombuffer(data, np.uint8)
    spaces = np.flatnonzero((octets[1:] == _SPACE) & (octets[:-1] == ord(delimiter))) + 1
    return np.delete(octets, spaces[edges.searchsorted(spaces) % 2 == 0]).tobytes()


def _is_one_of(octets: NDArray[np.uint8], characters: str) -> NDArray[np.bool_]:
    table = np.zeros(256, np.bool_)
    table[list(characters.encode())] = True
    return table[octets]
