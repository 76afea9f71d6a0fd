import re

from click.testing import CliRunner

from airflow_tfrecord.cli import main

TABLE = {"n": [0, 1, 1, 3], "city": ["Oslo", "Oslo", "\x1b[2J[red]", None]}


def run(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def cells(output):
    return [re.split(r"\s{3,}", line.strip()) for line in output.splitlines()]


def test_inspect_shows_shards_and_statistics_with_data_as_text(project):
    output = run("inspect", project.build(project.parquet(TABLE), description="\x1b[31mred").path).stdout
    assert ["n", "0%", "0 to 3, mean 1.25", "▄█ ▄"] in cells(output)
    assert ["city", "25%", "2 distinct values", "█▄", r"Oslo 66.7%, \x1b[2J[red] 33.3%"] in cells(output)
    assert any(row[:2] == ["shop-train.tfrecord-00000-of-00001", "4"] for row in cells(output))
    assert "\x1b" not in output


def test_diff_exits_with_1_on_any_change(project):
    def diff(table, **settings):
        return run("diff", first.path, project.build(project.parquet(table), **settings).path)

    first = project.build(project.parquet(TABLE))
    same = diff(TABLE, shuffle=False, num_shards=2)
    assert (same.exit_code, same.stdout) == (0, "No differences.\n")
    shifted = diff(TABLE | {"n": [0, 1, 3, 3]})
    assert shifted.exit_code == 1
    assert ["train: n", "0.250", "before", "0%", "0 to 3, mean 1.25", "▄█ ▄"] in cells(shifted.stdout)
    other = cells(diff({"n": [0.5] * 6}, config="other").stdout)
    assert all(
        row in other
        for row in (["n", "int64", "float32"], ["city", "optional text", "-"], ["train", "4", "6", "+50.0%"])
    )
    assert diff(TABLE | {"n": [0, 1, 3, 3]}, statistics=False).exit_code == 1
    assert "The records differ" in diff(TABLE | {"n": [3, 1, 1, 0]}).stdout
    assert run("diff", first.path, "nowhere").exit_code == 2
