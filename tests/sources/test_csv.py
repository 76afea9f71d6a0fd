import csv
import gzip
import io
import lzma
import re
import tempfile
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.sources import files
from airflow_tfrecord.sources.csv import reader
from airflow_tfrecord.sources.csv.records import last_record_end, quote_edges
from tests.support.building import files_of, head
from tests.support.stages import units_of

pytestmark = pytest.mark.engine("in_process")

CLEAN = "name,price,ok\nMüsli,1.5,true\nTea,20,false\n"
ROWS = [{"name": "Müsli", "price": 1.5, "ok": True}, {"name": "Tea", "price": 20, "ok": False}]


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


SAVED = {
    "semicolons and decimal commas": "name;price;ok\nMüsli;1,5;TRUE\nTea;20;FALSE\n",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).rstrip(),
    "all quoted": '\ufeff"name","price","ok"\n"Müsli","1.5","true"\n"Tea","20","false"\n',
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "bare title": "Report\n" + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "titles with commas": "Sales, 2024\nExported,today,\n\n" + CLEAN,
    "title over semicolons": "Sales, 2024\n" + "name;price;ok\nMüsli;1,5;TRUE\nTea;20;FALSE\n",
    "excel hint": "sep=;\nname;price;ok\nMüsli;1,5;TRUE\nTea;20;FALSE\n",
    "spaces around names": CLEAN.replace("name,price,ok", " name , price,ok "),
    "spaces after commas": 'name, price, "ok"\n"Müsli", "1.5", true\nTea, 20, false\n',
    "delimiter after the data": "name,price,ok\nMüsli,1.5,true,\nTea,20,false,\n",
    "delimiter after the header": CLEAN.replace("ok", "ok,"),
    "padding columns": CLEAN.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_file_as_people_save_it_gives_the_clean_files_shards(project, content):
    clean = project.build(project.csv(CLEAN), name="clean", filepath_template="{SHARD_INDEX}")
    saved = project.build(project.csv(content), name="saved", filepath_template="{SHARD_INDEX}")
    assert sorted(head(saved), key=str) == ROWS
    assert files_of(saved)["00000"] == files_of(clean)["00000"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv.gz", gzip.compress(CLEAN.encode())),
        ("t.CSV.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True)),
        ("t.csv.xz", lzma.compress(CLEAN.encode())),
        ("t.csv.lz4", pa.compress(CLEAN.encode(), "lz4", asbytes=True)),
        ("t.zip", zipped(**{"t.csv": CLEAN, "__MACOSX/._t.csv": "junk"})),
    ],
    # Archives hold the time, and each of pytest's workers must give a test the same name.
    ids=["gzip", "zstd", "xz", "lz4", "zip"],
)
def test_compressed_file_is_read_and_a_cut_one_is_named(project, name, content):
    assert project.rows(project.csv(content, name)) == ROWS
    assert f"{name} is cut off" in project.refusal(project.csv(content[:-9], name))


def test_zip_of_several_files_is_refused(project):
    assert "holds 2 files" in project.refusal(project.csv(zipped(a=CLEAN, b=CLEAN), "t.zip"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option_and_the_error_says_so(project, encoding):
    assert "encoding" in project.refusal(project.csv(CLEAN.encode(encoding)))
    assert project.rows(project.csv(CLEAN.encode(encoding), encoding=encoding)) == ROWS


def test_space_is_part_of_the_delimiter_only_if_the_header_has_it_too(project):
    assert project.column(project.csv('n, x\n1, a\n2, "b, c"\n3,  d\n'))[1] == ["a", "b, c", " d"]
    assert project.column(project.csv("n, x\n1, a\n2,b\n"))[1] == ["a", "b"]
    assert project.column(project.csv("n,x\n1, a\n2, b\n"))[1] == [" a", " b"]


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("id;Preis,EUR\n1;1,50\n2;2,50\n", "delimiter"),
        ("name\nSmith, John\nDoe, Jane\nRoe, Jim\n", "skip_rows"),
        ("tags\na|b\nc|d\ne|f\n", "skip_rows"),
        ("id,text,\na1,hello,spam\na2,bye,ham\na3,12,ham\n", "skip_rows"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "column_names"),
        ("1,Ann,30\n2,Bob,41\n", "column_names"),
        ("1e-3,2e-3\n3e-3,4e-3\n", "column_names"),
    ],
)
def test_file_that_reads_two_ways_names_the_option(project, content, option):
    assert option in project.refusal(project.csv(content))


