"""Store what this release writes, for later ones to open: ``python -m tests.released.store FOLDER``."""

import json
import shutil
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from airflow_tfrecord import DatasetSpec, build, export, promote, sources, transform, withdraw
from airflow_tfrecord.commit.holds import hold
from airflow_tfrecord.storage.checked import seal
from airflow_tfrecord.storage.location import Location
from tests.support.dag_run import Run, grouped

TABLE = "id,city,distance\n1,Oslo,3.5\n2,Lima,12\n3,Oslo,\nfour,Rome,1\n"
GAPS = """id,real,whole,flag,word,kind,day
1,1.5,7,true,a,cat,2026-01-02
2,,,,,,
3,2.5,9,false,b,dog,2026-01-03
"""
# Stands for the folder in which the files were made.
ROOT = "/stored"


def scaled(inputs):
    city = transform.compute_and_apply_vocabulary(inputs["city"], vocab_filename="cities")
    return {"id": inputs["id"], "city": city, "distance": transform.scale_to_z_score(inputs["distance"])}


def spec_in(folder, name, **settings):
    splits = {"train": sources.CSV(folder / "trips.csv", key="id")}
    common = {"features": {"id": "int64"}, "max_bad_records": 1, "data_dir": folder / "data"}
    return DatasetSpec(name=name, splits=splits, **{"version": "1.0.0"} | common | settings)


def store_history(folder):
    """Four versions with gaps: one that had the alias, one that has it, one held and one withdrawn."""
    (folder / "gaps.csv").write_text(GAPS)
    settings = {"features": {"kind": "label"}, "shuffle": False, "index": True, "data_dir": folder / "data"}
    splits = {"train": sources.CSV(folder / "gaps.csv", key="id")}
    first, second, third, fourth = (
        build(DatasetSpec(name="gaps", version=f"{major}.0.0", splits=splits, **settings)).path
        for major in range(1, 5)
    )
    promote(first, alias="production")
    promote(second, alias="production")
    hold(Location(third), timedelta(days=365_000), "trainer")
    withdraw(fourth, reason="Wrong fares")


def store(target):
    with (
        tempfile.TemporaryDirectory() as temporary,
        patch("getpass.getuser", lambda: "user"),
        patch("socket.gethostname", lambda: "host"),
    ):
        folder = Path(temporary)
        (folder / "trips.csv").write_text(TABLE)
        run = Run(grouped(spec_in(folder, "plain", index=True, cache_dir=folder / "cache")))
        xcoms = run.all() | {"event": run.events[0][1]}
        (folder / "xcoms.json").write_text(json.dumps(xcoms, indent=1).replace(temporary, ROOT) + "\n")
        build(spec_in(folder, "scaled", transform=scaled, file_format="parquet", cache_dir=folder / "cache"))
        build(spec_in(folder, "filled", fill={"distance": 0}))
        export(source=sources.CSV(folder / "trips.csv"), output=folder / "export", compression="gzip")
        store_history(folder)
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
