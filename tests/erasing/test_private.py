"""The values of a private column are in the shards, and nowhere else."""

import logging

import pytest
from click.testing import CliRunner

from airflow_tfrecord import Checks, read_table, sources, splitting, steps, withdraw
from airflow_tfrecord import transform as tft
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import DatasetError
from tests.support.building import files_of
from tests.support.page import Shown, open_client

pytestmark = pytest.mark.engine("in_process")

PEOPLE = "id,mail,pay\n1,secret1@x.org,98765\n2,secret2@x.org,98765\n3,secret2@x.org,98765\n"
PRIVATE = {"private": ["mail", "pay"]}


def leaks(text):
    return [word for word in ("secret", "98765", "98,765") if word in str(text).lower()]


def leaks_beside_shards(project):
    return {
        name: found
        for name, data in files_of(str(project.data_dir)).items()
        if ".tfrecord" not in name and (found := leaks(data))
    }


@pytest.mark.parametrize(
    "own",
    [
        [],
        [steps.Select("id", "upper(mail) AS shout", "pay + 0 AS more")],
        [steps.Deduplicate("pay")],
        [steps.Balance("mail")],
    ],
)
def test_no_other_file_and_no_log_has_them(project, caplog, own):
    caplog.set_level(logging.INFO)
    source = project.csv(PEOPLE + "4,secret3@x.org,secret\n" * (not own), key=["id", "mail"], steps=own)
    built = project.build(source, max_bad_records=1, features={} if own else {"pay": "int64"}, **PRIVATE)
    assert leaks(read_table(built.path).to_pylist())
    assert (leaks_beside_shards(project), leaks(caplog.text), leaks(built.notes)) == ({}, [], [])


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({"key": "mail"}, {}),
        ({}, {"features": {"mail": "int64"}}),
        ({}, {"features": {"mail": ["a", "b"]}}),
        ({}, {"features": {"mail": "image"}}),
        ({}, {"features": {"mail": "timestamp"}}),
        ({"steps": [steps.Where("mail::INTEGER > 1")]}, {}),
        ({"steps": [steps.Select("*", "mail::DATE AS day")]}, {}),
        ({}, {"split_by": splitting.ByColumn("mail", values={"train": "a", "test": "b"})}),
        ({"key": "id"}, {"ratios": {"a": 1, "b": 1}, "split_by": splitting.Stratified("mail")}),
    ],
)
def test_no_error_has_them(project, options, settings):
    source = project.csv(PEOPLE, **options)
    where = {"source": source} if "split_by" in settings else {"splits": {"train": source}}
    with pytest.raises(DatasetError) as raised:
        project.build(**where, **settings, **PRIVATE, num_shards=9 if "ratios" in settings else None)
    assert not leaks(raised.value), raised.value


def test_no_failed_check_and_no_unreadable_line_has_them(project):
    splits = {name: project.csv(PEOPLE, f"{name}.csv") for name in ("train", "test")}
    assert not leaks(
        project.refusal(None, DatasetError, splits=splits, checks=Checks(disjoint_splits=["mail"]), **PRIVATE)
    )
    assert not leaks(project.refusal(project.csv(PEOPLE + "4,secret,1,2,3\n"), **PRIVATE))
    assert not leaks(project.refusal(project.jsonl('{"mail": "a", "pay": 1}\n{"mail": "secret'), **PRIVATE))
    assert leaks_beside_shards(project) == {}


def test_workers_hide_them_too(project):
    source = project.csv(PEOPLE)
    with pytest.raises(DatasetError) as raised:
        type(project)(project.folder).build(source, features={"mail": "int64"}, workers=2, **PRIVATE)
    assert "(private)" in str(raised.value)


def test_it_carries_over_to_later_versions_and_through_other_datasets(project):
    project.build(project.csv(PEOPLE), **PRIVATE)
    later = project.build(project.csv(PEOPLE + "4,secret4@x.org,1\n"))
    project.build(sources.Dataset(later.path, steps=[steps.Select("mail AS contact")]), name="derived")
    joined = sources.Query(
        "SELECT id, mail || '!' AS m FROM t", tables={"t": sources.Dataset(later.path)}, key="id"
    )
    project.build(joined, name="joined")
    assert leaks_beside_shards(project) == {}


def test_a_mistyped_name_is_refused(project):
    assert 'Did you mean "mail"' in project.refusal(project.csv(PEOPLE), private=["mial"])


def test_the_page_and_diff_hide_them_also_of_a_version_from_before(project, monkeypatch):
    first = project.build(project.csv(PEOPLE), features={"mail": "label"})
    second = project.build(project.csv(PEOPLE + "4,secret4@x.org,1\n"), **PRIVATE)
    monkeypatch.setenv("AIRFLOW__TFRECORD__UI_DATA_DIRS", str(project.data_dir))
    page = Shown(open_client()).click("shop")
    values = page.click("2.0.0", "Counts").url.replace("feature=id", "feature=mail")
    for shown in (page.click("1.0.0"), page.click("2.0.0"), page.submit(), page.go(values)):
        assert not leaks(shown.html.main), shown.url
    assert "(private)" in page.click("1.0.0").text("#samples")
    assert not leaks(CliRunner().invoke(main, ["diff", first.path, second.path]).output)


def test_what_was_inherited_reaches_derived_columns_also_from_a_withdrawn_version(project):
    withdraw(project.build(project.csv(PEOPLE), **PRIVATE).path, reason="wrong")
    project.build(project.csv(PEOPLE, steps=[steps.Select("id", "mail AS contact", "pay + 0 AS more")]))
    assert leaks_beside_shards(project) == {}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, to_json(t)::VARCHAR AS j FROM t",
        "SELECT id, COLUMNS('ma.*') AS z FROM t",
        "SELECT id, b, c FROM t x(id, b, c)",
        "SELECT id, #2 AS z FROM t",
        "SELECT 0 AS id, 'a' AS z UNION ALL SELECT id, mail FROM t",
        "SELECT id, s.* FROM (SELECT id, {'z': mail} AS s FROM t)",
        "SELECT id, s.z FROM (SELECT id, {'z': mail} AS s FROM t)",
    ],
)
def test_no_way_of_renaming_in_a_query_loses_it(project, query):
    tables = {"t": sources.Dataset(project.build(project.csv(PEOPLE), name="first", **PRIVATE).path)}
    assert leaks(read_table(project.build(sources.Query(query, tables=tables, key="id")).path).to_pylist())
    assert leaks_beside_shards(project) == {}


def test_it_goes_through_an_analyzer_and_with_a_fitted_transform(project):
    def highest(row):
        return {"pay": row["pay"], "most": row["id"] * 0 + tft.max(row["pay"])}

    first = project.build(project.csv(PEOPLE), transform=highest, **PRIVATE)
    project.build(project.csv(PEOPLE), name="other", transform_from=first.path)
    assert [name for name in leaks_beside_shards(project) if "transform" not in name] == []