def test_decimal_commas_alone_years_as_names_and_commas_in_a_tsv_are_not_in_doubt(project):
    assert project.column(project.csv("x\n1,5\n2,25\n"))[1] == [1.5, 2.25]
    assert project.rows(project.csv("land,2019,2020\nPeru,5,6\n")) == [{"land": "Peru", "2019": 5, "2020": 6}]
    assert project.rows(project.csv("id\ta, b\n1\tDoe, J\n", "t.tsv")) == [{"id": 1, "a, b": "Doe, J"}]


def test_data_is_found_past_long_cells_and_many_skipped_or_blank_rows(project):
    assert len(project.rows(project.csv("x" * 140_000 + ",1\nb,2\n", column_names=["t", "n"]))) == 2
    assert project.rows(project.csv("\n" * 300 + CLEAN)) == ROWS
    assert project.rows(project.csv("junk\n" * 250 + CLEAN, skip_rows=250)) == ROWS
    assert "no header" in project.refusal(project.csv("\n" * 3_000_000 + CLEAN))
    assert 'two columns named "p"' in project.refusal(project.csv("1,2\n", column_names=["p", "p"]))


def test_header_that_could_be_a_title_is_not_guessed(project):
    source = "a,b\nx,y,z\nu,v,w\n"
    assert "skip_rows" in project.refusal(project.csv(source))
    assert project.rows(project.csv(source, skip_rows=1)) == [{"x": "u", "y": "v", "z": "w"}]


def test_file_without_a_header_needs_column_names(project):
    assert "column_names" in project.refusal(project.csv("1,2\n3,4\n"))
    assert project.rows(project.csv("1,2\n3,4\n", column_names=["a", "b"])) == [
        {"a": 1, "b": 2},
        {"a": 3, "b": 4},
    ]


def test_single_column_may_hold_other_delimiters(project):
    assert project.column(project.csv('x\nhello; you\n""\nplain\nmore\n'))[1] == [
        "hello; you",
        None,
        "plain",
        "more",
    ]


def test_unnamed_index_column_is_kept_and_repeated_names_are_refused(project):
    assert project.rows(project.csv(",a\n0,x\n")) == [{"column_1": 0, "a": "x"}]
    assert 'two columns named "a"' in project.refusal(project.csv("a,a \nx,y\n"))


def test_row_with_too_few_or_many_cells_is_a_bad_record(project):
    source = project.csv("a,b\n1,2\n\n3\n4,5\n6,7,8\n9,10\n")
    message = project.refusal(source)
    assert 'table.csv, row 2: "3" has 1 cells, not 2' in message
    assert "row 4" in message
    assert [row["a"] for row in project.rows(source, max_bad_records=2)] == [1, 4, 9]


def test_quotes_that_would_swallow_rows_or_vanish_are_refused(project):
    assert "is not closed" in project.refusal(project.csv('a,b\n1,"open\n2,x\n'), max_bad_records=9)
    content = 'a\tb\n1\t"Hi" he said\n2\t5" pipe\n'
    assert "quoted" in project.refusal(project.csv(content))
    assert project.column(project.csv(content, quoted=False), "b")[1] == ['"Hi" he said', '5" pipe']


def test_cell_longer_than_any_buffer_is_kept(project):
    cell = "long,\n" * 1_000_000
    assert project.rows(project.csv(f'a,b\n"{cell}",1\nx,2\n')) == [{"a": cell, "b": 1}, {"a": "x", "b": 2}]


@pytest.fixture
def small_units(monkeypatch):
    monkeypatch.setattr(files, "UNIT_BYTES", 2000)
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 301)


