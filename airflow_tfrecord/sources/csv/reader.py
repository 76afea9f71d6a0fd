"""Parsing CSV into batches of text cells. What the cells mean is settled later, from all of them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial, reduce
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.dictionary import may_repeat
from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.invalid import BadRecord, show
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.csv import totals
from airflow_tfrecord.sources.csv.dialect import Dialect, find_dialect
from airflow_tfrecord.sources.csv.odd_rows import are_headers
from airflow_tfrecord.sources.csv.options import Options
from airflow_tfrecord.sources.csv.records import last_record_end, misplaced_quote, quote_edges, without_spaces
from airflow_tfrecord.sources.files import byte_ranges, even_cuts
from airflow_tfrecord.sources.files.opening import codec_of, is_utf8
from airflow_tfrecord.sources.files.utf8 import ReadUtf8, open_utf8
from airflow_tfrecord.sources.rows import Count, Read, Rows
from airflow_tfrecord.sources.sizes import MOST_BATCH_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES

_BLOCK_BYTES = 4 << 20
# Looking for totals is most of the work of dividing a file, and every worker waits for that.
_SEARCHES_AT_ONCE = 2


def divide_csv(options: Options, whole: Unit) -> list[Unit]:
    """Divide a plain UTF-8 file between records."""
    if codec_of(whole.name) or not is_utf8(options.encoding):
        return [whole]
    dialect = find_dialect(options, whole)
    size = whole.files[0].size

    def has_totals(block: bytes) -> bool:
        has_word = totals.may_have_totals(block)
        return has_word and bool(totals.are_labelled(_parse(block, options, dialect)[0]).any())

    sizes, last, searches = [], b"", deque[Future[bool]]()
    with (
        # The workers check the text, each its own part.
        open_utf8(msgspec.structs.replace(whole, stop=size), options.encoding, checked=False) as read,
        ThreadPoolExecutor(_SEARCHES_AT_ONCE) as threads,
    ):
        for last in _blocks(read, options, dialect, whole):
            sizes.append(len(last))
            searches.append(threads.submit(has_totals, last))
            # To tell a row of totals, one worker has to see all rows above it.
            if len(searches) > _SEARCHES_AT_ONCE and searches.popleft().result():
                return [whole]
    if any(search.result() for search in searches):
        return [whole]
    if last and totals.ends_unlabelled(_parse(last, options, dialect)[0]):
        return [whole]
    ends = size - sum(sizes) + np.cumsum(sizes)
    cuts = ends[ends.searchsorted(even_cuts(size))] if sizes else ends
    return byte_ranges(msgspec.structs.replace(whole, detail=dialect), cuts.tolist())


def read_csv(options: Options, unit: Unit) -> Iterator[Read]:
    """Yield a unit's rows, numbered without the blank ones."""
    dialect = msgspec.convert(unit.detail, Dialect) if unit.detail else find_dialect(options, unit)
    spelling = Spelling(
        "cells", options.null_values is None, dialect.delimiter == ";", options.decimal, options.date_format
    )
    if unit.start == 0:
        yield from _remarks(options, dialect)
    # Only a file that is read whole can have totals, and only then is it read once more to find them.
    total_rows = cache(partial(_total_rows, options, unit, dialect))
    count = parsed = 0
    with open_utf8(unit, options.encoding) as read:
        for block in _blocks(read, options, dialect, unit):
            columns, ragged = _parse(block, options, dialect)
            has_word = unit.stop is None and totals.may_have_totals(block)
            del block
            # Give each parsed row its place among all rows, then count only those that are not blank.
            is_parsed = np.ones(len(columns[0]) + len(ragged), np.bool_)
            is_parsed[[row.number - 1 for row in ragged]] = False
            is_row, is_filled = np.empty(len(is_parsed), np.bool_), ~_is_blank(columns)
            is_row[is_parsed] = is_filled
            is_row[~is_parsed] = [bool(row.text.strip(f' \t"{dialect.delimiter}')) for row in ragged]
            numbers = count + np.cumsum(is_row) - 1
            count += int(is_row.sum())
            for row in ragged:
                if is_row[row.number - 1]:
                    reason = f"{show(row.text)} has {row.actual_columns} cells, not {row.expected_columns}"
                    yield BadRecord(
                        int(numbers[row.number - 1]), f"{reason} (the delimiter is {dialect.delimiter!r})"
                    )
            is_header, is_total = are_headers(columns, dialect.names), np.zeros(len(is_filled), np.bool_)
            filled = _only(columns, is_filled)
            if (has_word and totals.are_labelled(filled).any()) or (
                unit.stop is None and totals.ends_unlabelled(filled)
            ):
                is_total[is_filled] = np.isin(parsed + np.arange(len(filled[0])), total_rows())
            parsed += len(filled[0])
            yield Count("Passed over # rows that repeat the header.", int(is_header.sum()))
            yield Count("Passed over # rows that hold the sums of those above them.", int(is_total.sum()))
            is_data = is_filled & ~is_header & ~is_total
            named = _named(_only(columns, is_data), dialect.names, options)
            yield Rows.of_columns(named, spelling, numbers[is_parsed][is_data])


