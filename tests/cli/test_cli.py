import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner

from airflow_tfrecord.cli import main
from tests.support.images import picture

PROGRAM = Path(sys.executable).with_name("airflow-tfrecord")


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


BUILD = "build shop --version 1.0.0 --data-dir data"


def test_build_then_head_inspect_and_verify(project, run):
    project.csv("id,kind,price\n" + "".join(f"{n},{'ab'[n % 2]},{n or ''}\n" for n in range(30)))
    built = run(f"{BUILD} --split train=in --key id --feature kind=label --num-shards 2 --no-shuffle")
    assert built.stdout.splitlines()[-1] == str(project.data_dir / "shop/1.0.0")
    assert "train: 30 examples in 2 shards" in built.stdout
    assert "Encoding train: 30 examples" in built.stderr

    assert run("head data/shop/1.0.0 -n 2").stdout.splitlines() == [
        '{"id": 0, "kind": "a", "price": null}',
        '{"id": 1, "kind": "b", "price": 1.0}',
    ]
    assert len(run("head data/shop/1.0.0").stdout.splitlines()) == 10
    assert len(run("head data/shop/1.0.0 --all").stdout.splitlines()) == 30
    facts = json.loads(run("inspect data/shop/1.0.0 --json").stdout)
    assert facts["splits"]["train"]["shard_lengths"] == [15, 15]
    assert "float32" in run("inspect data/shop/1.0.0").stdout
    assert run("verify data/shop/1.0.0").stdout == "OK: 30 examples in 2 shards.\n"
    assert (
        "already published"
        in run(f"{BUILD} --split train=in --key id --feature kind=label --num-shards 2 --no-shuffle").stdout
    )


def test_head_prints_valid_json_for_every_kind_of_value(project, run):
    project.parquet({"b": [b"\xff"], "f": [[0.1, float("nan")]], "s": [[{"a": 1, "t": "é\x1b[2J\x9b"}]]})
    run(f"{BUILD} --split train=in")
    line = run("head data/shop/1.0.0").stdout
    assert json.loads(line) == {
        "b": {"base64": "/w=="},
        "f": [0.1, None],
        "s": [{"a": 1, "t": "é\x1b[2J\x9b"}],
    }
    assert line.strip().isprintable()


def test_names_from_data_stay_text_in_the_terminal(project, run):
    project.parquet({"[red]x\x1b[2J": [0.5]})
    assert "\x1b" not in run(f"{BUILD} --split train=in").stdout
    assert "[red]x\\x1b[2J" in run("inspect data/shop/1.0.0").stdout


def test_format_follows_from_what_is_there(project, run):
    project.jsonl('{"x": 1}', "j/a.ndjson")
    project.parquet({"x": [2]}, "p/no_suffix")
    project.file("i/cat/a.png", picture("PNG"))
    assert run(f"{BUILD} --split a=in/j --split b=in/p").exit_code == 0
    assert (
        run("build again --version 1.0.0 --data-dir data --split train=data/shop/1.0.0/*record-*").exit_code
        == 0
    )
    assert sorted(run("head data/again/1.0.0").stdout.splitlines()) == ['{"x": 1}', '{"x": 2}']
    assert run("build pets --version 1.0.0 --data-dir data --split train=in/i").exit_code == 0
    assert json.loads(run("head data/pets/1.0.0").stdout)["label"] == "cat"


