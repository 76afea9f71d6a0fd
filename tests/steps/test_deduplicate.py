"""Dropping equal and near copies, and the rows that quote a benchmark."""

import io
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from airflow_tfrecord import Checks, sources, splitting, steps
from airflow_tfrecord.catalog.verify import find_problems
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.choosing import passages, roster
from airflow_tfrecord.pipeline.exchange import Exchange
from airflow_tfrecord.steps.words import words_of
from airflow_tfrecord.storage.location import Location
from tests.support.building import files_of, head

pytestmark = pytest.mark.engine("in_process")

NEAR = [steps.Deduplicate("text", similarity=0.8)]
WORDS = [f"w{n}" for n in range(5000)]
HANZI = [chr(0x4E00 + n) for n in range(3000)]


def ids(dataset, split="train"):
    return sorted(row["id"] for row in head(dataset, split))


def kept(project, values, own=NEAR, **settings):
    return ids(
        project.build(
            project.parquet({"id": range(len(values)), "text": values}, key="id", steps=own), **settings
        )
    )


def dropped(dataset):
    return [json.loads(line) for line in Path(dataset.path, "dropped.jsonl").read_text().splitlines()]


def jaccard(one, other):
    a, b = ({tuple(words[n : n + 5]) for n in range(len(words) - 4)} for words in (one, other))
    return len(a & b) / len(a | b)


@pytest.mark.parametrize(
    "values",
    [
        ["a", "A", "a"],
        [1, 2, 1],
        [0.5, 0.25, 0.5],
        [b"\xff", b"", b"\xff"],
        [[1, 2], [2, 1], [1, 2]],
        [{"a": 1}, {"a": 2}, {"a": 1}],
    ],
)
def test_the_first_of_equal_values_of_any_type_stays(project, values):
    assert kept(project, values, [steps.Deduplicate("text")]) == [0, 1]


def test_short_and_empty_texts_match_only_their_copies_and_missing_ones_nothing(project):
    texts = ["", "!", "?", "yes", "no", "yes no", "😀", "😢", None, None, "", "Yes!"]
    assert kept(project, texts) == list(range(10))


@pytest.mark.parametrize(("vocabulary", "space"), [(WORDS, " "), (HANZI, "")], ids=["spaces", "chinese"])
def test_nearly_all_close_pairs_are_found_and_nearly_no_distant_ones(project, vocabulary, space):
    draw, pairs = random.Random(0), {True: [], False: []}
    while min(map(len, pairs.values())) < 500:
        words = draw.choices(vocabulary, k=draw.randint(30, 300))
        share = draw.choice([0.05, 0.35])
        other = words[: -int(len(words) * share)] + draw.choices(vocabulary, k=int(len(words) * share))
        if not 0.5 <= (similarity := jaccard(words, other)) <= 0.9:
            pairs[similarity > 0.9].append((words, other))
    texts = [space.join(words) for close in (True, False) for pair in pairs[close][:500] for words in pair]
    left = set(kept(project, texts))
    assert left >= set(range(0, 2000, 2))
    assert len(left & set(range(1, 1000, 2))) <= 5
    assert len(left & set(range(1001, 2000, 2))) >= 495


def test_pages_that_share_a_template_are_not_copies(project):
    draw = random.Random(0)
    menu = draw.choices(WORDS, k=130)
    assert len(kept(project, [" ".join(menu + draw.choices(WORDS, k=70)) for _ in range(1000)])) == 1000


def test_a_copy_outside_train_is_the_one_that_stays_and_the_list_says_why(project):
    text = " ".join(WORDS[:200])
    table = {
        "id": ["a", "b", "c", "d"],
        "text": [text, "other", text.upper() + " end", text],
        "fold": [0, 0, 1, 1],
    }
    built = project.build(
        source=project.parquet(table, key="id", steps=NEAR),
        split_by=splitting.ByColumn("fold", values={"train": [0], "test": [1]}),
        checks=Checks(disjoint_splits=["text"]),
    )
    assert (ids(built), ids(built, "test")) == (["b"], ["c"])
    line = {"format": 1, "step": "Deduplicate", "matched": "c", "matched_split": "test"}
    assert dropped(built) == [line | {"split": "train", "key": "a"}, line | {"split": "test", "key": "d"}]
    assert "test and train: step 1, Deduplicate, kept 2 of 4 rows." in built.notes
    assert not list(find_problems(Version.open(Location.parse(built.path)), lambda _: None))