def test_divided_file_keeps_quoted_cells_and_row_numbers(project, request):
    cell = 'a,é\r\n"c"\n1,2'
    lines = [f'{n},"{cell.replace(chr(34), 2 * chr(34))}",5" pipe\r\n' + "\n" * (n % 3) for n in range(500)]
    source = project.csv("\ufeffTitle\nn,text,size\n" + "".join(lines))
    whole = project.build(source, version="1.0.0", data_dir=project.folder / "whole")
    request.getfixturevalue("small_units")

    assert len(units_of(source)) > 5
    assert files_of(project.build(source, version="1.0.0")) == files_of(whole)
    assert project.rows(source, version="2.0.0") == [
        {"n": n, "text": cell, "size": '5" pipe'} for n in range(500)
    ]
    assert "row 501: " in project.refusal(project.csv("n,text,size\n" + "".join(lines) + "short\n"))


@given(st.text('a,"\n', max_size=30))
def test_record_ends_are_where_pythons_own_parser_has_them(text):
    def parse(part):
        return list(csv.reader(io.StringIO(part, newline="")))

    end = last_record_end(text.encode(), quote_edges(text.encode(), ","))
    assert parse(text[:end]) + parse(text[end:]) == parse(text)
    assert len(parse(text[end:] + "a")) == 1


MEASURED = "".join(f"{n}.5,{n}\n" for n in range(5))


@pytest.mark.parametrize(
    "top",
    [
        "depth,weight\nm,kg\n",
        "Scan\n\ndepth,weight\n[m],\n",
        "depth,weight\nHow deep,How heavy\nreal,whole\n",
    ],
)
def test_units_under_the_header_name_the_options_that_pass_over_them(project, top):
    message = project.refusal(project.csv(top + MEASURED))
    skip_rows = int(
        re.search(r'row \d: .* set skip_rows=(\d) and column_names=\["depth", "weight"\]', message)[1]
    )
    source = project.csv(top + MEASURED, skip_rows=skip_rows, column_names=["depth", "weight"])
    assert project.rows(source) == [{"depth": n + 0.5, "weight": n} for n in range(5)]


def test_header_under_column_names_is_not_taken_for_data(project):
    assert "skip_rows=1" in project.refusal(project.csv("a,b\n" + MEASURED, column_names=["c", "d"]))


def test_words_above_numbers_are_data_if_the_user_says_what_to_make_of_them(project):
    content = "x,y\nm,kg\n" + MEASURED
    assert project.column(project.csv(content), features={"x": "text", "y": "text"})[1][0] == "m"
    assert project.column(project.csv(content), features={"x": "float32"}, max_bad_records=1)[1][0] == 0.5
    assert project.build(project.csv(content, map_batches=lambda batch: batch[1:]), config="cut").notes == []
    assert project.column(project.csv("x,y\nunknown,a\n1,b\n2,c\n"), config="few")[1] == ["unknown", "1", "2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CLEAN.encode(), mtime=0), "is compressed with gzip"),
        (b"PK\x03\x04\x14\0\xff", "Excel workbook"),
        (b"ARROW1\0\0\xff", "is an Arrow file"),
        ("version https://git-lfs.example/spec/v1\nsize 12\n", "is a Git LFS pointer"),
    ],
)
def test_file_that_is_no_text_is_named_for_what_it_is(project, content, cause):
    assert cause in project.refusal(project.csv(content))


def test_delimiter_is_found_without_a_temporary_folder(project, monkeypatch):
    source = project.csv("a|b\n" + "1|2\n" * 100_000)
    monkeypatch.setattr(tempfile, "tempdir", str(project.folder / "gone"))
    assert reader.find_dialect(source._options, source.listing().units[0]).names == ["a", "b"]


@pytest.mark.parametrize("first", ["a,A/5,1", "a,m,1", "a,unknown,unknown", "a,tall,heavy", "a,m,"])
def test_named_row_with_words_among_numbers_is_not_taken_for_units(project, first):
    message = project.refusal(project.csv(f"name,x,y\n{first}\nb,1,2\nc,3,4\nd,5,6\n"))
    assert 'Column "x" holds numbers, but for 1 cell' in message


@pytest.mark.parametrize("delimiter", ";|\t")
@pytest.mark.parametrize("title", ["", "Report\n"])
def test_commas_in_names_and_numbers_are_not_taken_for_the_delimiter(project, title, delimiter):
    content = title + "Price, EUR;Cost, EUR\n22;1,5\n1;2,25\n".replace(";", delimiter)
    assert project.rows(project.csv(content))[0] == {"Price, EUR": 22, "Cost, EUR": 1.5}