def test_source_options_reach_the_source(project, run):
    project.file("t.dat", "é;01/02/1970\n".encode("cp1252") * 50)
    options = ["encoding=cp1252", "column_names=a,b", "date_format=%m/%d/%Y"]
    run(f"{BUILD} --split b=in/t.dat --format csv --source-option " + " --source-option ".join(options))
    assert json.loads(run("head data/shop/1.0.0 --split b -n 1").stdout) == {"a": "é", "b": 86_400 * 10**6}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build Shop --version 1.0.0 --data-dir data --split train=gone", 'Use "shop"'),
        (f"{BUILD} --split train=gone", "No input file was found"),
        (f"{BUILD} --split in/a.csv", "NAME=PATH"),
        (f"{BUILD} --split a=in/a.csv --split a=in/a.csv", "given twice"),
        (f"{BUILD} --input in/a.csv", "--ratio"),
        (f"{BUILD} --input in/a.csv --ratio a=half", "not a valid float"),
        (f"{BUILD} --split train=in", "--format"),
        (f"{BUILD} --split train=in/a.csv --feature x=int64", "is not an int64"),
        (f"{BUILD} --split train=in/a.csv --source-option colour=red", "has no option"),
        (f"{BUILD} --split train=in/a.csv --source-option encoding=klingon", "is unknown"),
        ("build shop --version 1.0.0 --data-dir in/a.csv --split train=in/a.csv", "Not a directory"),
        ("head in", "not a published version"),
        ("verify gone", "not a published version"),
    ],
)
def test_mistake_gives_one_message_and_a_failing_exit(project, run, line, message):
    project.csv("x\none\n", "a.csv")
    project.jsonl("{}", "b.jsonl")
    result = run(line)
    assert (result.exit_code != 0, result.stdout) == (True, "")
    assert message in result.stderr


@pytest.mark.parametrize("workers", ["1", "2"])
def test_real_process_reports_bad_input_without_a_traceback(project, workers):
    project.csv("x\none\n")
    command = [PROGRAM, *BUILD.split(), "--split=train=in", "--feature=x=int64", "--workers", workers]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 1
    assert [line.split(":")[0] for line in done.stderr.splitlines()][:2] == ["Reading train", "Error"]
    assert len(done.stderr.splitlines()) == 3


def test_terminal_gets_a_progress_bar(project):
    project.parquet({"x": range(1000)})
    screen, terminal = pty.openpty()
    command = [PROGRAM, *BUILD.split(), "--split=train=in"]
    subprocess.run(
        command,
        cwd=project.folder,
        stderr=terminal,
        check=True,
        env=os.environ | {"TQDM_NCOLS": "99", "TQDM_NROWS": "9", "TQDM_MININTERVAL": "0"},
    )
    shown = os.read(screen, 1 << 16).decode()
    assert "Encoding train: 100%|" in shown


def test_program_goes_without_pandas_unless_the_users_code_may_want_it(project):
    project.parquet({"at": pa.array([1_000_000_001], pa.timestamp("ns")), "x": [2]})
    (project.folder / "own.py").write_text("def same(columns):\n    import pandas\n\n    return columns\n")

    def imports_pandas(*flags):
        command = [sys.executable, "-X", "importtime", PROGRAM, *BUILD.split(), "--split=train=in", *flags]
        done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=True)
        assert done.stdout.endswith("shop/1.0.0\n")
        return " pandas.core" in done.stderr

    assert not imports_pandas()
    assert imports_pandas("--transform=own:same", "--overwrite")


def test_where_and_split_by_and_a_key_of_two_columns(project, run):
    project.csv("user,n\n" + "".join(f"{n % 20},{n // 20}\n" for n in range(200)))
    flags = "--input in --ratio train=1 --ratio test=1 --key user,n --where n<8 --where n>1"
    assert run(f"{BUILD} {flags} --split-by group:user").exit_code == 0
    train, test = (
        [
            json.loads(line)["user"]
            for line in run(f"head data/shop/1.0.0 --all --split {split}").stdout.splitlines()
        ]
        for split in ("train", "test")
    )
    assert (len(train + test), set(train) & set(test)) == (120, set())
    assert "test: 60 examples" in run(f"{BUILD} {flags} --split-by stratified:n --overwrite").stdout
    assert "group:COLUMN or stratified:COLUMN" in run(f"{BUILD} {flags} --split-by user").stderr
