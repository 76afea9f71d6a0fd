"""Each of the manual's examples runs as it stands, and its links lead somewhere."""

import dataclasses
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from click.testing import CliRunner

import airflow_tfrecord
from airflow_tfrecord.cli import main
from tests.support.building import types
from tests.support.images import picture
from tests.support.tokenizer import TEXTS, chat_model, tokenizer_json

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_commands(code):
    for line in code.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "airflow-tfrecord" and "://" in line:
            # There is no such bucket, but its flags can be checked.
            main.commands[words[0]].make_context(words[0], words[1:])
        elif program == "airflow-tfrecord":
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output


def write_text_and_media():
    tokenizer_json("tokenizer.json")
    Path("documents.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS * 2))
    for folder in ("photos", "clips/yes", "books"):
        Path(folder).mkdir(parents=True)
    pages = [" ".join(f"w{page}x{word}" for word in range(40)) for page in range(200)]
    Path("web.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in pages[:100] + pages[:20]))
    for number, text in enumerate(pages[100:160]):
        Path(f"books/{number}.txt").write_text(text)
    pq.write_table(pa.table({"text": pages[160:]}), "code.parquet")
    Path("benchmark.jsonl").write_text(json.dumps({"question": pages[100][:150]}))
    chat_model(Path("model"))
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": TEXTS[0]}]
    Path("conversations.jsonl").write_text(json.dumps({"messages": messages}))
    Path("photos/a.jpg").write_bytes(picture("JPEG"))
    Path("instances.json").write_text(json.dumps({"images": [{"id": 1, "file_name": "a.jpg"}]}))
    soundfile.write("clips/yes/a.flac", [0.0, 0.5], 8000)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW__TFRECORD__DATA_DIR", "data")
    [table] = [
        code for kind, code in BLOCK.findall((ROOT / "docs/quickstart.md").read_text()) if kind == "csv"
    ]
    Path("trips.csv").write_text(table)
    Path("specs").mkdir()
    write_text_and_media()
    for kind, code in BLOCK.findall(page.read_text()):
        # tests/system/test_pytorch.py runs those that need PyTorch.
        if kind == "python" and "import DataLoader" not in code:
            Path("example.py").write_text(code)
            runpy.run_path("example.py", run_name="__main__")
        elif kind == "yaml":
            Path("specs/example.yaml").write_text(code)
            assert airflow_tfrecord.load_spec("specs/example.yaml").name in code
        elif kind == "bash":
            run_commands(code)


def test_the_corpus_in_yaml_is_that_in_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_text_and_media()
    (_, python), (_, yaml), *_ = BLOCK.findall((ROOT / "docs/text.md").read_text())
    Path("corpus.yaml").write_text(yaml)
    exec(python, {})
    built = airflow_tfrecord.build(airflow_tfrecord.load_spec("corpus.yaml"))
    assert not built.changed
    assert "test and train: step 1, Deduplicate, kept 180 of 200 rows." in built.notes
    assert "test and train: step 2, Decontaminate, kept 179 of 180 rows." in built.notes


@pytest.mark.engine("in_process")
def test_the_example_dag_joins_each_flight_with_its_weather_and_its_plane(project):
    spec = runpy.run_path(ROOT / "dags/flights_and_weather.py")["spec"]
    built = project.run(dataclasses.replace(spec, version="1.0.0", data_dir=project.data_dir))
    # That is the number of flights that arrived.
    assert built.notes[0].endswith("of 327,346 rows.")
    assert {"temp", "seats", "late"} <= types(built).keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_reference_has_every_flag_and_setting():
    text = (ROOT / "docs/reference.md").read_text()
    options = [
        option for command in main.commands.values() for option in command.params if option.opts[0][0] == "-"
    ]
    assert [o.name for o in options if not any(flag in text for flag in [*o.opts, *o.secondary_opts])] == []
    names = [field.name for field in dataclasses.fields(airflow_tfrecord.DatasetSpec)]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_define_every_name_that_they_use(page):
    """Also in the functions that only a scheduled DAG would call."""
    for code in (code for kind, code in BLOCK.findall(page.read_text()) if kind == "python"):
        ruff = [Path(sys.executable).with_name("ruff"), "check", "--isolated", "--select=F401,F821", "-"]
        assert subprocess.run(ruff, input=code, text=True).returncode == 0
