"""
Encoding a unit while it is scanned, so that its rows need no spool.

The schema is not settled by then, so the encoder is a guess. Its work is named by all that it goes by, and
encode looks for the names that the real encoder would give. A wrong guess thus only costs time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from airflow_tfrecord.pipeline.encoding.unit import UnitEncoder
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.receipts import sign
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.fingerprint import fingerprint


@dataclass(frozen=True)
class EarlyEncoder:
    """An encoder of rows that it is given, and a ``name`` for it and for the way in which they are read."""

    encoder: UnitEncoder
    name: str

    @classmethod
    def of(cls, encoder: UnitEncoder, source: PinnedSource) -> "EarlyEncoder | None":
        """Return none if a row's number matters, which is known only once those before it are counted."""
        reader, goes_by_keys = encoder.reader, source.key and encoder.ordering.is_by_key_alone
        if not goes_by_keys or reader.staged.location or encoder.transform:
            return None
        # A bad record is named by its number, too.
        reader = replace(reader, reader=None, max_bad_records=0)
        encoder = replace(encoder, split=source.splits[0], reader=reader)
        # Named here, as a worker's copy would also spell out the defaults in its layout.
        return cls(encoder, fingerprint(encoder, source.description))

    def name_of(self, unit: Unit) -> str:
        return content_hash(self.name, unit.root, unit.files, unit.start, unit.stop)

    def __call__(self, unit: Unit, rows: Iterator[Rows]) -> None:
        """Store a unit's runs and receipts, or raise BadInputError at the first row that does not fit."""
        name, folders = self.name_of(unit), self.encoder.folders
        sign(folders[0], name, self.encoder(([name] * len(folders), [unit]), rows))
