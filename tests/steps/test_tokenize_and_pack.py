import json
from dataclasses import replace
from itertools import accumulate

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from airflow_tfrecord import build, load_spec, sources, steps
from airflow_tfrecord.errors import EmptySplitError, InvalidSpecError, MissingInputError, VersionExistsError
from airflow_tfrecord.pipeline import spool
from airflow_tfrecord.sources.parquet import dividing
from airflow_tfrecord.sources.rows import Count, Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps import tokenizers
from airflow_tfrecord.steps.packing import Packer
from tests.support.building import content_of, files_of, head, load, types
from tests.support.tokenizer import TEXTS, sentencepiece_model, tokenizer_json

pytestmark = pytest.mark.engine("in_process")


@pytest.fixture
def path(project):
    return project.file("tokenizer.json", b"")


def texts(project, *own, rows=TEXTS, **options):
    return project.jsonl("\n".join(json.dumps({"text": text}) for text in rows), steps=own, **options)


def test_ids_are_the_librarys_own_and_are_counted(project, path):
    bpe, pieces = tokenizer_json(path), sentencepiece_model(model := project.file("spiece.model", b""))
    own = [
        steps.Tokenize("text", tokenizer=path, eos=0),
        steps.Tokenize("text", tokenizer=model, output="sp", bos=1),
    ]
    dataset = project.ordered(texts(project, *own, rows=[*TEXTS, ""]))
    expected = [
        {"text": text, "tokens": [*bpe.encode(text).ids, 0], "sp": [1, *pieces.encode(text)]}
        for text in [*TEXTS, ""]
    ]
    assert head(dataset) == expected
    assert dataset.notes[:2] == [
        f"train: step {step}, Tokenize, kept 33 of 33 rows, with {total:,} tokens."
        for step, total in enumerate((sum(len(row[n]) for row in expected) for n in ("tokens", "sp")), 1)
    ]
    assert str(project.folder).encode() not in files_of(dataset)["manifest.json"]


def test_truncation_padding_and_dropout_in_the_file_are_ignored(project, path):
    tokenizer = tokenizer_json(path)
    expected = [tokenizer.encode(text).ids for text in TEXTS]
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=99)
    tokenizer.model.dropout = 0.9
    tokenizer.save(str(path))
    assert project.column(texts(project, steps.Tokenize("text", tokenizer=path)), "tokens")[1] == expected


def test_tokenizer_is_loaded_once_and_its_content_decides(project, path, monkeypatch):
    tokenizer_json(path)
    loads, load_json = [], tokenizers._from_json
    tokenizers._load.cache_clear()
    monkeypatch.setattr(tokenizers, "_from_json", lambda *given: loads.append(1) or load_json(*given))
    for name in "ab":
        project.file(f"t/{name}.txt", "\n".join(TEXTS))
    source = sources.Text(project.folder / "in/t", steps=[steps.Tokenize("text", tokenizer=path)])
    build(spec := project.spec(source, shuffle=False, cache_dir=project.folder / "cache"))
    assert len(loads) == 1
    other = tokenizer_json(path, 270)
    with pytest.raises(VersionExistsError):
        build(spec)
    assert head(build(replace(spec, overwrite=True)))[0]["tokens"] == other.encode(TEXTS[0]).ids


def test_what_cannot_be_tokenized_is_named(project, path):
    tokenizer_json(path)
    step = steps.Tokenize("text", tokenizer=path)
    assert 'row 2: column "text" has no text' in project.refusal(texts(project, step, rows=["a", None]))
    assert 'row 1: column "text" has no text' in project.refusal(texts(project, step, rows=[5, "a"]))
    assert 'row 1: column "text" is int64, not text' in project.refusal(
        project.parquet({"text": [1]}, steps=[step])
    )
    assert "not UTF-8" in project.refusal(project.parquet({"text": [b"\xff"]}, steps=[step]))
    assert 'Did you mean "text"' in project.refusal(
        texts(project, replace(step, column="txt")), InvalidSpecError
    )
    assert "a model's name" in project.refusal(
        texts(project, replace(step, tokenizer="gpt2")), MissingInputError
    )
    for junk in ("{}", "junk"):
        path.write_text(junk)
        assert "neither a tokenizer.json" in project.refusal(texts(project, step), InvalidSpecError)


