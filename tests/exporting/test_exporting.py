"""An export's names, and what happens to the folder that it goes to."""

from itertools import count

import pytest
from airflow.providers.common.compat.sdk import DAG
from click.testing import CliRunner

from airflow_tfrecord import SplitInfo, sources
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import InvalidSpecError, VersionExistsError
from airflow_tfrecord.operators import ExportTFRecordOperator
from airflow_tfrecord.spec.export import ExportSpec
from airflow_tfrecord.storage.location import Location
from tests.support.building import files_of
from tests.support.dag_run import Run
from tests.support.faults import interrupted
from tests.support.stages import flip_a_byte

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def source(project):
    return project.csv("n\n" + "".join(f"{n}\n" for n in range(20)))


@pytest.mark.parametrize(
    ("settings", "last"),
    [
        ({"prefix": "NS", "shard_name_template": "_S.NNN", "suffix": ".SN"}, "NS_11.012.SN"),
        (
            {"prefix": "a/b", "suffix": ".tfrecord.gz", "compression": "gzip"},
            "a/b-00011-of-00012.tfrecord.gz",
        ),
        ({"shard_name": lambda shard, count: f"{count - shard}.bin", "compression": "gzip"}, "1.bin"),
        ({"shard_name": lambda shard, count: f"{shard}", "suffix": ".x", "compression": "zstd"}, "11.x.zst"),
    ],
)
def test_names(source, settings, last):
    assert ExportSpec(source=source, output="out", **settings).names.of(12)[-1] == last


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shard_name_template": "-N"}, 'would be named "part-2.tfrecords"'),
        ({"shard_name": lambda shard, count: ["a", "a/b"][shard]}, 'would be named "a"'),
        ({"prefix": "../up"}, "inside the output folder"),
        ({"shard_name": lambda shard, count: f"/tmp/{shard}"}, "inside the output folder"),
        ({"shard_name": lambda shard, count: ["a", "_SUCCESS"][shard]}, "own files"),
        ({"shard_name": lambda shard, count: f"{shard}", "prefix": "part"}, "or else prefix"),
        ({"compression": "rar"}, 'no compression "rar"'),
        ({"compression": "gzip", "index": True}, "no positions"),
    ],
)
def test_wrong_setting_is_refused_before_anything_is_written(project, source, settings, message):
    with pytest.raises(InvalidSpecError, match=message):
        project.export(source=source, output=project.folder / "out", num_shards=2, **settings)
    assert not (project.folder / "out").exists()


def test_second_export_follows_the_overwrite_rule_and_spares_other_files(site, source, project):
    (site.root / "README").write([b"mine"])
    settings = {"source": source, "output": site.root.url, "temp_directory": project.folder / "temp"}
    assert project.export(**settings, num_shards=3, prefix="old/part", index=True).changed
    assert not project.export(**settings, num_shards=3, prefix="old/part", index=True).changed
    before = files_of(site.root.url)
    with pytest.raises(VersionExistsError, match="other content"):
        project.export(**settings)
    assert files_of(site.root.url) == before
    project.export(**settings, overwrite=True)
    assert sorted(files_of(site.root.url)) == ["README", "_SUCCESS", "part-00000-of-00001.tfrecords"]
    assert files_of(project.folder / "temp") == {}


def test_shards_of_another_program_are_replaced_only_on_request(project, source):
    output = project.file("out/part-00007-of-00009.tfrecords", "theirs").parent
    with pytest.raises(VersionExistsError, match=r"00007-of-00009\.tfrecords is in the way"):
        project.export(source=source, output=output)
    project.export(source=source, output=output, overwrite=True)
    assert sorted(files_of(output)) == ["_SUCCESS", "part-00000-of-00001.tfrecords"]


def test_overwrite_that_dies_at_any_step_has_no_false_marker_and_is_finished_by_a_retry(project, source):
    output = Location(str(project.folder / "out"))
    settings = {"source": source, "output": output.url, "overwrite": True}
    clean = files_of(project.export(**settings, num_shards=2).path)
    for step in count():
        project.export(**settings, num_shards=3, prefix="old")
        seen = count()
        with interrupted(
            output, lambda _, __, url, n=step, seen=seen: ".staging" not in url and next(seen) == n
        ) as fault:
            project.export(**settings, num_shards=2)
        if not fault.has_struck:
            break
        if (output / "_SUCCESS").stat():
            assert CliRunner().invoke(main, ["verify", output.url]).exit_code == 0
        assert files_of(project.export(**settings, num_shards=2).path) == clean
    assert step >= 9


def test_command_line_exports_and_verifies(project, source):
    def run(*words):
        return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)

    out = project.folder / "out"
    result = run(
        "export",
        "--input",
        source.path,
        "--output",
        out,
        "--compression=gzip",
        "--num-shards=2",
        "--prefix=x",
    )
    assert result.stdout.splitlines()[-1] == str(out)
    assert run("verify", out).stdout == "OK: 20 examples in 2 shards.\n"
    assert run("head", out, "-n1").stdout == '{"n": 0}\n'
    (out / "notes-00000-of-00003.txt").touch()
    assert run("verify", out).exit_code == 0
    (out / "x-00000-of-00003.tfrecords.gz").touch()
    assert "x-00000-of-00003.tfrecords.gz is named like a shard" in run("verify", out).stderr
    flip_a_byte(Location(str(out / "x-00001-of-00002.tfrecords.gz")))
    assert "x-00001-of-00002.tfrecords.gz" in run("verify", out).stderr


def test_operator_renders_its_templates_and_returns_a_split_info(project):
    project.csv("n\n1\n2\n", "2026-01-02.csv")
    with DAG("export") as dag:
        ExportTFRecordOperator(
            task_id="export",
            source=sources.CSV(f"{project.folder}/in/{{{{ ds }}}}.csv"),
            output=f"{project.folder}/out/{{{{ ds }}}}",
            prefix="{{ ds }}",
        )
    result = Run(dag).task("export")
    assert SplitInfo.from_xcom(result).shard_lengths == [2]
    assert sorted(files_of(project.folder / "out/2026-01-02")) == [
        "2026-01-02-00000-of-00001.tfrecords",
        "_SUCCESS",
    ]


def test_overwrite_never_takes_an_input_or_a_file_of_another_kind(project):
    source = project.csv("n\n1\n", "part-00000-of-00001.csv")
    project.file("part-0-of-1/keep.txt", "mine")
    project.export(source=source, output=source.path.parent, overwrite=True)
    assert {"part-00000-of-00001.csv", "part-0-of-1/keep.txt"} < files_of(source.path.parent).keys()
    with pytest.raises(InvalidSpecError, match="is an input"):
        project.export(source=source, output=source.path.parent, suffix=".csv", overwrite=True)


def test_export_neither_feeds_on_itself_nor_reaches_into_another(project, source):
    folder = project.folder / "records"
    project.export(source=source, output=folder / "first")
    project.export(source=sources.TFRecord(folder), output=folder / "second")
    with pytest.raises(InvalidSpecError, match="own output"):
        project.export(source=sources.TFRecord(folder), output=folder / "second", overwrite=True)
    with pytest.raises(InvalidSpecError, match="another export"):
        project.export(source=source, output=folder, prefix="first/part", overwrite=True)


def test_stray_shard_is_noticed_by_an_export_of_the_same_content(project, source):
    info = project.export(source=source, output=project.folder / "in/out")
    project.file("out/part-00003-of-00004.tfrecords.gz", "stray")
    assert project.export(source=source, output=info.path, overwrite=True).changed
    assert sorted(files_of(info.path)) == ["_SUCCESS", "part-00000-of-00001.tfrecords"]
