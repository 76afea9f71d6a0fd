"""Text from data, made safe for a terminal."""


def printable(text: str) -> str:
    """Escape the control characters, so that no name or value can send a command to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
