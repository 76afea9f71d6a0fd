"""Documents are divided, and their repeats dropped, before Pack joins them."""

from collections import Counter

import pytest

from airflow_tfrecord import Checks, sources, splitting, steps
from airflow_tfrecord.errors import CheckFailedError, EmptySplitError
from airflow_tfrecord.stages.build import build_on
from airflow_tfrecord.staging.receipts import Receipts
from tests.support.building import content_of, head
from tests.support.engines import InProcessEngine

pytestmark = pytest.mark.engine("in_process")

HALVES = {"train": 1, "test": 1}
PACK = steps.Pack("tokens", length=8, pad=-1)


def documents(numbers):
    """Each token is the number of its document."""
    return {"id": numbers, "user": [n % 10 for n in numbers], "tokens": [[n] * (n % 13 + 1) for n in numbers]}


def tokens(dataset, split="train"):
    return Counter(token for row in head(dataset, split) for token in row["tokens"])


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("id", {"ratios": HALVES}),
        ("id", {"ratios": HALVES, "split_by": splitting.Stratified("user")}),
        (
            None,
            {
                "ratios": HALVES,
                "split_by": splitting.ByGroup("user"),
                "checks": Checks(disjoint_splits=["user"]),
            },
        ),
        (None, {"split_by": splitting.ByTime("id", starts={"train": 5, "test": 70})}),
    ],
)
def test_each_split_has_the_tokens_of_the_documents_that_it_would_have_unpacked(project, key, settings):
    for part in range(3):
        project.parquet(documents(range(part, 100, 3)), f"t/{part}.parquet")
    plain, packed = (
        project.build(source=sources.Parquet(project.folder / "in/t", key=key, steps=own), **settings)
        for own in ([], [PACK])
    )
    for split in HALVES:
        found = tokens(packed, split)
        assert found.pop(-1, 0) < 8
        assert found == tokens(plain, split)
    assert set(plain.notes) <= set(packed.notes)


def test_equal_documents_without_a_key_stay_together(project):
    dataset = project.build(source=project.parquet(documents([*range(60)] * 2), steps=[PACK]), ratios=HALVES)
    assert tokens(dataset).keys() & tokens(dataset, "test").keys() <= {-1}
    one = project.parquet({"tokens": [[1] * 80]}, steps=[PACK])
    assert "is empty" in project.refusal(source=one, ratios=HALVES, error=EmptySplitError)


def test_ends_of_all_files_are_packed_together_also_in_a_concat(project):
    parts = [
        project.parquet({"tokens": [[n] * size]}, f"t/{n}.parquet") for n, size in enumerate([7, 3, 3, 4])
    ]
    pack = [steps.Pack("tokens", length=4)]
    for source in sources.Parquet(project.folder / "in/t", steps=pack), sources.Concat(parts, steps=pack):
        dataset = project.ordered(source)
        assert [row["tokens"] for row in head(dataset)] == [[0] * 4, [0, 0, 0, 1], [1, 1, 2, 2], [3] * 4]
        assert [row["segment_ids"] for row in head(dataset)][1:3] == [[1, 1, 1, 2], [1, 1, 2, 2]]
        assert any("dropped 1 token " in note for note in dataset.notes)


def test_repeats_are_dropped_or_refused_first(project):
    source = project.parquet({"id": [1, 2, 1, None], "tokens": [[1], [2], [3], [4]]}, key="id", steps=[PACK])
    assert 'row 4: the value in column "id" is missing' in project.refusal(source)
    assert 'Duplicate keys: 1, such as "1" in "train"' in project.refusal(source, max_bad_records=1)
    dataset = project.build(source, on_duplicate="first", max_bad_records=1)
    assert (tokens(dataset), dataset.bad_records) == ({1: 1, 2: 1, -1: 6}, 1)


def test_leak_is_found_among_the_documents(project):
    splits = {
        name: project.parquet(documents(numbers), f"{name}.parquet", key="id", steps=[PACK])
        for name, numbers in {"train": [1, 2], "test": [12]}.items()
    }
    message = project.refusal(splits=splits, checks=Checks(disjoint_splits=["user"]), error=CheckFailedError)
    assert 'found 1, such as "2" in "test" and "train"' in message
    assert project.build(splits=splits, checks=Checks(disjoint_splits=True)).changed


def test_packed_and_other_rows_are_divided_side_by_side(project):
    others = project.parquet({"tokens": [[n] * 8 for n in range(100, 140)]}, "others.parquet")
    source = sources.Concat([project.parquet(documents(range(40)), key="id", steps=[PACK]), others])
    dataset = project.build(source=source, ratios=HALVES)
    train, test = (tokens(dataset, split).keys() - {-1} for split in HALVES)
    assert sorted([*train, *test]) == [*range(40), *range(100, 140)]
    assert min(train) < 40 < max(train)


def test_damaged_file_of_the_exchange_is_written_again(project, monkeypatch):
    source, damaged, collect = (
        project.parquet(documents(range(50)), key="id", steps=[PACK]),
        [],
        Receipts.collect,
    )
    expected = content_of(project.build(source=source, ratios=HALVES))

    def damaging(self, engine, title, *arguments, **options):
        if title.startswith("Regrouping") and not damaged:
            damaged.extend(project.data_dir.rglob("exchange/*.arrows"))
            for file in damaged:
                file.write_bytes(bytes(file.stat().st_size))
        return collect(self, engine, title, *arguments, **options)

    monkeypatch.setattr(Receipts, "collect", damaging)
    assert content_of(build_on(InProcessEngine(), project.spec(source=source, ratios=HALVES))) == expected
    assert damaged


def test_key_in_two_sources_that_are_packed_on_their_own_is_refused(project):
    parts = [project.parquet(documents([1]), f"{name}.parquet", key="id", steps=[PACK]) for name in "ab"]
    assert "move Pack to the steps" in project.refusal(sources.Concat(parts), on_duplicate="first")


def test_empty_lists_do_not_count_for_the_ratios(project):
    source = project.parquet({"tokens": [[n] * (n % 2) for n in range(800)]}, steps=[PACK])
    assert 150 < len(tokens(project.build(source=source, ratios=HALVES))) < 250
