"""What shows only while values are encoded, and is counted for the summary of the build."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto


class Finding(StrEnum):
    """A way in which a stored image reads otherwise than a viewer shows it."""

    DEEP = auto()
    DEEP_COLOUR = auto()
    ROTATED = auto()
    ALPHA = auto()
    ANIMATED = auto()
    PALETTE_IDS = auto()
    PALETTE_GREYS = auto()

    def at(self, path: str) -> str:
        """Return what it is counted under for a feature."""
        return f"{self} {path}"


Findings = Counter[str]

_NOTES = {
    Finding.DEEP: (
        "with 16 bits to a channel, read as 8 bits. To keep them all, declare "
        "tfds.features.Image(shape=(None, None, 1), dtype=np.uint16), with 3 in place of 1 for colour"
    ),
    Finding.DEEP_COLOUR: "with 16-bit colour, cut to 8 bits. Only a PNG file keeps it",
    Finding.ROTATED: "rotated or mirrored by an EXIF tag, read as stored and not upright, as TFDS does",
    Finding.ALPHA: "with an alpha channel, read without it. To keep it, declare an Image with 4 channels",
    Finding.ANIMATED: "animated, of which only the first frame is read",
    Finding.PALETTE_IDS: "with a palette, stored as its indexes. For its colours, declare 3 channels",
    Finding.PALETTE_GREYS: "with a palette, read as grey levels and not as its indexes",
}


def total_of(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Add up what was counted in several places."""
    return dict(sum(map(Findings, parts), Findings()))


def notes_on(findings: Mapping[str, int]) -> list[str]:
    """Write a note for each kind of finding in each feature."""
    notes = []
    for name, count in sorted(findings.items()):
        finding, _, path = name.partition(" ")
        notes.append(f'"{path}" has {count:,} image{"s" * (count > 1)} {_NOTES[Finding(finding)]}.')
    return notes
