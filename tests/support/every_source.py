"""Specs that between them have every source that reads tables, every step and every split rule."""

import json
import sqlite3
from contextlib import closing

import fastavro
import pyarrow as pa
from deltalake import write_deltalake
from pyarrow import feather, orc

from airflow_tfrecord import Checks, sources, splitting, steps
from tests.support.builders import Pets
from tests.support.images import picture
from tests.support.lakehouse import delete_by_vector, iceberg_catalog, with_deletes
from tests.support.tokenizer import TEXTS, chat_model, tokenizer_json


def rides(first):
    numbers = range(first, first + 40)
    return pa.table(
        {"id": numbers, "user": [n % 17 for n in numbers], "kind": ["ab"[n % 2] for n in numbers]}
    )


def tables(project):
    """Return a source of each kind, with rows of its own."""
    folder = project.file("tables/.keep", b"").parent
    feather.write_feather(rides(0), folder / "a.arrow")
    orc.write_table(rides(100), folder / "a.orc")
    fields = [{"name": n, "type": t} for n, t in {"id": "long", "user": "long", "kind": "string"}.items()]
    with (folder / "a.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "ride", "fields": fields}, rides(200).to_pylist())
    write_deltalake(folder / "delta", rides(300), configuration={"delta.enableDeletionVectors": "true"})
    delete_by_vector(folder / "delta", [1, 2])
    iceberg = iceberg_catalog(folder)[0].create_table("shop.rides", rides(0).schema)
    iceberg.append(rides(400))
    with closing(sqlite3.connect(folder / "a.db")) as database, database:
        database.execute("CREATE TABLE rides (id, user, kind)")
        database.executemany("INSERT INTO rides VALUES (:id, :user, :kind)", rides(500).to_pylist())
    published = project.build(project.parquet(rides(600)), name="earlier", version="1.0.0", data_dir=folder)
    return [
        sources.Arrow(folder / "a.arrow"),
        sources.ORC(folder / "a.orc"),
        sources.Avro(folder / "a.avro"),
        sources.Delta(folder / "delta"),
        sources.Iceberg(with_deletes(iceberg, [3], "parquet")),
        sources.SQL("SELECT * FROM rides ORDER BY random()", url=f"sqlite:///{folder}/a.db", key="id"),
        sources.Dataset(published.path),
    ]


def text_and_images(project):
    tokenizer_json(tokenizer := project.file("tokenizer.json", b""))
    packing = [steps.Tokenize("text", tokenizer=tokenizer), steps.Pack("tokens", length=32, pad=0)]
    benchmark = sources.Text(project.file("quiz.txt", TEXTS[3]))
    cleaning = [steps.Deduplicate("text", similarity=0.8), steps.Decontaminate("text", against=benchmark)]
    chats = [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": t}]} for t in TEXTS
    ]
    chatting = [
        steps.Chat("messages", tokenizer=chat_model(project.folder / "in/model")),
        steps.Pack(["tokens", "loss_mask"], length=256, whole=True),
    ]
    project.file("coco/a.png", picture("PNG"))
    coco = project.file("coco/a.json", json.dumps({"images": [{"id": 1, "file_name": "a.png"}]}))
    return {
        "packed": {"splits": {"train": sources.Text(project.file("a.txt", "\n".join(TEXTS)), steps=packing)}},
        "cleaned": {
            "source": sources.Text(project.file("b.txt", "\n".join(TEXTS * 2)), steps=cleaning),
            "ratios": {"train": 3, "test": 1},
        },
        "chat": {"splits": {"train": project.jsonl("\n".join(map(json.dumps, chats)), steps=chatting)}},
        "resized": {"splits": {"train": sources.COCO(coco, steps=[steps.Resize("image", max_side=4)])}},
    }


def every_spec(project):
    """Return the settings of some builds, by name."""
    parts, halves = tables(project), {"train": 1, "test": 1}
    filtered = [steps.Where("user > 0"), steps.Sample(0.9), steps.Select("*", "id * 2 AS twice")]
    mapped = sources.Delta(
        parts[3].path, key="id", steps=[steps.Map(lambda batch: batch.drop_columns("kind"))]
    )
    return {
        "stratified": {
            "source": sources.Concat(parts, key="id", steps=filtered),
            "ratios": halves,
            "split_by": splitting.Stratified("kind"),
        },
        "by_group": {
            "source": mapped,
            "ratios": halves,
            "split_by": splitting.ByGroup("user"),
            "checks": Checks(disjoint_splits=["user"]),
        },
        "by_column": {
            "source": parts[4],
            "split_by": splitting.ByColumn("kind", values={"train": "a", "test": "b"}),
        },
        "by_time": {
            "source": parts[5],
            "split_by": splitting.ByTime("id", starts={"train": 505, "test": 530}),
        },
        "queried": {
            "source": sources.Query(
                "SELECT id, user, sum(id / 7) OVER (PARTITION BY user ORDER BY r.kind) AS x, o.kind "
                "FROM r JOIN (SELECT user, min(kind) AS kind FROM o GROUP BY user) o USING (user)",
                tables={"r": parts[5], "o": parts[1]},
                key="id",
                partition_by="user",
                steps=[steps.Balance("kind", at_most=5)],
            ),
            "ratios": halves,
        },
        "mixed": {"source": sources.Concat(parts[:2], weights=[1, 3], total=80), "ratios": halves},
        "builder": {"splits": {name: sources.Builder(Pets) for name in halves}},
        **text_and_images(project),
    }
