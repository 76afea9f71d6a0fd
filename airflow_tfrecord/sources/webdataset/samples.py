"""Reading a tar shard as a stream. No member is ever written to disk, whatever its name."""

import io
import json
import re
import tarfile
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.media.images import check_whole, opened
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Encoders
from airflow_tfrecord.sources.batching import batch_examples
from airflow_tfrecord.sources.files.finding import is_litter
from airflow_tfrecord.sources.files.opening import codec_of, open_range
from airflow_tfrecord.sources.image_folder import ImageFolder
from airflow_tfrecord.sources.rows import Count, Read
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES

# The key ends at the first dot of the last part.
_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_METADATA = re.compile(r"__[^/]*__($|/)")
_PARSERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("cls", "cls2", "class", "count", "index", "inx", "id"), int),
    **dict.fromkeys(("txt", "text", "transcript"), lambda data: data.decode("utf-8-sig")),
    **dict.fromkeys(("json", "jsn"), json.loads),
    "npy": lambda data: np.lib.format.read_array(io.BytesIO(data), allow_pickle=False),
}


class _Member(NamedTuple):
    name: str
    key: str
    suffix: str
    # None if it is past the limit.
    data: bytes | None


class _StrictInfo(tarfile.TarInfo):
    """Python takes a header that is damaged or cut off for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        has_ended, archive.has_ended = getattr(archive, "has_ended", False), False
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            # That is a block of zeros. Another archive may follow, where shards were joined end to end.
            archive.has_ended = type(error).__name__ == "EOFHeaderError"
            if archive.has_ended or (has_ended and type(error).__name__ == "EmptyHeaderError"):
                raise
            raise tarfile.ReadError(error) from None


def read_samples(unit: Unit, encoders: Encoders) -> Iterator[Read]:
    """Yield a shard's samples, with their names as keys."""
    passed_over, seen = list[str](), set[str]()
    groups = groupby(_members(unit, passed_over), lambda member: member.key)
    samples = (_sample(_first_use(key, seen, unit), members, encoders) for key, members in groups)
    yield from batch_examples(samples, Spelling(), {}, keyed=True)
    yield Count("Passed over # members of the shards that are links, or have no suffix.", len(passed_over))


def _first_use(key: str, seen: set[str], unit: Unit) -> str:
    if key in seen:
        raise BadInputError(
            f"In {unit.path}, the members of {key} are not next to each other. Write it with tar --sort=name."
        )
    seen.add(key)
    return key


def _members(unit: Unit, passed_over: list[str]) -> Iterator[_Member]:
    codec = "gzip" if unit.name.lower().endswith(".tgz") else codec_of(unit.name)
    try:
        with (
            open_range(unit, codec) as stream,
            tarfile.open(fileobj=stream, mode="r|*", tarinfo=_StrictInfo, ignore_zeros=True) as tar,
        ):
            while info := tar.next():
                # Python would keep the header of every member.
                tar.members.clear()  # type: ignore[attr-defined]
                parts = [part for part in info.name.split("/") if part not in (".", "..")]
                if info.isdir() or _METADATA.match(info.name) or any(map(is_litter, parts)):
                    continue
                if not (named := _NAME.fullmatch(info.name)) or not info.isreg():
                    passed_over.append(info.name)
                    continue
                file = tar.extractfile(info) if info.size <= MAX_RECORD_BYTES else None
                yield _Member(info.name, named[1], named[2].lower(), file.read() if file else None)
    except tarfile.TarError as error:
        raise BadInputError(f"{unit.path} is cut off, damaged or not a tar file: {error}.") from None


def _sample(key: str, members: Iterator[_Member], encoders: Encoders) -> Any:
    """Return the key and the features, or else what is wrong with which member."""
    features: dict[str, Any] = {}
    size = 0
    for name, _, suffix, data in members:
        try:
            if suffix in features:
                raise InvalidValueError("is in the shard twice")
            if data is None or (size := size + len(data)) > MAX_RECORD_BYTES:
                raise InvalidValueError(
                    f"makes its sample larger than the limit of {MAX_RECORD_BYTES:,} bytes"
                )
            value = _value(suffix, data)
            features[suffix] = encoders[suffix](value) if suffix in encoders else value
        except InvalidValueError as error:
            return InvalidValueError(f"{name} {error}")
    return key, features


def _value(suffix: str, data: bytes) -> Any:
    if ImageFolder.is_named_like(f".{suffix}"):
        with opened(data) as image:
            check_whole(data, image)
    kind = suffix.rpartition(".")[2]
    try:
        return _PARSERS[kind](data) if kind in _PARSERS else data
    except Exception as error:
        # NumPy reads a damaged header with Python's own tokenizer, and allocates whatever shape it finds.
        raise InvalidValueError(f"cannot be read as {kind} ({error})") from None