def packed_by_hand(lists, length, pad):
    items = [(item, number) for number, own in enumerate(lists) for item in own]
    rows = []
    for start in range(0, len(items) - (length - 1 if pad is None else 0), length):
        tokens, numbers = map(list, zip(*items[start : start + length], strict=True))
        room = length - len(tokens)
        segments = [sorted(set(numbers)).index(number) + 1 for number in numbers]
        rows.append({"tokens": tokens + [pad] * room, "segment_ids": segments + [0] * room})
    return rows


def ends_of(lists, length):
    """Return what is left of each list, once whole rows are cut off them."""
    whole = sum(map(len, lists)) // length * length
    starts = accumulate(map(len, lists), initial=0)
    return [own[max(0, whole - start) :] for own, start in zip(lists, starts, strict=False)]


BATCHES = st.lists(st.lists(st.lists(st.integers(0, 99), max_size=9), max_size=3), max_size=3)


@settings(max_examples=200)
@given(st.lists(st.lists(BATCHES, max_size=4), max_size=3), st.integers(1, 7), st.sampled_from([None, -1]))
def test_no_token_is_lost_or_repeated_however_files_are_cut(files, length, pad):
    packer = Packer({"tokens": pad or 0}, "segment_ids", length, pad is not None)
    units = [Unit(str(name), detail=batches) for name, file in enumerate(files) for batches in file]
    batches = [
        [pa.record_batch({"tokens": pa.array(b, pa.list_(pa.int64()))}) for b in u.detail] for u in units
    ]
    groups = packer.group(units, [sum(map(packer.count_items, own)) for own in batches])
    read = [item for own in groups.values() for item in packer.combine((batches[i], a, b) for i, a, b in own)]
    of_files = [[own for batches in file for lists in batches for own in lists] for file in files]
    expected = [row for lists in of_files for row in packed_by_hand(lists, length, None)]
    expected += packed_by_hand([end for lists in of_files for end in ends_of(lists, length)], length, pad)
    found = [row for item in read if isinstance(item, Rows) for row in item.batch.to_pylist()]
    assert sorted(found, key=str) == sorted(expected, key=str)
    counted = sum(item.amount for item in read if isinstance(item, Count) and "padding" not in item.note)
    assert counted == sum(len(own) for lists in of_files for own in lists)


LISTS = [list(range(n, 2 * n)) for n in range(12)]


@pytest.mark.parametrize(
    ("pad", "notes"),
    [
        (
            None,
            [
                "put 64 tokens into rows of 8.",
                "dropped 2 tokens that did not fill the last row. Set its pad to keep them.",
            ],
        ),
        (-1, ["put 66 tokens into rows of 8.", "added 6 tokens of padding."]),
    ],
)
def test_packed_rows_are_tensors_whatever_the_units(project, monkeypatch, pad, notes):
    table, pack = {"id": range(12), "tokens": LISTS}, steps.Pack("tokens", length=8, pad=pad)
    dataset = project.ordered(project.parquet(table, key="id", steps=[pack]))
    assert load(dataset) == packed_by_hand(LISTS, 8, pad)
    assert types(dataset) == {"tokens": "int64[8]", "segment_ids": "int64[8]"}
    assert dataset.notes[1:3] == [f"train: Pack {note}" for note in notes]
    whole = content_of(project.build(project.parquet(table, steps=[pack])))
    monkeypatch.setattr(dividing, "UNIT_ROWS", 2)
    monkeypatch.setattr(spool, "UNIT_ROWS", 2)
    assert content_of(project.build(project.parquet(table, row_group_size=1, steps=[pack]))) == whole


