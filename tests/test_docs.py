"""Each of the manual's examples runs as it stands, and its links lead somewhere."""

import dataclasses
import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from click.testing import CliRunner

import airflow_tfrecord
from airflow_tfrecord.cli import main
from tests.support.images import picture
from tests.support.tokenizer import TEXTS, tokenizer_json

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
    for folder in ("photos", "clips/yes"):
        Path(folder).mkdir(parents=True)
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
