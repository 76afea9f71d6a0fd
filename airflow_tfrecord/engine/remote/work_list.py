"""A job's items, kept in storage, so that its graph has one size however many there are."""

import hmac
import secrets
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.storage.location import Location

_OFFSET, _SPAN = struct.Struct("<Q"), struct.Struct("<QQ")
_SIGNATURE_BYTES = 32


@dataclass(frozen=True)
class WorkList:
    """
    A file of offsets, and then of the items, each after its signature.

    :param key: Signs the items. They are pickles, which a worker must take from no one but its launcher.
    """

    file: Location
    count: int
    key: bytes = field(default_factory=secrets.token_bytes, repr=False)

    @classmethod
    def stored(cls, folder: Location, items: Sequence[bytes]) -> "WorkList":
        # The job of an earlier try may still be reading its own.
        listed = cls(folder / f"{secrets.token_hex(8)}.items", len(items))
        entries = [listed._signature(index, item) + item for index, item in enumerate(items)]
        offsets = accumulate(map(len, entries), initial=_OFFSET.size * (len(items) + 1))
        listed.file.write([*map(_OFFSET.pack, offsets), *entries])
        return listed

    def item(self, index: int) -> bytes:
        span = self.file.read(index * _OFFSET.size, index * _OFFSET.size + _SPAN.size)
        start, stop = _SPAN.unpack(span.ljust(_SPAN.size, b"\0"))
        entry = self.file.read(start, stop) if start < stop < 1 << 40 else b""
        signature, item = entry[:_SIGNATURE_BYTES], entry[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(index, item)):
            raise StagingError(f"The staged file {self.file} is damaged.")
        return item

    def _signature(self, index: int, item: bytes) -> bytes:
        return hmac.digest(self.key, _OFFSET.pack(index) + item, "sha256")