def _total_rows(options: Options, unit: Unit, dialect: Dialect) -> list[int]:
    with open_utf8(unit, options.encoding) as read:
        blocks = (_parse(block, options, dialect)[0] for block in _blocks(read, options, dialect, unit))
        filled = (_only(columns, ~_is_blank(columns)) for columns in blocks)
        return list(totals.total_rows(filled, options.decimal, dialect.delimiter))


def _only(columns: list[pa.Array], keep: Any) -> list[pa.Array]:
    return columns if keep.all() else [column.filter(keep) for column in columns]


def _remarks(options: Options, dialect: Dialect) -> Iterator[Read]:
    yield Count("Passed over a title above the header of # files.", dialect.has_title)
    yield Count(
        "In # files a space follows most delimiters, but not in the header. It is kept.", dialect.keeps_spaces
    )
    if dialect.units and (columns := list(filter(options.wants, dialect.units.columns))):
        yield dialect.units._replace(columns=columns)


def _blocks(read: ReadUtf8, options: Options, dialect: Dialect, unit: Unit) -> Iterator[bytes]:
    """Yield the data in blocks of whole records, as UTF-8."""
    data = read(dialect.head)[dialect.head :] if unit.start == 0 else b""
    while dialect.names:
        # As much again while no record ends, but no further than the limit.
        wanted = max(_BLOCK_BYTES, min(len(data), MAX_RECORD_BYTES + 1 - len(data)))
        data, more = _extended(data, read, wanted)
        edges = _edges(data, options, dialect)
        end = last_record_end(data, edges) if more else len(data)
        too_long = end == 0 and len(data) > MAX_RECORD_BYTES
        wrong = misplaced_quote(data, edges if too_long else edges[edges < end], dialect.delimiter)
        if too_long and (wrong is None or wrong == edges[-1]):
            raise BadInputError(
                f"{unit.path} has a row longer than the limit of {MAX_RECORD_BYTES:,} bytes"
                f"{'.' if wrong is None else ', or a quote that is not closed.'}"
            )
        if wrong is not None:
            cell = data[wrong : wrong + 60].decode(errors="replace")
            raise BadInputError(
                f"{unit.path}: the quote that opens {show(cell)} "
                "is not closed at the end of its cell. Mend it or, if quotes are ordinary characters in "
                "this file, set the source's quoted to False."
            )
        blocks, data = [data[:end]] if end else [], data[end:]
        # Popped, so that a large block is not held here while it is parsed.
        while blocks:
            yield blocks.pop()
        if not more:
            return


def _extended(data: bytes, read: ReadUtf8, size: int) -> tuple[bytes, bool]:
    """Read on, and tell whether there was more."""
    sizes = (min(_BLOCK_BYTES, rest) for rest in range(size, 0, -_BLOCK_BYTES))
    extended = b"".join([data, *map(read, sizes)])
    return extended, len(extended) > len(data)


def _edges(data: bytes, options: Options, dialect: Dialect) -> Any:
    return quote_edges(data if options.quoted else b"", dialect.delimiter, spaced=dialect.spaced)


def _parse(block: bytes, options: Options, dialect: Dialect) -> tuple[list[pa.Array], list[Any]]:
    """Return the columns, and the rows that have too few or too many cells."""
    ragged: list[Any] = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    if dialect.spaced:
        block = without_spaces(block, _edges(block, options, dialect), dialect.delimiter)
    names = [str(index) for index in range(len(dialect.names))]
    table = pyarrow.csv.read_csv(
        # The leading line break keeps Arrow from taking a first cell's U+FEFF for a byte order mark.
        pa.py_buffer(b"\n" + block),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char='"' if options.quoted else False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
        # Arrow's own allocator would keep the copies of a huge row.
        pa.system_memory_pool() if len(block) > MOST_BATCH_BYTES else None,
    )
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns], ragged


def _is_blank(columns: list[pa.Array]) -> Any:
    # With one column, an empty line never gets here, and `""` is a row whose value is missing.
    if len(columns) == 1 or not all(column.null_count for column in columns):
        return np.zeros(len(columns[0]), np.bool_)
    return mask_of(reduce(pc.and_, (column.is_null() for column in columns)))


def _named(columns: list[pa.Array], names: list[str], options: Options) -> dict[str, pa.Array]:
    named = {}
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        # A spreadsheet pads rows with columns that have neither a name nor a value.
        if name or column.null_count < len(column):
            if options.null_values:
                is_missing = pc.is_in(column, pa.array(options.null_values, pa.string()))
                column = pc.if_else(is_missing, None, column)
            # Where cells repeat themselves, each distinct one then has to be read only once.
            repeats = column.nbytes < 64 * len(column) and may_repeat(column)
            named[name or f"column_{index + 1}"] = column.dictionary_encode() if repeats else column
    return named
