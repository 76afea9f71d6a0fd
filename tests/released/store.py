"""Store what this release writes, for later ones to open: ``python -m tests.released.store FOLDER``."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from airflow_tfrecord import DatasetSpec, build, export, sources, transform
from airflow_tfrecord.storage.checked import seal
from tests.support.dag_run import Run, grouped

TABLE = "id,city,distance\n1,Oslo,3.5\n2,Lima,12\n3,Oslo,\nfour,Rome,1\n"
# Stands for the folder in which the files were made.
ROOT = "/stored"


def scaled(inputs):
    city = transform.compute_and_apply_vocabulary(inputs["city"], vocab_filename="cities")
    return {"id": inputs["id"], "city": city, "distance": transform.scale_to_z_score(inputs["distance"])}


def spec_in(folder, name, **settings):
    splits = {"train": sources.CSV(folder / "trips.csv", key="id")}
    common = {"features": {"id": "int64"}, "max_bad_records": 1, "data_dir": folder / "data"}
    return DatasetSpec(name=name, version="1.0.0", splits=splits, **common | settings)


def store(target):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "trips.csv").write_text(TABLE)
        run = Run(grouped(spec_in(folder, "plain", index=True, cache_dir=folder / "cache")))
        xcoms = run.all() | {"event": run.events[0][1]}
        (folder / "xcoms.json").write_text(json.dumps(xcoms, indent=1).replace(temporary, ROOT) + "\n")
        build(spec_in(folder, "scaled", transform=scaled, file_format="parquet", cache_dir=folder / "cache"))
        export(source=sources.CSV(folder / "trips.csv"), output=folder / "export", compression="gzip")
        for sealed in (folder / "cache").rglob("*.json"):
            sealed.write_bytes(moved(sealed.read_bytes(), temporary, ROOT))
        shutil.copytree(folder, target)


def moved(sealed, old, new):
    """Put another folder into a document that has a checksum."""
    return (
        seal(json.loads(sealed.replace(old.encode(), new.encode()))["content"])
        if old.encode() in sealed
        else sealed
    )


if __name__ == "__main__":
    store(sys.argv[1])
