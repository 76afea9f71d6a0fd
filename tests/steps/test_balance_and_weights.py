"""Balance, and a Concat with weights."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord import Checks, export, sources, splitting, steps
from airflow_tfrecord.errors import CheckFailedError, InvalidSpecError
from airflow_tfrecord.pipeline.choosing.quotas import apportioned
from airflow_tfrecord.shuffle.budget import Budget
from tests.support.building import classes, content_of, head

pytestmark = pytest.mark.engine("in_process")

HALVES = {"train": 1, "test": 1}


def pets(numbers):
    return {"id": numbers, "pet": ["eel" if n % 10 == 0 else "dog" if n % 10 < 4 else "cat" for n in numbers]}


def counted(dataset, split="train", column="pet"):
    return Counter(row[column] for row in head(dataset, split))


def ids(dataset, split="train"):
    return sorted(row["id"] for row in head(dataset, split))


def test_each_value_keeps_as_many_rows_as_the_rarest_and_the_summary_says_so(project):
    built = project.build(project.parquet(pets(range(200)), key="id", steps=[steps.Balance("pet")]))
    assert counted(built) == {"cat": 20, "dog": 20, "eel": 20}
    shares = '"cat" 20 (33.3%), "dog" 20 (33.3%), "eel" 20 (33.3%)'
    assert f'train: Balance kept 60 of the 200 rows of "train": {shares}.' in built.notes


def test_the_choice_goes_by_keys_and_not_by_files_order_or_budget(project, monkeypatch):
    balance = [steps.Balance("pet", at_most=30)]
    one = project.build(project.parquet(pets(range(200)), key="id", steps=balance))
    assert counted(one) == {"cat": 30, "dog": 30, "eel": 20}
    for part in range(3):
        project.parquet(pets(range(199 - part, -1, -3)), f"t/{part}.parquet")
    monkeypatch.setattr(Budget, "of", lambda memory: Budget(10**6, 10**6, 50, 64))
    assert content_of(one) == content_of(
        project.build(sources.Parquet(project.folder / "in/t", key="id", steps=balance))
    )


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("split_by", [None, splitting.Stratified("pet"), splitting.ByGroup("id")])
def test_no_row_changes_its_split_and_the_test_split_is_left_whole(project, key, split_by):
    plain, balanced = (
        project.build(
            source=project.parquet(pets(range(300)), key=key, steps=own), ratios=HALVES, split_by=split_by
        )
        for own in ([], [steps.Balance("pet"), steps.Select("id", "pet", "1 AS more")])
    )
    assert ids(balanced, "test") == ids(plain, "test")
    assert set(ids(balanced)) < set(ids(plain))
    assert counted(balanced) == dict.fromkeys(["cat", "dog", "eel"], counted(plain)["eel"])


def test_a_split_is_balanced_only_if_it_is_named(project):
    def built(**named):
        own = [steps.Balance("pet", at_most=2, **named)]
        splits = {name: project.parquet(pets(range(50)), f"{name}.parquet", steps=own) for name in HALVES}
        return [split.num_examples for split in project.build(splits=splits).splits.values()]

    assert (built(), built(splits=["train", "test"])) == ([50, 6], [6, 6])
    with pytest.raises(InvalidSpecError, match='has "val", and the splits are test, train'):
        built(splits="val")


def test_a_label_keeps_its_classes_and_is_reported_by_name(project):
    version = project.build(
        project.parquet(pets(range(50)), key="id"), name="pets", features={"pet": "label"}
    )
    built = project.build(sources.Dataset(version.path, steps=[steps.Balance("pet")]))
    assert classes(built) == classes(version)
    assert any('"eel" 5 (33.3%)' in note for note in built.notes)


def test_the_values_of_a_column_that_is_left_out_are_not_published(project):
    source = project.parquet(pets(range(50)), key="id", steps=[steps.Balance("pet"), steps.Select("id")])
    manifest = Path(project.build(source).path, "manifest.json").read_text()
    assert "3 values, each with 5 to 5" in manifest
    assert "eel" not in manifest


def test_rows_without_a_value_are_not_taken_for_the_rarest_class(project):
    source = project.csv("id,pet\n1,cat\n2,cat\n3,\n", steps=[steps.Balance("pet")])
    assert '1 rows of "train" have no value in "pet"' in project.refusal(source)
    assert 'Did you mean "pet"?' in project.refusal(
        project.csv("pet\na\n", steps=[steps.Balance("pets")]), InvalidSpecError
    )


def test_repeated_keys_and_leaks_are_still_found(project):
    twice = project.parquet(pets([1, 1, 2, 10]), key="id", steps=[steps.Balance("pet", at_most=9)])
    assert "Duplicate keys" in project.refusal(twice)
    assert ids(project.build(twice, on_duplicate="first")) == [1, 2, 10]
    source = project.parquet(pets(range(50)), key="id", steps=[steps.Balance("pet")])
    leak = project.refusal(
        None, CheckFailedError, source=source, ratios=HALVES, checks=Checks(disjoint_splits=["pet"])
    )
    assert 'expected no shared "pet"' in leak


def test_unshuffled_rows_keep_their_order(project):
    source = project.parquet(pets(range(99, -1, -1)), steps=[steps.Balance("pet")], row_group_size=7)
    order = [row["id"] for row in project.rows(source)]
    assert (len(order), order) == (30, sorted(order, reverse=True))


def three(project, key="id", **settings):
    sizes = {"a": 100, "b": 40, "c": 10}
    parts = [
        project.parquet({"id": range(1000 * n, 1000 * n + size), "from": [name] * size}, f"{name}.parquet")
        for n, (name, size) in enumerate(sizes.items())
    ]
    return sources.Concat(parts, key=key, **settings)


def test_by_default_the_total_is_the_most_that_repeats_no_row(project):
    built = project.build(three(project, weights=[0.5, 0.4, 0.1]))
    assert counted(built, column="from") == {"a": 50, "b": 40, "c": 10}
    assert len(set(ids(built))) == 100
    assert any("Concat took 100 rows: 50 (50.0%) from the 100 of source 1;" in note for note in built.notes)
    assert '"weights"' in Path(built.path, "manifest.json").read_text()


@pytest.mark.parametrize("key", ["id", None])
def test_rows_are_repeated_evenly_and_each_stays_in_one_split(project, key):
    source = three(project, key, weights=[1, 0, 1], total=70)
    built = project.build(source=source, ratios=HALVES, checks=Checks(disjoint_splits=["id"]))
    train, test = (Counter(ids(built, split)) for split in HALVES)
    assert train.keys().isdisjoint(test)
    assert Counter((train + test).values()) == {1: 35, 3: 5, 4: 5}


def test_weights_apply_to_sources_of_any_depth_and_before_the_steps(project):
    inner = three(project, weights=[1, 1, 1], total=60)
    more = project.csv("id,from\n5000,d\n", key="id")
    source = sources.Concat([inner, more], weights=[40, 1], total=123, steps=[steps.Where("\"from\" != 'a'")])
    assert counted(project.build(source), column="from") == {"b": 40, "c": 40, "d": 3}


def test_packed_sources_are_mixed_by_their_tokens(project):
    pack = [steps.Pack("tokens", length=4)]
    parts = [
        project.parquet({"tokens": [[n] * size]}, f"{n}.parquet", steps=pack)
        for n, size in enumerate([400, 8])
    ]
    built = project.build(sources.Concat(parts, weights=[1, 1], total=10))
    assert Counter(row["tokens"][0] for row in head(built)) == {0: 5, 1: 5}


def test_shares_that_cannot_be_had_are_refused(project):
    assert "which needs shuffle=True" in project.refusal(
        three(project, weights=[1, 1, 1], total=60), shuffle=False
    )
    assert "limit of 1,000 times" in project.refusal(three(project, weights=[1, 1, 1], total=10**9))
    empty = sources.Concat([three(project), project.csv("id\n")], weights=[1, 1])
    assert "Source 2 of the Concat has no rows" in project.refusal(empty)
    for wrong in (
        {"weights": [1, 1]},
        {"weights": [1, -1, 1]},
        {"total": 5},
        {"weights": [1, 1, 1], "total": 0},
    ):
        with pytest.raises(InvalidSpecError, match="Concat's"):
            three(project, **wrong)


def test_weights_and_the_cap_take_templates(project):
    source = three(
        project, weights=["{{ a }}", 1, 1], total="{{ n }}", steps=[steps.Balance("from", at_most="{{ a }}")]
    )
    rendered = source._rendered({"{{ a }}": "2", "{{ n }}": "8"}.get)
    assert (rendered.weights, rendered.total, rendered.steps[0].at_most) == ([2, 1, 1], 8, 2)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**12), st.lists(st.fractions(0, 9), min_size=1).filter(any))
def test_the_shares_add_up_and_none_is_off_by_a_row(total, weights):
    shares = [weight / sum(weights) for weight in weights]
    counts = apportioned(total, shares)
    assert sum(counts) == total
    assert all(abs(count - total * share) < 1 for count, share in zip(counts, shares, strict=True))


def test_an_export_is_balanced_like_train(project):
    source = project.parquet({"c": ["a", "a", "a", "b"]}, steps=[steps.Balance("c")])
    assert export(source=source, output=project.folder / "out").num_examples == 2