def test_text_is_packed_from_yaml_with_steps_before_and_after(project, path):
    tokenizer = tokenizer_json(path)
    project.file("a.txt", "\n".join(TEXTS))
    spec = project.file(
        "spec.yaml",
        """
name: books
version: 1.0.0
data_dir: data
shuffle: false
splits:
  train:
    kind: text
    path: a.txt
    steps:
      - {kind: where, condition: "text LIKE '%red%'"}
      - {kind: tokenize, column: text, tokenizer: tokenizer.json, eos: 0}
      - {kind: pack, column: tokens, length: 16}
      - {kind: select, expressions: [tokens AS inputs]}
""",
    )
    rows = packed_by_hand([[*tokenizer.encode(text).ids, 0] for text in TEXTS if "red" in text], 16, None)
    assert head(build(load_spec(spec))) == [{"inputs": row["tokens"]} for row in rows]


def test_what_cannot_be_packed_is_named(project):
    pack = steps.Pack("tokens", length=8)

    def refusal(lists, *error, **settings):
        return project.refusal(project.parquet({"tokens": lists}, steps=[pack]), *error, **settings)

    assert "Tokenize first" in refusal(["text"])
    assert 'row 2: column "tokens" has a null inside' in refusal([[1] * 9, [None]])
    assert "Set its pad" in refusal([[1]], EmptySplitError)
    assert "A second Pack" in project.refusal(
        project.parquet({"tokens": LISTS}, steps=[pack] * 2), InvalidSpecError
    )
    for wrong in ({"length": 0}, {"length": 2**23}, {"length": 8, "pad": 0.5}):
        with pytest.raises(InvalidSpecError, match="Pack's"):
            steps.Pack("tokens", **wrong)


def with_template(path, template):
    tokenizer = Tokenizer(models.WordLevel({"</s>": 0, "?": 1, "a": 2, "b": 3, "<s>": 4}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["</s>", "<s>"])
    tokenizer.post_processor = processors.TemplateProcessing(template, None, [("</s>", 0), ("<s>", 4)])
    tokenizer.save(str(path))


@pytest.mark.parametrize("template", ["$A", "<s> $A", "$A </s>", "<s> $A </s>"])
def test_bos_and_eos_are_added_once(project, path, template):
    with_template(path, template)
    source = texts(project, steps.Tokenize("text", tokenizer=path, bos=4, eos=0), rows=["a b", ""])
    assert project.column(source, "tokens")[1] == [[4, 2, 3, 0], [4, 0]]


def test_id_that_the_tokenizer_puts_first_may_still_end_a_text(project, path):
    with_template(path, "</s> $A")
    source = texts(project, steps.Tokenize("text", tokenizer=path, bos=0, eos=0), rows=["a"])
    assert project.column(source, "tokens")[1] == [[0, 2, 0]]


@pytest.mark.parametrize("kind", ["json", "sentencepiece"])
def test_text_that_spells_a_special_token_is_taken_as_the_user_says(project, path, kind):
    def source(mode):
        return texts(project, steps.Tokenize("text", tokenizer=path, special_tokens=mode), rows=["a </s> b"])

    end = with_template(path, "$A") or 0 if kind == "json" else sentencepiece_model(path).eos_id()
    assert "special_tokens" in project.refusal(source(None))
    assert [end in project.column(source(mode), "tokens")[1][0] for mode in ("text", "parse")] == [
        False,
        True,
    ]
    with pytest.raises(InvalidSpecError, match="special_tokens"):
        source("both")


def test_special_token_in_a_unigram_vocabulary_is_not_found_in_plain_text(project, path):
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in ("</s>", "<unk>", *"</s>")], 1))
    tokenizer.add_special_tokens(["</s>", "<unk>", "<extra>"])
    tokenizer.add_tokens(["word"])
    tokenizer.save(str(path))
    step = steps.Tokenize("text", tokenizer=path, eos=0, special_tokens="text")
    assert project.column(texts(project, step, rows=["</s>word?"]), "tokens")[1] == [[2, 3, 4, 5, 7, 1, 0]]
