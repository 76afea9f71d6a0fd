"""Checking a query on the first rows of its tables, so that a wrong one fails before any is read in full."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from airflow_tfrecord.errors import DatasetError, InvalidSpecError
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.query.binding import Binding, Schemas, UnboundError, bind
from airflow_tfrecord.pipeline.query.tables import ORDER, AsTable
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.schema.inference.infer import column_types
from airflow_tfrecord.schema.inference.profile import profile_batch
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.query import Query
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import TINY_ROWS
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.base import Step, needed_before
from airflow_tfrecord.steps.batch import Batch

# Gives the schemas of a table's first file or, if it is asked to be thorough, of each file.
Sampler = Callable[[bool], list[pa.Schema]]


def check_names(query: Query, samplers: Mapping[str, Sampler]) -> None:
    """Refuse what is wrong whichever types the columns turn out to have."""

    def attempt(schemas: Schemas) -> None:
        try:
            bind(query, schemas, has_types=False)
        except UnboundError as error:
            if error.holds_for_any_types(has_all_tables=all(schemas.values())):
                raise

    with suppress(InvalidSpecError):
        attempt({name: sample(False) for name, sample in samplers.items()})
        return
    attempt({name: sample(True) for name, sample in samplers.items()})


def bind_to_samples(query: Query, samplers: Mapping[str, Sampler]) -> Binding:
    """Bind a query to tables that have been scanned. A later file may have a type that the first lacks."""
    with suppress(InvalidSpecError):
        return bind(query, {name: sample(False) for name, sample in samplers.items()})
    return bind(query, {name: sample(True) for name, sample in samplers.items()})


def headers_of(plan: Plan, table: AsTable) -> Sampler:
    """Sample a table that is yet to be scanned. That gives nothing unless its files have headers."""

    def sample(is_thorough: bool) -> list[pa.Schema]:
        with suppress(DatasetError, InvalidValueError, LookupError):
            return list(dict.fromkeys(_first_schemas(plan, [table], is_thorough)))
        return []

    return sample


def samples_of(segments: Sequence[tuple[Segment, list[Unit]]]) -> Sampler:
    """Sample a table that has been scanned. That gives nothing if it has neither rows nor a schema."""

    def sample(is_thorough: bool) -> list[pa.Schema]:
        found = []
        for segment, units in (each for each in segments if each[1]):
            for unit in _of_each_file(units, is_thorough):
                first = next((item for item in segment.read(unit, {}) if isinstance(item, Rows)), None)
                none = Batch(Rows.of_columns({}, Spelling(), []), unit, segment.types, {}, (), (), False, "")
                found.append(_schema_of(first or segment.steps[0].apply(none).rows, list(segment.types)))
        return list(dict.fromkeys(found))

    return sample


def _first_schemas(plan: Plan, later: Sequence[Step], is_thorough: bool) -> Iterator[pa.Schema]:
    steps, source = [*plan.steps, *later], plan.source
    if not (plan.parts or source._has_header) or any(
        s.functions or s.is_costly or s.regrouper for s in steps
    ):
        raise LookupError
    for part in plan.parts:
        yield from _first_schemas(part, steps, is_thorough)
    needed = needed_before(steps, None, source._key_columns)
    for unit in [] if plan.parts else _of_each_file(plan.listing.units, is_thorough):
        seen = dict[str, None]()
        reader = (plan.listing.reader or source)._narrowed(lambda name: seen.setdefault(name) or needed(name))  # noqa: B023
        # The start of a large file can be read as it is, and dividing it would read all of it.
        parts = [unit] if unit.dividing_cost else reader._divided(unit)[:1]
        for rows in (item for part in parts for item in reader.read(part, {}) if isinstance(item, Rows)):
            rows = rows.between(0, TINY_ROWS)
            types = seen | column_types(profile_batch(rows.batch, unit.path, {}), {})
            batch = Batch(rows, unit, types, {}, source._key_columns, source._key_columns, False, "")
            for step in steps[:-1]:
                batch = batch if step.chooses else step.apply(batch)
            yield _schema_of(steps[-1].apply(batch).rows, batch.names)
            break


def _of_each_file(units: Sequence[Unit], is_thorough: bool) -> list[Unit]:
    firsts = list({(unit.root, unit.name): unit for unit in reversed(units)}.values())[::-1]
    return firsts if is_thorough else list(units[:1])


def _schema_of(rows: Rows, others: Sequence[str]) -> pa.Schema:
    """The ``others`` are not read, as the query does not name them. An error can still suggest them."""
    fields = {field.name.lower(): field for field in rows.stored.schema if field.name != ORDER}
    unread = {name.lower(): pa.field(name, pa.null()) for name in others if name.lower() not in fields}
    return pa.schema([*(field for field in rows.stored.schema if field.name != ORDER), *unread.values()])
