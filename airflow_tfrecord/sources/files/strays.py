"""Files beside the input: those that hold data which would be lost, and those that would be read twice."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.files.finding import some_names
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location

START_BYTES = 4096
# What writers keep beside their output.
_BOOKKEEPING = re.compile(
    r"(^|/)(_(temporary|delta_log|change_data|spark_metadata|symlink_format_manifest|logs)/"
    r"|_(SUCCESS|(common_)?metadata|(started|committed)_\w+)[^/]*$)"
)
# There may be very many of these, and their names are proof enough.
_OTHER_KINDS = re.compile(
    r"(?i)\.(jpe?g|png|bmp|gif|tiff?|webp|avif|svg|wav|flac|mp[34]|ogg|m4a|avi|mov|npy|pdf|md|rst|html?|xml|ya?ml"
    r"|py|sh|sql|ipynb|log|bak|pbtxt)$"
)
_ARCHIVE = re.compile(r"(?i)\.(gz|gzip|zst|zstd|bz2|xz|lzma|lz4|zip)$")


def is_bookkeeping(name: str) -> bool:
    """Tell a marker, a log or a temporary file of Spark and its kin."""
    return bool(_BOOKKEEPING.search(name))


def without_other_codec(name: str) -> str:
    """Take off the suffix of a compression that cannot be read here, such as Hadoop's."""
    return re.sub(r"(?i)\.(deflate|snappy|lzo|br|7z|rar|z)$", "", name)


def could_be_data(
    root: Location, others: Sequence[InputFile], first: InputFile, fits: Callable[[bytes, bytes], bool]
) -> list[InputFile]:
    """Return those files whose start ``fits`` that of the ``first`` of the input."""
    unclear = [file for file in others if file.size and not _OTHER_KINDS.search(file.name)]
    model, *starts = root.each(lambda file: _start_of(root, file), [first, *unclear]) if unclear else [b""]
    return [file for file, start in zip(unclear, starts, strict=True) if start.strip() and fits(start, model)]


def passed_over(root: Location, strays: Sequence[InputFile], read: Sequence[InputFile]) -> BadInputError:
    """Say that data would be left out."""
    suffix, *others = {file.name.rpartition("/")[2].rpartition(".")[2] for file in read}
    way = "move them away" if others else f'give a glob such as "{root}/**/*.{suffix}"'
    return BadInputError(
        f"{root} has files that look like data, but that would be left out for their names: "
        f"{some_names([file.name for file in strays])}. To read them, rename them or give a list of paths. "
        f"To leave them out, {way}."
    )


def check_archives(root: Location, files: Sequence[InputFile]) -> None:
    """Refuse a file beside a compressed copy of itself."""
    first: dict[str, str] = {}
    for file in files if any(_ARCHIVE.search(file.name) for file in files) else ():
        if (other := first.setdefault(_ARCHIVE.sub("", file.name), file.name)) != file.name:
            raise BadInputError(
                f"{root} has both {other} and {file.name}, so their rows would come twice. "
                "Give a glob that names only one of them."
            )


def _start_of(root: Location, file: InputFile) -> bytes:
    from airflow_tfrecord.sources.files.opening import codec_of, open_range

    with (
        suppress(BadInputError),
        open_range(Unit(file.name, root=root, files=(file,)), codec_of(file.name)) as stream,
    ):
        return stream.read(START_BYTES).removeprefix(b"\xef\xbb\xbf")
    return b""
