"""Input that is visibly not all there: its writer has not finished, or its set of shards has holes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from airflow_tfrecord.errors import BadInputError, MissingInputError
from airflow_tfrecord.sources.files.finding import some_names
from airflow_tfrecord.sources.units import InputFile
from airflow_tfrecord.storage.location import Location

MARKER = "_SUCCESS"
# A file that is only called scratch.tmp is nobody's copy.
_BEING_COPIED = re.compile(
    r"(?i)(\.(_copying_|part|partial|filepart|crdownload|download|inprogress|opdownload)|(\.\w+|\d)\.tmp)$"
)
# Hugging Face ends each shard's name in a hash of its own.
_SHARD = re.compile(r"(.*?)(\d+)-of-(\d+)(?:-[0-9a-f]{16})?([^/]*)", re.DOTALL)


def unfinished(root: Location, names: Sequence[str], data: Sequence[InputFile]) -> str | None:
    """Say what shows that a folder is still being written, from the ``names`` of all files below it."""
    marked = {name.removesuffix(MARKER) for name in names if name.rpartition("/")[2] == MARKER}

    def is_vouched_for(folder: str) -> bool:
        return any(
            folder[:end] in marked for end in range(len(folder) + 1) if folder[end - 1 : end] in ("", "/")
        )

    for name in names:
        folder, is_temporary, _ = f"/{name}".partition("/_temporary/")
        if is_temporary and f"{folder}/"[1:] not in marked:
            written = root / name.partition("_temporary/")[0] if folder else root
            return f"{written} has _temporary, and no {MARKER}"
        if not is_temporary and _BEING_COPIED.search(name):
            return f"{root / name} is still being copied"
    # Folders at one depth have one writer, which marks each when it is done.
    depths = {folder.count("/") for folder in marked}
    for folder in sorted({file.name[: file.name.rfind("/") + 1] for file in data}) if marked else ():
        if folder.count("/") in depths and not is_vouched_for(folder):
            return f"{root / folder.rstrip('/')} has no {MARKER}, as the folders beside it do"
    return None


def writers_traces(root: Location, files: Sequence[InputFile]) -> list[str]:
    """Name what writers have left in the folders of the files that a glob has found."""
    folders = ["", *sorted({file.name[: file.name.rfind("/") + 1] for file in files} - {""})]

    endings = tuple({f".{file.name.rpartition('.')[2]}" for file in files})

    def traces(folder: str) -> list[str]:
        place = root / folder.rstrip("/") if folder else root
        beside, folders = place.store.children(place.url)
        names = [place.relative(file.url) for file in beside]
        copies = [n for n in names if _BEING_COPIED.search(n) and n.rpartition(".")[0].endswith(endings)]
        is_written = (place / "_temporary").url in folders and (place / "_temporary").has_files()
        return [
            folder + name for name in [*copies, *[MARKER] * (MARKER in names), *["_temporary/"] * is_written]
        ]

    return [name for names in root.each(traces, folders) for name in names]


def check_shards(root: Location, files: Sequence[InputFile]) -> None:
    """Refuse shards named like ``00000-of-00004`` whose set has holes, or is mixed with another."""
    sets: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for file in files:
        if found := _SHARD.fullmatch(file.name):
            sets[found[1], found[4]].setdefault(int(found[3]), file.name)
    listings = {
        folder: (root / folder if folder else root).files()
        for folder in {prefix.rpartition("/")[0] for prefix, _ in sets}
    }
    for (prefix, suffix), counts in sets.items():
        if len(counts) > 1:
            raise BadInputError(
                f"{root} has shards of two sets, such as {' and '.join(islice(counts.values(), 2))}, so one "
                "is probably left from an earlier run. Give a glob for one, or set allow_missing_shards "
                "to read both."
            )
        [(count, name)], (folder, _, start) = counts.items(), prefix.rpartition("/")
        # A glob may pick some shards on purpose, so only those that do not exist count as missing.
        there = [each for each in map(_SHARD.fullmatch, listings[folder]) if each]
        numbers = {
            int(each[2]): len(each[2])
            for each in there
            if (each[1], int(each[3]), each[4]) == (start, count, suffix)
        }
        first, digits = int(count in numbers and 0 not in numbers), max(numbers.values(), default=1)
        if missing := list(
            islice((f"{n:0{digits}}" for n in range(first, first + count) if n not in numbers), 6)
        ):
            raise MissingInputError(
                f"{root} lacks shards of the set of {count} that {name} belongs to: "
                f"{some_names(missing, most=5)}. To read the rest alone, set allow_missing_shards."
            )
