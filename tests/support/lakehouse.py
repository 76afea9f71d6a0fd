"""Tables as other engines leave them. Neither deltalake nor PyIceberg can write deleted rows itself."""

import base64
import io
import json
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg.catalog import load_catalog
from pyiceberg.io import OutputFile
from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Snapshot
from pyroaring import BitMap64

from airflow_tfrecord.sources.lakehouse.iceberg_io import StorageIO
from airflow_tfrecord.storage.location import Location

Z85 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
)


def vector(rows):
    return bytes.fromhex("d1d33964") + BitMap64(rows).serialize()


def framed(data):
    return len(data).to_bytes(4) + data + zlib.crc32(data).to_bytes(4)


def commit(table, *actions):
    log = Path(table, "_delta_log")
    number = max(int(path.name[:20]) for path in log.glob("0*")) + 1
    (log / f"{number:020}.json").write_text("\n".join(map(json.dumps, actions)))


def action(table, kind):
    """Return the last action of a kind."""
    lines = [
        line
        for path in sorted(Path(table).glob("_delta_log/0*.json"))
        for line in path.read_text().splitlines()
    ]
    return [found[kind] for found in map(json.loads, lines) if kind in found][-1]


def delete_by_vector(table, rows, storage="u"):
    """Delete rows of the file that was added last."""
    data, name = vector(rows), uuid.uuid4()
    file = Path(table, "ab", f"deletion_vector_{name}.bin")
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(b"\1" + framed(vector([0])) + framed(data))
    text = {
        "u": "ab" + base64.b85encode(name.bytes).translate(Z85).decode(),
        "i": base64.b85encode(data, pad=True).translate(Z85).decode(),
        "p": file.as_uri(),
    }
    descriptor = {"storageType": storage, "pathOrInlineDv": text[storage], "sizeInBytes": len(data)}
    descriptor |= {"cardinality": len(rows)} | (
        {} if storage == "i" else {"offset": 1 + len(framed(vector([0])))}
    )
    added = action(table, "add")
    removed = {"path": added["path"], "dataChange": True, "deletionVector": added.get("deletionVector")}
    commit(table, {"remove": removed}, {"add": added | {"deletionVector": descriptor}})
    return file


def rows_by_deltalake(table, **options):
    return pa.table(DeltaTable(table, **options).scan())


def copy_to(folder, location):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            (location / str(path.relative_to(folder))).write([path.read_bytes()])
    return location.url


class WritingIO(StorageIO):
    """Lets PyIceberg write to the emulators."""

    def new_output(self, location):
        files = self

        class Stream(io.BytesIO):
            def close(self):
                if not self.closed:
                    Location.parse(location).write([self.getvalue()])
                super().close()

        class Output(OutputFile):
            def __len__(self):
                return len(self.to_input_file())

            def exists(self):
                return self.to_input_file().exists()

            def to_input_file(self):
                return files.new_input(location)

            def create(self, overwrite=False):
                return Stream()

        return Output(location)


def iceberg_catalog(folder, warehouse=None):
    """Return a catalog with the namespace shop, and the properties for finding it."""
    properties = {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db"}
    own = {"warehouse": warehouse, "py-io-impl": f"{__name__}.WritingIO"} if warehouse else {}
    catalog = load_catalog("lake", **{"warehouse": f"file://{folder}/lake"} | properties | own)
    catalog.create_namespace("shop")
    return catalog, {"name": "lake", **properties}


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES


def with_deletes(table, rows, kind):
    """Return the path of new metadata, in which rows of the table's first file are deleted."""
    task, folder = next(iter(table.scan().plan_files())), table.location().removeprefix("file://")
    target, path = task.file.file_path, f"{folder}/data/deletes.{kind}"
    if kind == "puffin":
        blobs, content = [], b"PFA1"
        for name, own in ("other", [0, 1]), (target, rows):
            blob = framed(vector(own))
            blobs.append(
                {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
            )
            blobs[-1] |= {
                "offset": len(content),
                "length": len(blob),
                "properties": {"referenced-data-file": name},
            }
            content += blob
        footer = json.dumps({"blobs": blobs}).encode()
        Path(path).write_bytes(
            content + b"PFA1" + footer + len(footer).to_bytes(4, "little") + bytes(4) + b"PFA1"
        )
    else:
        listed = {"file_path": ["a"] * 3 + [target] * len(rows), "pos": [0, 1, 2, *rows]}
        pq.write_table(pa.table(listed), path, row_group_size=2)
    file = DataFile.from_args(
        content=2 if kind == "equality" else 1,
        file_path=path,
        file_format="PUFFIN" if kind == "puffin" else "PARQUET",
        partition=task.file.partition,
        record_count=len(rows),
        file_size_in_bytes=Path(path).stat().st_size,
    )
    before, number = table.current_snapshot(), table.metadata.last_sequence_number + 1
    output = table.io.new_output(f"{folder}/metadata/deletes.avro")
    with _DeleteManifest(table.spec(), table.schema(), output, 7, "null") as writer:
        writer.add_entry(
            ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=7, data_file=file)
        )
    output = table.io.new_output(f"{folder}/metadata/snap-7.avro")
    with write_manifest_list(2, output, 7, before.snapshot_id, number, "null") as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *before.manifests(table.io)])
    fields = {"snapshot_id": 7, "sequence_number": number, "manifest_list": output.location}
    snapshots = [*table.snapshots(), Snapshot.model_copy(before, update=fields)]
    changes = {"snapshots": snapshots, "current_snapshot_id": 7, "last_sequence_number": number, "refs": {}}
    metadata = Path(f"{folder}/metadata/00099-deletes.metadata.json")
    metadata.write_text(table.metadata.model_copy(update=changes).model_dump_json())
    return metadata
