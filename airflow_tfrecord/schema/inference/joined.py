"""Profiling the rows of many tiny files as one, as each column of each batch has a fixed price."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.inference.profile import Profile, profile_batch

# A file, and how many rows it has.
Part = tuple[str, int]


def profile_joined(
    total: Profile, batch: pa.RecordBatch, parts: Sequence[Part], declared: Mapping[str, str]
) -> None:
    """Add the rows of some files to a ``total``. A sign still names the first file that shows it."""
    if not parts[1:]:
        total.add(profile_batch(batch, parts[0][0], declared))
        return
    # The first file shows most of what there is to see.
    cut = 1
    if total.fields is not None:
        with suppress(BadInputError):
            if not _shows_more(joined := profile_batch(batch, "", declared), total):
                total.add(joined)
                return
        cut = len(parts) // 2
    rows = sum(count for _, count in parts[:cut])
    profile_joined(total, batch[:rows], parts[:cut], declared)
    profile_joined(total, batch[rows:], parts[cut:], declared)


def _shows_more(profile: Profile | None, known: Profile | None) -> bool:
    if profile is None or known is None:
        return profile is not None
    fields = (known.fields or {}).get
    return (
        not profile.evidence.keys() <= known.evidence.keys()
        or _shows_more(profile.item, known.item)
        or any(_shows_more(field, fields(name)) for name, field in (profile.fields or {}).items())
    )
