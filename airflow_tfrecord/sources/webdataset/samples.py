"""Reading a tar shard as a stream. No member is ever written to disk, whatever its name."""

import gzip
import io
import json
import re
import tarfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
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
from airflow_tfrecord.sources.rows import Count, Doubt, Read
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.storage.location import Location

# The key ends at the first dot of the last part.
_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_METADATA = re.compile(r"__[^/]*__($|/)")
_DOTTED = (
    "{} has the members {} and {}. A sample's name ends at its first dot, so all that follows would be "
    "the name of a feature. If each is a sample of its own, take the other dots out of their names."
)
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


class _Suffixes:
    """Looks for two members whose names seem to have a dot of their own, which then ends their key."""

    def __init__(self) -> None:
        self.odd: tuple[str, str] | None = None
        self._before: dict[str, str] = {}

    def noting(self, members: Iterable[_Member]) -> Iterator[_Member]:
        own: dict[str, str] = {}
        for member in members:
            own.setdefault(member.suffix.removesuffix(".gz").rpartition(".")[0], member.name)
            yield member
        # What stands between the key and the format has no digits if it is a part's name, as "left" is.
        if "" not in own and any(map(str.isdigit, "".join(own))):
            names = [*own.values(), *(name for part, name in self._before.items() if part not in own)]
            self.odd = self.odd or ((names[0], names[1]) if names[1:] else None)
        self._before = own


def names_restart(root: Location, units: list[Unit]) -> bool:
    """Tell whether two shards start with different samples of one name, as if each counted from 0."""

    def first(unit: Unit) -> tuple[str, int] | None:
        with closing(_members(unit, [])) as members:
            for key, own in groupby(members, lambda member: member.key):
                return key, hash(tuple(member.data for member in own))
        return None

    found = set(filter(None, root.each(first, units))) if units[1:] else set()
    return len(dict(found)) < len(found)


def read_samples(unit: Unit, encoders: Encoders) -> Iterator[Read]:
    """Yield a shard's samples, with their names as keys."""
    passed_over, seen, suffixes = list[str](), set[str](), _Suffixes()
    groups = groupby(_members(unit, passed_over), lambda member: member.key)
    samples = (
        _sample((unit.detail or "") + _first_use(key, seen, unit), suffixes.noting(members), encoders)
        for key, members in groups
    )
    for item in batch_examples(samples, Spelling(), {}, keyed=True):
        if suffixes.odd:
            yield Doubt("dotted_names", _DOTTED.format(unit.path, *suffixes.odd))
        yield item
    yield Count("Passed over # members of the shards: links, or files without a suffix.", len(passed_over))


def _first_use(key: str, seen: set[str], unit: Unit) -> str:
    if key in seen:
        raise BadInputError(
            f"In {unit.path}, the members of {key} are not next to each other. Write it with tar --sort=name."
        )
    seen.add(key)
    return key


def _members(unit: Unit, passed_over: list[str]) -> Generator[_Member, None, None]:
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


def _unpacked(data: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_RECORD_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidValueError(f"cannot be read as gzip ({error})") from None
    if len(data) > MAX_RECORD_BYTES:
        raise InvalidValueError(f"unpacks to more than the limit of {MAX_RECORD_BYTES:,} bytes")
    return data


def _value(suffix: str, data: bytes) -> Any:
    if suffix.endswith(".gz"):
        return _value(suffix.removesuffix(".gz"), _unpacked(data))
    if ImageFolder.is_named_like(f".{suffix}"):
        with opened(data) as image:
            check_whole(data, image)
    kind = suffix.rpartition(".")[2]
    try:
        return _PARSERS[kind](data) if kind in _PARSERS else data
    except Exception as error:
        # NumPy reads a damaged header with Python's own tokenizer, and allocates whatever shape it finds.
        raise InvalidValueError(f"cannot be read as {kind} ({error})") from None
