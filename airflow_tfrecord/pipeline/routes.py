"""Sending rows through the exchange by what only their keys and their splits say."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from airflow_tfrecord.pipeline.exchange import Exchange, Routed, Sender, Sent
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.prepared import Prepared


class Route(ABC):
    """Says what travels of each row, and where to. Its fields name it, so it has to be a dataclass."""

    @abstractmethod
    def rows(self, reader: UnitReader, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        """Yield what is sent of the unit with this ``index`` among all."""

    def count_items(self, batch: pa.RecordBatch) -> int:
        return len(batch)


@dataclass(frozen=True)
class _Routing(Sender):
    route: Route
    reader: UnitReader
    described: object

    def rows(self, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        return self.route.rows(self.reader, unit, index, unplaced)

    def identity(self, unit: Unit) -> object:
        own = self.reader
        return self.route, self.described, own.splits, own.layout, own.columns, own.key, own.rule_for(unit)

    def count_items(self, batch: pa.RecordBatch) -> int:
        return self.route.count_items(batch)


def partitions_for(exchange: Exchange, inputs: Sequence[Prepared]) -> int:
    """Say how many partitions a few numbers for each row of some inputs need."""
    units = (unit for each in inputs for source in each.sources for unit in source.units)
    return exchange.partitions_for(sum(unit.num_rows for unit in units))


def send_by(
    route: Route, exchange: Exchange, title: str, inputs: Sequence[Prepared], columns: Sequence[str] = ()
) -> Sent:
    """Route the rows of some inputs. Beside their identity, only some ``columns`` are read."""
    senders = list[tuple[Sender, Sequence[Unit]]]()
    for prepared, source in ((each, source) for each in inputs for source in each.sources if source.units):
        # A row that will be set aside for any of its columns must not count.
        layout = prepared.stored_inputs if prepared.settings.max_bad_records else Group({})
        reader = UnitReader.of(exchange.area, prepared, source, layout, *columns)
        senders.append((_Routing(route, reader, source.reader), source.units))
    return exchange.send(title, senders)
