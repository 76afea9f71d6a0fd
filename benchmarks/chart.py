"""The chart of the results: a bar for how many times faster each case is than its peer."""

from collections.abc import Sequence
from html import escape

_LEFT, _WIDTH, _ROW = 500, 280, 26
_STYLE = (
    "text{font:13px system-ui,sans-serif;fill:#1a2130}rect{fill:#3b8beb}path{stroke:#e8590c;stroke-width:2}"
    "@media(prefers-color-scheme:dark){text{fill:#e6ebf4}}"
)


def chart(rows: Sequence[tuple[str, float, float]]) -> str:
    """Draw (title, ratio, target) rows as SVG."""
    scale = _WIDTH / max(max(ratio, target) for _, ratio, target in rows)
    parts = [f'<text x="{_LEFT}" y="16">Times faster. The orange mark is the target.</text>']
    for index, (title, ratio, target) in enumerate(rows, 1):
        y = index * _ROW
        parts += [
            f'<text x="{_LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{ratio * scale:.1f}" height="18" rx="2"/>',
            f'<path d="M{_LEFT + target * scale:.1f} {y - 2}v22"/>',
            f'<text x="{_LEFT + max(ratio, target) * scale + 8:.1f}" y="{y + 14}">{ratio:.1f}</text>',
        ]
    size = f'width="{_LEFT + _WIDTH + 50}" height="{(len(rows) + 1) * _ROW}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{_STYLE}</style>', *parts, "</svg>\n"]
    )
