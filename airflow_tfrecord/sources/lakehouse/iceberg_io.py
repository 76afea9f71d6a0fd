"""Lets PyIceberg read through this package's storage, with its Connections and its retries."""

import io
from typing import Any, NoReturn

from pyiceberg.io import FileIO, InputFile

from airflow_tfrecord.errors import MissingInputError
from airflow_tfrecord.sources.lakehouse.snapshot import location_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

CONN_ID = "airflow-tfrecord.conn-id"


class StorageIO(FileIO):
    """Reads files of metadata, and writes nothing."""

    def new_input(self, location: str) -> InputFile:
        return _Input(location, location_of(location, self.properties.get(CONN_ID) or None))

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError(f"A source does not write {location}.")

    def delete(self, location: Any) -> NoReturn:
        raise PermissionError(f"A source does not delete {location}.")


class _Input(InputFile):
    def __init__(self, name: str, file: Location) -> None:
        super().__init__(name)
        self._file = file

    def __len__(self) -> int:
        return len(self.open().getvalue())

    def exists(self) -> bool:
        return self._file.stat() is not None

    def open(self, seekable: bool = True) -> Any:
        try:
            return io.BytesIO(self._file.read())
        except NotFoundError:
            raise MissingInputError(
                f"{self._file} is part of an Iceberg table, but does not exist. The table may have been "
                "moved, or its snapshot may have expired."
            ) from None