def corpus():
    draw = random.Random(0)
    pages = [draw.choices(WORDS, k=100) for _ in range(40)]
    return [" ".join(draw.choice(pages) + draw.choices(WORDS, k=draw.choice([0, 0, 2]))) for _ in range(300)]


def test_what_stays_and_what_is_listed_depend_on_no_unit_group_or_partition(project, monkeypatch):
    texts = corpus()
    one = project.build(project.parquet({"id": range(300), "text": texts}, key="id", steps=NEAR))
    for first in range(0, 300, 50):
        project.parquet(
            {"id": range(first, first + 50), "text": texts[first : first + 50]}, f"t/{first:03}.parquet"
        )
    monkeypatch.setattr(roster, "_GROUP_ROWS", 70)
    monkeypatch.setattr(Exchange, "partitions_for", lambda self, rows: 3)
    many = project.build(sources.Parquet(project.folder / "in/t", key="id", steps=NEAR))
    assert (len(ids(one)), ids(one), dropped(one)) == (40, ids(many), dropped(many))


def test_nor_on_the_order_in_which_a_database_gives_its_rows(project):
    with closing(sqlite3.connect(path := project.file("a.db", b""))) as database, database:
        database.execute("CREATE TABLE t (id, text)")
        database.executemany("INSERT INTO t VALUES (?, ?)", enumerate(corpus()))
    source = sources.SQL("SELECT * FROM t ORDER BY random()", url=f"sqlite:///{path}", key="id", steps=NEAR)
    one, other = project.build(source), project.build(source)
    assert (len(ids(one)), ids(one), dropped(one)) == (40, ids(other), dropped(other))


def test_of_many_copies_only_one_signature_is_compared(project, monkeypatch):
    compared, resend = [], Exchange.resend

    def counting(self, title, sql, partitions):
        compared.extend(piece.rows for each in partitions for piece in each.tables.get("bands", []))
        return resend(self, title, sql, partitions)

    monkeypatch.setattr(Exchange, "resend", counting)
    assert kept(project, [" ".join(WORDS[:50])] * 5000) == [0]
    assert sum(compared) == 17


def test_conversations_are_compared_by_their_text(project):
    chats = [
        [{"role": "user", "content": " ".join(WORDS[n : n + 200]) + end}]
        for n, end in [(0, ""), (0, " x"), (500, "")]
    ]
    assert kept(project, chats) == [0, 2]
    assert "neither text nor an image" in project.refusal(
        project.csv("text\n1\n", steps=NEAR), InvalidSpecError
    )


def test_a_resized_recompressed_or_brightened_image_is_a_copy(project):
    def saved(image, kind="PNG", **options):
        image.save(data := io.BytesIO(), kind, **options)
        return data.getvalue()

    noise = np.random.default_rng(0).integers(0, 256, (30, 12, 12, 3), np.uint8)
    photos = [Image.fromarray(each).resize((200, 150), Image.Resampling.BICUBIC) for each in noise]
    files = [*map(saved, photos), *(saved(Image.new("RGB", (20, 20), colour)) for colour in ("red", "blue"))]
    files += [saved(photo.resize((100, 75)), "JPEG", quality=50) for photo in photos]
    files += [saved(ImageEnhance.Brightness(photo).enhance(0.85)) for photo in photos]
    for number, data in enumerate(files):
        project.file(f"{number}.img", data)
    paths = [f"{number}.img" for number in range(len(files))]
    assert kept(project, paths, features={"text": "image"}) == kept(project, files) == list(range(32))


PASSAGE = (
    "It's a well-known fact that the quick brown fox, aged 3.5, jumps over the lazy dog every single day"
)


def clean(project, texts, benchmark, **options):
    against = project.parquet(benchmark, "quiz.parquet")
    return kept(project, texts, [steps.Decontaminate("text", against=against, **options)])


def test_a_passage_is_found_whatever_its_letter_case_and_punctuation(project):
    texts = [
        f"Intro. {PASSAGE.upper()}!",
        "".join(c for c in PASSAGE if c.isalnum() or c == " "),
        PASSAGE.replace("-", " ").replace("'", "’").replace(" ", " ,\n"),  # noqa: RUF001
        "so the quick brown fox aged 3 5 jumps over the lazy dog every night",
        "so the quick brown fox aged 3 5 jumps over the lazy dog at night",
        "every",
        None,
    ]
    assert clean(project, texts, {"question": [PASSAGE]}) == [4, 5, 6]


