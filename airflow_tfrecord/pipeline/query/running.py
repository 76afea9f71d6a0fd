"""Running a query's plan: scan its tables, send them to their partitions, and scan what DuckDB gives."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.context import PlanContext, RunTable
from airflow_tfrecord.pipeline.demand import Demand
from airflow_tfrecord.pipeline.exchange import Sent
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.query.binding import Binding, bind, parameters_of, with_stand_ins
from airflow_tfrecord.pipeline.query.bulky import BULKY_BYTES
from airflow_tfrecord.pipeline.query.columns import Origin
from airflow_tfrecord.pipeline.query.meaning import (
    Tables,
    folders_of,
    result_columns,
    with_found_classes,
    with_gaps,
)
from airflow_tfrecord.pipeline.query.reader import QueryReader, Table
from airflow_tfrecord.pipeline.query.samples import bind_to_samples, check_names, headers_of, samples_of
from airflow_tfrecord.pipeline.query.syntax import parse
from airflow_tfrecord.pipeline.query.tables import ORDER, AsTable, TableSender
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.sources.query import Query
from airflow_tfrecord.sources.units import Unit

# The number of partitions follows from the input alone, as it may decide how ties are broken.
_PARTITION_ROWS, _LEAST_PARTITIONS, _MOST_PARTITIONS = 500_000, 8, 1024


def run_query(context: PlanContext, run_table: RunTable, plan: Plan, demand: Demand) -> ScannedSource:
    """Return the rows of a ``Query``, before its steps."""
    query = plan.source
    assert isinstance(query, Query)
    order, settings = parse(query.query).order, context.divider.settings
    if order and not settings.shuffle and order != [name.lower() for name in query._key_columns]:
        raise InvalidSpecError(
            "The Query ends in an ORDER BY, which would be lost: unshuffled rows are stored by their key. "
            "Make the key a row_number() OVER (ORDER BY ...)."
        )
    steps = {name: AsTable(query.query, name, query.partition_by) for name in plan.tables}
    samplers = {name: headers_of(table, steps[name]) for name, table in plan.tables.items()}
    tables, segments = dict[str, list[ScannedSource]](), dict[str, list[Segment]]()
    # Only a scan shows the columns of some tables, so those come first.
    unknown = [name for name in plan.tables if not samplers[name](False)]
    for number, name in enumerate(dict.fromkeys([*unknown, *plan.tables])):
        if number <= len(unknown):
            check_names(query, samplers)
        tables[name], segments[name] = run_table(plan.tables[name], steps[name], demand.types)
        samplers[name] = samples_of(
            [(s, t.found.units) for s, t in zip(segments[name], tables[name], strict=True)]
        )
    tables = {name: tables[name] for name in plan.tables}
    binding = bind_to_samples(query, samplers)

    files = {*context.declarations.objects, *(name for step in demand.later for name in step.roles)}
    folders = folders_of(binding, tables, files)
    outputs = zip(binding.names, binding.lineage.outputs, strict=True)
    paths = {origin for name, own in outputs for origin in own if name in files and folders[1:]}
    paths -= binding.lineage.used
    rows = sum(unit.num_rows for name in binding.partitioned for s in tables[name] for unit in s.found.units)
    count = min(max(math.ceil(rows / _PARTITION_ROWS), min(rows, _LEAST_PARTITIONS), 1), _MOST_PARTITIONS)
    sent = {}
    for name, scans in tables.items():
        step = _narrowed(steps[name], binding, scans, paths)
        by = binding.partitioned.get(name)
        senders = [
            (TableSender(replace(segment, steps=[step])._narrowed(bool), by, count), scan.found.units)
            for segment, scan in zip(segments[name], scans, strict=True)
        ]
        sent[name] = context.divider.exchange.send(f"Sending {plan.tables[name].title}", senders)

    samples = with_stand_ins(parse(query.query), {name: sample(False) for name, sample in samplers.items()})
    schemas = {name: _schemas(own, samples[name]) for name, own in sent.items()}
    binding = bind(query, {name: [_without(each, ORDER) for each in own] for name, own in schemas.items()})
    reader = _reader(context, query, binding, tables, sent, schemas)
    root = folders[0] if folders and (paths or not folders[1:]) else None
    units = [
        Unit("the query", size, root, detail=own, is_unordered=True) for size, own in _parts(binding, sent)
    ]
    columns = result_columns(binding, tables)
    open_labels = {
        path: "label" for path, info in columns.items() if info.feature == "label" and info.classes
    }
    scanning = context.scanning(reader, replace(demand, types={**open_labels, **demand.types}), columns)
    found = context.scanner.scan(f"Running the query of {plan.title}", scanning, units, runs_code=False)
    found.set_aside[:0] = [record for own in sent.values() for record in own.set_aside]
    columns = with_gaps(context.with_encoded(columns, scanning, found), found.profile)
    columns |= {path: with_found_classes(columns[path], found.profile.at(path)) for path in open_labels}
    result = ScannedSource(query, plan.listing, describe_source(query), binding.names, found, columns)
    for name, scans in tables.items():
        result = result.having_read(f"table {name}", scans)
    return result


def _narrowed(
    step: AsTable, binding: Binding, scans: list[ScannedSource], paths: Collection[Origin]
) -> AsTable:
    needed = {*binding.lineage.needed, *binding.partitioned.items()}
    return replace(
        step,
        columns=tuple(sorted(column for table, column in needed if table == step.table)),
        paths=tuple(sorted(column for table, column in paths if table == step.table)),
        is_unordered=_is_unordered(scans),
    )


def _is_unordered(scans: Collection[ScannedSource]) -> bool:
    return any(unit.is_unordered for scan in scans for unit in scan.found.units)


def _schemas(sent: Sent, samples: list[pa.Schema]) -> list[pa.Schema]:
    """Return the schemas that were sent, with all columns in their order. Those that were not are null."""
    own = [pa.ipc.read_schema(pa.py_buffer(schema)) for schema in sent.schemas]
    names = dict.fromkeys(name for schema in samples for name in schema.names)
    return [pa.schema(dict.fromkeys(names, pa.null())), *own] if own else samples


def _without(schema: pa.Schema, name: str) -> pa.Schema:
    return pa.schema([field for field in schema if field.name != name])


def _reader(
    context: PlanContext,
    query: Query,
    binding: Binding,
    tables: Tables,
    sent: Mapping[str, Sent],
    schemas: Mapping[str, list[pa.Schema]],
) -> QueryReader:
    bulky: dict[Origin, list[str]] = {}
    for name, origins in zip(binding.names, binding.lineage.outputs, strict=True):
        for table, column in sorted(origins - binding.lineage.used):
            if sent[table].counts.get(column, 0) > BULKY_BYTES * sum(p.rows for p in sent[table].pieces):
                bulky.setdefault((table, column), []).append(name)
    loaded = {}
    for name, own in schemas.items():
        is_unordered = _is_unordered(tables[name]) and bool(sent[name].pieces)
        numbers = {column: pa.int64() for table, column in bulky if table == name}
        types = [
            {f.name: numbers.get(f.name, f.type) for f in s if is_unordered or f.name != ORDER} for s in own
        ]
        serialized = [pa.schema(each).serialize().to_pybytes() for each in types if each]
        loaded[name] = Table(
            serialized, [] if name in binding.partitioned else sent[name].pieces, is_unordered
        )
    exchange = context.divider.exchange
    return QueryReader(
        query.query, parameters_of(query), loaded, bulky, exchange.area.exchange, exchange.budget
    )


def _parts(binding: Binding, sent: Mapping[str, Sent]) -> list[tuple[int, dict[str, object]]]:
    """Return the size of each partition that has rows, and its pieces of each partitioned table."""
    divided = {name: sent[name].partitions for name in binding.partitioned}
    numbers = sorted({number for own in divided.values() for number in own}) or [0]
    size = sum(amount for own in sent.values() for amount in own.counts.values()) // len(numbers)
    return [(size, {name: own.get(number, []) for name, own in divided.items()}) for number in numbers]
