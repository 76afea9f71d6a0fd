"""What has to be read of the listed files before they are scanned: where to divide the large ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.files import TableSource
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.prepare.scan_unit import changed_while_read
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.receipts import Receipts, map_over
from airflow_tfrecord.storage.store import NotFoundError


@dataclass(frozen=True)
class Pinner:
    """Completes the listings of one build."""

    engine: Engine
    area: Area

    def pinned(self, title: str, reader: Reader, units: list[Unit]) -> list[Unit]:
        large = [unit for unit in units if unit.dividing_cost]
        if not large:
            return units
        assert isinstance(reader, TableSource)
        receipts, costs = (
            Receipts(self.area.input, list[list[Unit]], "prepare"),
            [u.dividing_cost for u in large],
        )
        parts = iter(
            map_over(self.engine, f"Dividing {title}", receipts, partial(_divided, reader), large, costs)
        )
        return [part for unit in units for part in (next(parts) if unit.dividing_cost else [unit])]


def _divided(source: TableSource, units: Sequence[Unit]) -> list[list[Unit]]:
    try:
        return [source.divide(replace(unit, dividing_cost=0), is_large=True) for unit in units]
    except NotFoundError as error:
        raise changed_while_read(error.args[0]) from None