def test_a_shorter_text_has_to_match_whole_and_no_run_spans_two_rows(project):
    benchmark = {"q": ["What is the capital of France?"], "choices": [["北京是中国的首都"]]}
    texts = [
        "So: what is the capital of france",
        "what is the capital of",
        "France",
        "我知道北京是中国的首都。",
        "北京是中国",
    ]
    assert clean(project, texts, benchmark) == [1, 2, 4]
    assert clean(project, texts, benchmark, words=4) == [2]


def test_the_benchmark_is_an_input_whose_text_is_not_stored(project):
    against = project.jsonl(
        json.dumps({"q": "none"}) + "\n" + json.dumps({"q": PASSAGE}), "quiz.jsonl", key="q"
    )
    source = project.parquet(
        {"text": ["fine", PASSAGE]}, key="text", steps=[steps.Decontaminate("text", against=against)]
    )
    built = project.build(source)
    line = {
        "format": 1,
        "step": "Decontaminate",
        "split": "train",
        "key": "table.parquet:2",
        "matched": "quiz.jsonl, row 2",
    }
    assert dropped(built) == [line]
    files = files_of(built)
    [_, benchmark] = json.loads(files["manifest.json"])["inputs"]
    assert (benchmark["source"]["used_as"], list(benchmark["files"])) == ("benchmark", ["quiz.jsonl"])
    assert not any(b"brown fox" in data for data in files.values())
    project.jsonl('{"q": "fine"}', "quiz.jsonl")
    assert head(project.build(source, version="1.0.0", overwrite=True)) == [{"text": PASSAGE}]


def test_an_answer_of_one_word_is_a_doubt_and_does_not_empty_the_corpus(project):
    against = project.parquet({"q": [PASSAGE], "answer": ["A"]}, "quiz.parquet")
    source = project.parquet(
        {"text": ["a cat", "the dog"]}, steps=[steps.Decontaminate("text", against=against)]
    )
    assert "such as one in quiz.parquet, row 1" in project.refusal(source)
    assert head(project.build(source, accept=["short_matches"])) == [{"text": "the dog"}]


def test_a_benchmark_without_text_or_past_the_limit_is_refused(project, monkeypatch):
    def refusal(benchmark):
        step = steps.Decontaminate("text", against=project.parquet(benchmark, "quiz.parquet"))
        return project.refusal(project.csv("text\na\n", steps=[step]))

    assert "finds no text" in refusal({"n": [1]})
    monkeypatch.setattr(passages, "MAX_BENCHMARK_WORDS", 3)
    assert "more than the limit of 3 runs" in refusal({"q": [PASSAGE]})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text("ab .,'É東\n", max_size=30), max_size=6), st.integers(1, 5))
def test_a_texts_shingles_do_not_depend_on_its_batch(texts, length):
    def shingles(some):
        hashes, owners = words_of(pa.array(some, pa.large_string())).shingles(length)
        return [hashes[owners == row].tolist() for row in range(len(some))]

    assert shingles(texts) == [shingles([text])[0] for text in texts]


def test_the_ratios_are_checked_in_what_is_left(project):
    step, ratios = [steps.Deduplicate("text")], {"train": 4, "test": 1}
    copied = project.parquet(
        {"id": range(3000), "text": [f"t{n % 300}" for n in range(3000)]}, key="id", steps=step
    )
    assert "uneven_splits" in project.refusal(source=copied, ratios=ratios)
    spam = project.parquet({"text": ["spam"] * 900 + [f"t{n}" for n in range(300)]}, steps=step)
    assert (
        sum(split.num_examples for split in project.build(source=spam, ratios=ratios).splits.values()) == 301
    )


def test_a_key_that_the_compared_text_is_made_of_is_not_listed(project):
    own = [steps.Select("upper(text) AS norm"), steps.Deduplicate("norm"), steps.Select("len(norm) AS n")]
    built = project.build(project.parquet({"text": ["secret", "Secret"]}, key="text", steps=own))
    assert [line["key"] for line in dropped(built)] == ["table.parquet:2"]


def test_the_roles_of_a_benchmarks_messages_are_no_passages(project):
    def messages(text):
        return [{"role": "user", "content": text}]

    benchmark = project.jsonl(json.dumps({"messages": messages("what is the capital of France")}))
    values = [messages("What is the capital of France?"), messages("hello")]
    assert kept(project, values, [steps.Decontaminate("text", against=benchmark)]) == [1]
