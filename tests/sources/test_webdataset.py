import gzip
import io
import json
import tarfile

import numpy as np
import pytest
import webdataset

from airflow_tfrecord import sources, steps
from tests.support.building import files_of, head, load, types
from tests.support.images import marked, picture

pytestmark = pytest.mark.engine("in_process")


def shard(project, members, name="a.tar"):
    with tarfile.open(path := project.file(name, b""), "w:gz" if name.endswith("gz") else "w") as tar:
        for member, data in members:
            info = tarfile.TarInfo(member)
            info.size, info.type = len(data or b""), tarfile.SYMTYPE if data is None else tarfile.REGTYPE
            tar.addfile(info, io.BytesIO(data or b""))
    return path


def test_samples_are_those_that_webdataset_reads(project):
    folder = project.file("shards/_SUCCESS", b"").parent
    with webdataset.ShardWriter(str(folder / "train-%02d.tar"), maxcount=4, verbose=0) as writer:
        for n in range(10):
            sample = {"png": picture("PNG", seed=n), "cls": n % 3, "json": {"n": n, "tags": ["a"] * n}}
            writer.write(
                sample
                | {"__key__": f"v1.2/{n}", "txt": f"{n:03}", "depth.npy": np.full((2, 2), n), "bin": b"\xff"}
            )
    pattern = str(folder / "train-{00..02}.tar")
    dataset = project.ordered(sources.WebDataset(pattern))
    expected = [
        {
            "png": np.asarray(each["png"]).tolist(),
            "cls": each["cls"],
            "json": each["json"] | {"tags": [b"a"] * each["json"]["n"]},
            "txt": each["txt"].encode(),
            "depth.npy": each["depth.npy"].tolist(),
            "bin": each["bin"],
        }
        for each in webdataset.WebDataset(pattern, shardshuffle=False).decode("pil")
    ]
    assert load(dataset) == expected
    assert types(dataset)["png"] == "image[?, ?, 3]"


def test_name_is_the_key_and_nothing_is_written_to_disk(project):
    members = [("../../evil.TXT", b"up"), ("/etc/evil.txt", b"root"), ("link.txt", None), ("._evil.txt", b"")]
    path = shard(project, members, "t/a.tgz")
    dataset = project.ordered(sources.WebDataset(path))
    assert head(dataset) == [{"txt": "up"}, {"txt": "root"}]
    assert "Passed over 1 member " in dataset.notes[0]
    assert not list(project.folder.parent.rglob("evil*"))
    shard(project, members[1:], "t/b.tar")
    assert 'Duplicate key "/etc/evil"' in project.refusal(sources.WebDataset(path.parent))


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ([("b.jpg", picture("JPEG")[:-9])], "b.jpg is an image that is cut off"),
        ([("b.cls", b"one")], "b.cls cannot be read as cls"),
        ([("b.json", b"{")], "b.json cannot be read as json"),
        ([("b.npy", b"PK\x03\x04" + bytes(40))], "b.npy cannot be read as npy"),
        ([("b.npy", b"\x93NUMPY\x01\x00\x04\x00{((\n")], "b.npy cannot be read as npy"),
        ([("b.cls", b"1"), ("b.CLS", b"2")], "b.CLS is in the shard twice"),
    ],
)
def test_broken_sample_is_a_bad_record_that_names_its_member(project, members, reason):
    path = shard(project, [("a.jpg", picture("JPEG")), *members, ("c.jpg", picture("JPEG"))])
    dataset = project.build(
        sources.WebDataset(path, steps=[steps.Resize("jpg", max_side=4)]), max_bad_records=1
    )
    record = json.loads(files_of(dataset)["bad_records.jsonl"])
    assert record["place"] == "a.tar, row 2"
    assert record["reason"].startswith(reason)
    assert [np.shape(row["jpg"]) for row in load(dataset)] == [(3, 4, 3)] * 2


@pytest.mark.parametrize("length", [0, 700, 1024, 1100])
def test_shard_that_is_cut_off_is_refused(project, length):
    path = shard(project, [("a.txt", b"x" * 400), ("b.txt", b"y")])
    path.write_bytes(path.read_bytes()[:length])
    assert "a.tar is cut off, damaged or not a tar file" in project.refusal(sources.WebDataset(path))


def test_joined_shards_are_read_to_their_end_and_an_unsorted_one_is_refused(project):
    data = b"".join(shard(project, [(f"{name}.txt", b"x")]).read_bytes() for name in "ab")
    assert len(head(project.build(sources.WebDataset(project.file("both.tar", data))))) == 2
    path = shard(project, [("a.txt", b"x"), ("b.txt", b"y"), ("a.cls", b"1")])
    assert "tar --sort=name" in project.refusal(sources.WebDataset(path))


def test_other_image_of_a_sample_that_is_not_turned_is_pointed_out(project):
    path = shard(project, [("a.jpg", marked("JPEG", 6)), ("a.seg.png", marked("PNG", mode="L"))])
    dataset = project.build(sources.WebDataset(path, steps=[steps.Resize("jpg", max_side=40)]))
    assert any('"seg.png" was not turned too' in note for note in dataset.notes)


@pytest.mark.parametrize("names", [["talk.1.txt", "talk.2.txt"], ["a_1.25.txt", "b_3.75.txt"]])
def test_dot_within_a_samples_name_is_a_doubt(project, names):
    source = sources.WebDataset(shard(project, [(name, b"a") for name in names]))
    assert "dotted_names" in project.refusal(source)
    assert project.build(source, accept=["dotted_names"]).changed


@pytest.mark.parametrize("suffixes", [["left.txt", "right.txt"], ["0.txt", "1.txt", "cls"], ["x2.txt"]])
def test_parts_of_a_sample_may_have_dots(project, suffixes):
    source = sources.WebDataset(
        shard(project, [(f"{key}.{suffix}", b"1") for key in "ab" for suffix in suffixes])
    )
    assert [sorted(row) for row in project.rows(source)] == [suffixes] * 2


def test_member_that_is_gzipped_is_unpacked(project):
    members = {"a.cls.gz": b"7", "a.txt.gz": b"hello", "a.png.gz": picture("PNG")}
    dataset = project.build(
        sources.WebDataset(shard(project, [(n, gzip.compress(d)) for n, d in members.items()]))
    )
    [row] = head(dataset)
    assert (row["cls.gz"], row["txt.gz"], types(dataset)["png.gz"]) == (7, "hello", "image[?, ?, 3]")
    assert "as gzip" in project.refusal(sources.WebDataset(shard(project, [("a.cls.gz", b"7")])))


def test_names_may_restart_in_each_shard_but_a_copy_of_a_shard_is_a_repeat(project):
    for folder, texts in (("t", ["ab", "cd"]), ("copies", ["ab", "ab"])):
        for number, own in enumerate(texts):
            shard(
                project, [(f"{n}.txt", text.encode()) for n, text in enumerate(own)], f"{folder}/{number}.tar"
            )
    assert [row["txt"] for row in project.rows(sources.WebDataset(project.folder / "in/t"))] == list("abcd")
    assert "Duplicate key" in project.refusal(sources.WebDataset(project.folder / "in/copies"))


def test_braces_may_hold_lists_and_ranges(project):
    for name in ("a0", "a1", "a2", "b0", "b1", "c0"):
        shard(project, [(f"{name}.txt", name.encode())], f"{name[0]}/part-0{name[1]}.tar")
    source = sources.WebDataset(f"{project.folder}/in/{{a,b}}/part-{{00..01}}.tar")
    assert [row["txt"] for row in project.rows(source)] == ["a0", "a1", "b0", "b1"]
