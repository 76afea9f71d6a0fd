import gzip

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources import files
from airflow_tfrecord.sources.files import lines
from tests.support.stages import units_of

pytestmark = pytest.mark.engine("in_process")

TEXT = "007\n  two é\n\n \t\nNA\n2024-01-31\n\n\nlast"
EXPECTED = {
    "line": ["007", "  two é", "NA", "2024-01-31", "last"],
    "paragraph": ["007\n  two é", "NA\n2024-01-31", "last"],
    "file": [TEXT],
}


@pytest.mark.parametrize("unit", EXPECTED)
@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("a.txt", TEXT.encode(), None),
        ("a.TXT", TEXT.replace("\n", "\r\n").encode("utf-8-sig"), None),
        ("a.txt.gz", gzip.compress(TEXT.replace("\n", "\r").encode("utf-16")), "utf-16"),
    ],
    ids=["plain", "windows", "packed"],
)
def test_text_is_the_same_however_it_was_saved_and_cut(project, monkeypatch, unit, name, data, encoding):
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 4)
    for module in (lines, files):
        monkeypatch.setattr(module, "UNIT_BYTES", 16)
    source = sources.Text(project.file(name, data), unit=unit, encoding=encoding)
    assert project.column(source, "text") == ("text", EXPECTED[unit])
    assert (len(units_of(source)) > 1) == (unit != "file" and not encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encoding_is_named_as_the_cause(project, encoding):
    text = "café" if encoding == "cp1252" else "cafe"
    assert "Set the source's encoding" in project.refusal(
        sources.Text(project.file("a.txt", text.encode(encoding)))
    )


def test_text_past_the_limit_and_an_unknown_unit_are_refused(project, monkeypatch):
    monkeypatch.setattr("airflow_tfrecord.sources.text.MAX_RECORD_BYTES", 10)
    assert "Set a smaller unit" in project.refusal(sources.Text(project.file("a.txt", TEXT), unit="file"))
    with pytest.raises(InvalidSpecError, match="paragraph"):
        sources.Text("a.txt", unit="sentence")


def test_huge_file_among_many_small_ones_is_divided(project, monkeypatch):
    for module in ("files", "files.lines"):
        monkeypatch.setattr(f"airflow_tfrecord.sources.{module}.UNIT_BYTES", 1000)
    for number in range(100):
        folder = project.file(f"{number}.txt", "a line\n" * (2000 if number == 7 else 1)).parent
    names = [unit.name for unit in units_of(sources.Text(folder))]
    assert (len(set(names)), names.count("7.txt")) == (100, 14)
