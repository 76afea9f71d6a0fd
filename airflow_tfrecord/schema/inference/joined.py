"""Profiling many tiny batches as one, as each column of each batch has a fixed price."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.arrays import can_join
from airflow_tfrecord.schema.inference.profile import Profile, profile_batch

_MOST_BYTES = 8 << 20
# A batch, and the file that it is from.
_Part = tuple[pa.RecordBatch, str]


class JoinedProfiler:
    """Adds batches to a ``total``. A sign still names the first file that shows it."""

    def __init__(self, total: Profile, declared: Mapping[str, str]) -> None:
        self._total, self._declared = total, declared
        self._held: list[_Part] = []
        self._bytes = 0

    def add(self, batch: pa.RecordBatch, file: str) -> None:
        if self._held and (self._bytes >= _MOST_BYTES or not can_join(self._held[0][0], batch)):
            self.flush()
        self._held.append((batch, file))
        self._bytes += batch.get_total_buffer_size()

    def flush(self) -> None:
        held, self._held, self._bytes = self._held, [], 0
        # The first file shows most of what there is to see.
        for parts in filter(None, [held[:1], held[1:]]):
            self._take_in(parts)

    def _take_in(self, parts: Sequence[_Part]) -> None:
        if not parts[1:]:
            self._total.add(profile_batch(*parts[0], self._declared))
            return
        with suppress(BadInputError):
            joined = profile_batch(pa.concat_batches([batch for batch, _ in parts]), "", self._declared)
            if not _shows_more(joined, self._total):
                self._total.add(joined)
                return
        self._take_in(parts[: len(parts) // 2])
        self._take_in(parts[len(parts) // 2 :])


def _shows_more(profile: Profile | None, known: Profile | None) -> bool:
    if profile is None or known is None:
        return profile is not None
    fields = (known.fields or {}).get
    return (
        not profile.evidence.keys() <= known.evidence.keys()
        or _shows_more(profile.item, known.item)
        or any(_shows_more(field, fields(name)) for name, field in (profile.fields or {}).items())
    )
