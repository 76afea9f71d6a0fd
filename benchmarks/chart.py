"""The chart of the results: a bar for how many times faster each case is than its peer."""

from collections.abc import Sequence
from html import escape

_LEFT, _WIDTH, _ROW = 500, 280, 26
_STYLE = (
    "text{font:13px system-ui,sans-serif;fill:#1a2130}rect{fill:#3b8beb}"
    "@media(prefers-color-scheme:dark){text{fill:#e6ebf4}}"
)


def chart(rows: Sequence[tuple[str, float]]) -> str:
    """Draw (title, ratio) rows as SVG."""
    scale = _WIDTH / max(ratio for _, ratio in rows)
    parts = [f'<text x="{_LEFT}" y="16">Times faster</text>']
    for index, (title, ratio) in enumerate(rows, 1):
        y = index * _ROW
        parts += [
            f'<text x="{_LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{ratio * scale:.1f}" height="18" rx="2"/>',
            f'<text x="{_LEFT + ratio * scale + 8:.1f}" y="{y + 14}">{ratio:.1f}</text>',
        ]
    size = f'width="{_LEFT + _WIDTH + 50}" height="{(len(rows) + 1) * _ROW}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{_STYLE}</style>', *parts, "</svg>\n"]
    )
