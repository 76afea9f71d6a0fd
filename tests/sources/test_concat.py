"""Several sources as one."""

import pytest

from airflow_tfrecord import build, load_spec, sources
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.steps import Select, Where
from tests.support.building import content_of, head

pytestmark = pytest.mark.engine("in_process")


def test_bytes_are_those_of_one_file_with_all_rows(project):
    parts = [
        project.csv("id,fare\n1,2.5\n2,\n"),
        project.parquet({"id": [3, 9], "price": [4, 0]}, steps=[Select("id", "price AS fare")]),
        sources.Concat([project.jsonl('{"id": 4, "fare": 1, "note": "x"}')]),
    ]
    whole = {"id": [1, 2, 3, 4], "fare": [2.5, None, 4, 1], "note": [None, None, None, "x"]}
    settings = {"ratios": {"train": 1}, "statistics": False}
    expected = project.build(source=project.parquet(whole, name="whole.parquet", key="id"), **settings)
    found = project.build(source=sources.Concat(parts, key="id", steps=[Where("id < 9")]), **settings)
    assert content_of(found) == content_of(expected)


def test_rows_without_a_key_keep_their_order_even_if_their_files_have_one_name(project):
    first, second = project.csv("x\n2\n1\n", "a/part.csv"), project.csv("x\n0\n", "b/part.csv")
    source = sources.Concat([first, second, project.csv("x\n2\n1\n", "c/part.csv")])
    assert project.column(source)[1] == [2, 1, 0, 2, 1]
    assert project.build(source, cache_dir=project.folder / "cache").splits["train"].num_examples == 5


def test_nested_sources_keep_their_rows_apart(project):
    same = project.csv("x\n1\n")
    source = sources.Concat([sources.Concat([same, same]), same, sources.Concat([same, same])])
    assert (
        project.build(source, on_duplicate="first", accept=["shared_files"]).splits["train"].num_examples == 5
    )


def test_generators_and_tables_go_together(project):
    made = sources.Generator(lambda: iter([("made", {"x": 7})]))
    dataset = project.build(sources.Concat([made, project.csv("x\n1\n")]))
    assert sorted(row["x"] for row in head(dataset)) == [1, 7]


def test_key_that_two_sources_have_names_both(project):
    source = sources.Concat([project.csv("id,x\n1,a\n"), project.parquet({"id": [1], "x": ["b"]})], key="id")
    message = project.refusal(source)
    assert ("table.csv, row 1" in message, "table.parquet, row 1" in message) == (True, True)
    assert project.rows(source, on_duplicate="first") == [{"id": 1, "x": "a"}]


def test_unshuffled_order_needs_a_key_in_all_sources_or_in_none(project):
    source = sources.Concat([project.csv("id\n0\n", key="id"), project.parquet({"id": [5, 6]})])
    assert "some of its sources have keys" in project.refusal(source, InvalidSpecError, shuffle=False)


def test_input_is_absent_only_if_all_of_it_is(project):
    for other, is_absent in (project.csv("x\n1\n"), False), (sources.CSV("nor.csv"), True):
        with pytest.raises(MissingInputError) as raised:
            project.build(sources.Concat([sources.CSV("no.csv"), other]))
        assert raised.value.is_absent == is_absent


@pytest.mark.parametrize(
    ("given", "options"),
    [([], {}), (["a.csv"], {}), (sources.CSV("a"), {}), ([sources.Generator(list)], {"key": "id"})],
)
def test_wrong_argument_is_refused_at_once(given, options):
    with pytest.raises(InvalidSpecError):
        sources.Concat(given, **options)


def test_yaml_and_templates_reach_the_sources_within(project):
    project.csv("x\n1\n")
    project.csv("x\n1\n", "other.csv")
    text = "{kind: concat, sources: [{kind: csv, path: '{{ file }}'}, {kind: csv, path: other.csv}]}"
    spec = load_spec(
        project.file("a.yaml", f"name: a\nversion: 1.0.0\ndata_dir: out\nsplits: {{train: {text}}}")
    )
    assert head(build(spec._rendered(lambda _: str(project.folder / "in/table.csv")))) == [{"x": 1}] * 2
