"""Conversations as tokens with a mask, and packing those."""

import json
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from airflow_tfrecord import sources, steps
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.steps import fitting
from tests.support.building import head
from tests.support.tokenizer import CHATML, chat_model

pytestmark = pytest.mark.engine("in_process")


def chat(*contents):
    return [{"role": ("user", "assistant")[n % 2], "content": each} for n, each in enumerate(contents)]


# The answers also stand in the questions and in the template.
TALK = chat("say assistant", "assistant", "the cat 東京", " the cat 東京\n")


def source_of(project, conversations, template=CHATML, then=(), **options):
    step = steps.Chat("messages", tokenizer=chat_model(project.folder / "model", template), **options)
    rows = (each if isinstance(each, dict) else {"messages": each} for each in conversations)
    return project.jsonl("\n".join(map(json.dumps, rows)), steps=[step, *then])


def shown(project, conversations, template=CHATML, **options):
    """Return each conversation's text, with what is trained on in braces."""
    rows = project.rows(source_of(project, conversations, template, **options), schema_from=None)
    tokenizer = Tokenizer.from_file(str(project.folder / "model/tokenizer.json"))

    def text(row):
        for is_trained, pairs in groupby(
            zip(row["loss_mask"], row["tokens"], strict=True), lambda pair: pair[0]
        ):
            own = tokenizer.decode([token for _, token in pairs], skip_special_tokens=False)
            yield f"{{{own}}}" if is_trained else own

    return ["".join(text(row)) for row in rows]


def test_the_mask_covers_the_assistants_words_and_its_end_token(project):
    assert shown(project, [TALK]) == [
        "<|im_start|>user\nsay assistant<|im_end|>\n<|im_start|>assistant\n{assistant<|im_end|>}\n"
        "<|im_start|>user\nthe cat 東京<|im_end|>\n<|im_start|>assistant\n{ the cat 東京\n<|im_end|>}\n"
    ]
    assert shown(project, [chat("a", "b")], train_on=["user", "gpt"]) == [
        "<|im_start|>user\n{a<|im_end|>}\n<|im_start|>assistant\n{b<|im_end|>}\n"
    ]


@pytest.mark.parametrize(
    ("turn", "after", "expected"),
    [
        ("{{ '[A]' + m.content | trim + ' ' + eos_token }}", "", "<s>[Q]q[A]{a </s>}[Q]r[A]{b </s>}"),
        (
            "[A]{{ m.content | trim }}<|im_end|>",
            "{{ eos_token }}",
            "<s>[Q]q[A]{a<|im_end|>}[Q]r[A]{b<|im_end|>}</s>",
        ),
        ("[A]{{ '<>' if loop.last }}{{ m.content | trim }}[END]", "", "<s>[Q]q[A]{a[END]}[Q]r[A]<>{b[END]}"),
        (
            "[A]{% generation %}{{ m.content | trim | upper }}{% endgeneration %}</s>",
            "",
            "<s>[Q]q[A]{A</s>}[Q]r[A]{B</s>}",
        ),
        (
            "[A]{{ m.content | trim | upper }}</s>",
            "{{ '[A]' if add_generation_prompt }}",
            "<s>[Q]q[A]{A</s>}[Q]r[A]{B</s>}",
        ),
    ],
    ids=["trimmed", "closed_once", "last_turn_differs", "marked", "rewritten"],
)
def test_turns_are_found_in_templates_of_each_kind(project, turn, after, expected):
    loop = (
        "{% for m in messages %}{% if m.role == 'user' %}[Q]{{ m.content }}{% else %}"
        + turn
        + "{% endif %}{% endfor %}"
    )
    assert shown(project, [chat("q", "a", "r", "b\n")], "{{ bos_token }}" + loop + after) == [expected]


def test_a_tool_call_is_trained_on_and_its_result_is_not(project):
    template = (
        "{{ tools | tojson if tools }}{% for m in messages %}[{{ m.role }}]"
        "{{ m.tool_calls | tojson if 'tool_calls' in m else m.content }}</s>{% endfor %}"
        "{{ '[assistant]' if add_generation_prompt }}"
    )
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "é"}]}
    messages = [*chat("q"), call, {"role": "tool", "content": "7"}, {"role": "assistant", "content": "a"}]
    assert shown(project, [{"messages": messages, "tools": [{"f": 1}]}], template) == [
        '[{"f": 1}][user]q</s>[assistant]{[{"name": "é"}]</s>}[tool]7</s>[assistant]{a</s>}'
    ]


def test_sharegpt_and_json_in_a_cell_give_the_same(project):
    shared = [{"from": "human", "value": "a"}, {"from": "gpt", "value": "2026-01-01"}]
    [expected] = shown(project, [chat("a", "2026-01-01")])
    assert shown(project, [shared, chat("a", "2026-01-01")]) == [expected] * 2
    assert shown(project, [json.dumps(shared)]) == [expected]


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages | map(attribute='content') | join(' ') | upper }}",
        "{{ messages | length }}{% for m in messages %}{{ m.content | upper }}{% endfor %}{{ '>' if "
        "add_generation_prompt }}",
        "{{ messages[-1].content }}",
    ],
)
def test_turns_that_cannot_be_told_apart_stop_the_build(project, template):
    assert "cannot tell for sure" in project.refusal(source_of(project, [TALK], template), max_bad_records=9)


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (chat("a"), "nothing to train on"),
        (chat("a", " "), "nothing to train on"),
        ([], "nothing to train on"),
        (None, "no list of messages"),
        ([{"role": "assistant"}], "without a role or without content"),
        (chat("a<|im_end|>", "b"), "spells the special token <|im_end|>"),
        (chat("refuse", "b"), "the chat template refuses its messages (not that)"),
    ],
)
def test_a_conversation_that_cannot_be_trained_on_is_a_bad_record(project, messages, reason):
    template = "{{ raise_exception('not that') if messages[0].content == 'refuse' }}" + CHATML
    source = source_of(project, [TALK, messages], template)
    message = project.refusal(source)
    assert "row 2" in message
    assert reason in message
    assert project.build(source, max_bad_records=1).bad_records == 1


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ messages.__class__.__mro__ }}", "Jinja's sandbox forbids"),
        ("{{ messages.append(1) }}", "Jinja's sandbox forbids"),
        ("{% for %}", "not valid Jinja"),
        ("{{ strftime_now('%Y') }}", "today's date"),
        (None, "neither chat_template.jinja nor tokenizer_config.json has a chat template"),
    ],
)
def test_a_template_that_is_unsafe_or_wrong_is_refused(project, template, expected):
    assert expected in project.refusal(source_of(project, [TALK], template), InvalidSpecError)


def test_a_template_file_comes_before_the_config_and_its_text_is_no_template_for_airflow(project):
    file = project.file("mine.jinja", "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}\n")
    step = source_of(project, [chat("a", "b")], template=CHATML).steps[0]
    given = steps.Chat("messages", tokenizer=step.tokenizer, template="{{ var.value.path }}")._rendered(
        lambda _: file
    )
    tokens = project.rows(project.jsonl(json.dumps({"messages": chat("a", "b")}), steps=[given]))[0]["tokens"]
    (project.folder / "model/chat_template.jinja").write_text(file.read_text())
    assert (len(tokens), shown(project, [chat("a", "b")])) == (4, ["a</s>{b</s>}"])
    with pytest.raises(InvalidSpecError, match="and not its text"):
        steps.Chat("messages", tokenizer=step.tokenizer, template=CHATML)


def test_pack_does_not_drop_a_mask_in_silence(project):
    pack = steps.Pack("tokens", length=64, pad=0)
    assert "Pack(['tokens', 'loss_mask'])" in project.refusal(source_of(project, [TALK], then=[pack]))
    assert project.build(source_of(project, [TALK], then=[pack]), accept=["dropped_lists"])
    assert project.build(project.parquet({"tokens": [[1], [1, 2]], "tags": [[1], [1]]}, steps=[pack]))


def lists(lengths):
    """Each token is the number of its list, from 1 on."""
    tokens = [[n] * length for n, length in enumerate(lengths, 1)]
    return {
        "tokens": tokens,
        "loss_mask": [[0] * (len(t) // 2) + [1] * (len(t) - len(t) // 2) for t in tokens],
    }


def test_columns_are_cut_alike_and_only_the_tokens_get_the_pad(project):
    table = lists([3, 2]) | {"labels": [[7] * 3, [8] * 2], "weight": [[0.5] * 3, [2.0] * 2]}
    pack = steps.Pack(["loss_mask", "tokens", "labels", "weight"], length=4, pad=9)
    assert project.rows(project.parquet(table, steps=[pack])) == [
        {
            "tokens": [1, 1, 1, 2],
            "loss_mask": [0, 1, 1, 0],
            "labels": [7, 7, 7, 8],
            "weight": [0.5, 0.5, 0.5, 2],
            "segment_ids": [1, 1, 1, 2],
        },
        {
            "tokens": [2, 9, 9, 9],
            "loss_mask": [1, 0, 0, 0],
            "labels": [8, -100, -100, -100],
            "weight": [2, 0, 0, 0],
            "segment_ids": [1, 0, 0, 0],
        },
    ]
    uneven = project.parquet(
        {"tokens": [[1, 2]], "loss_mask": [[1]]}, steps=[steps.Pack(["tokens", "loss_mask"], length=4)]
    )
    assert '"loss_mask" is not as long as "tokens"' in project.refusal(uneven)


def test_whole_lists_fill_nearly_every_position(project, monkeypatch):
    lengths = np.random.default_rng(0).lognormal(5, 0.8, 900).astype(int).clip(1, 1024).tolist()
    table = lists(lengths)
    for first in range(0, 900, 100):
        project.parquet({name: own[first : first + 100] for name, own in table.items()}, f"t/{first}.parquet")
    for name, value in {"_LEAST_TOKENS": 70_000, "_LEAST_ROWS": 1, "_TOKENS_AT_ONCE": 5000}.items():
        monkeypatch.setattr(fitting, name, value)
    pack = steps.Pack(["tokens", "loss_mask"], length=1024, pad=-1, whole=True)
    rows, found = head(project.build(sources.Parquet(project.folder / "in/t", steps=[pack]))), {}
    for row in rows:
        positions = zip(row["segment_ids"], row["tokens"], row["loss_mask"], strict=True)
        for number, (segment, own) in enumerate(groupby(positions, lambda each: each[0]), 1):
            _, tokens, mask = map(list, zip(*own, strict=True))
            assert (segment, tokens[0] in found) == (number, False) or (segment, set(tokens), set(mask)) == (
                0,
                {-1},
                {0},
            )
            found |= {tokens[0]: (tokens, mask)} if segment else {}
    assert [found[n] for n in range(1, 901)] == list(zip(*table.values(), strict=True))
    assert sum(lengths) / (1024 * len(rows)) >= 0.98


def test_a_list_that_is_too_long_is_refused_dropped_or_cut(project):
    def source(**options):
        pack = steps.Pack(["tokens", "loss_mask"], length=4, whole=True, **options)
        return project.parquet(lists([2, 5, 8]), steps=[pack])

    assert 'row 2: column "tokens" has 5 tokens, and Pack\'s length is 4' in project.refusal(source())
    assert [row["tokens"] for row in project.rows(source(too_long="drop"))] == [[1, 1, 0, 0]]
    cut = project.ordered(source(too_long="truncate"))
    assert [row["tokens"] for row in head(cut)] == [[2, 2, 2, 2], [1, 1, 0, 0]]
    assert "train: Pack dropped 1 of those, as nothing to train on was left of them." in cut.notes


def test_the_summary_says_what_each_step_kept(project):
    own = [steps.Where("len(tokens) < 40"), steps.Pack(["tokens", "loss_mask"], length=64, whole=True)]
    built = project.build(source_of(project, [chat("a", "b"), chat("a", "b"), TALK], then=own))
    size = max(Counter(head(built)[0]["segment_ids"])[n] for n in (1, 2))
    assert built.notes[0].startswith("train: step 1, Chat, kept 3 of 3 rows, with ")
    assert built.notes[1:3] == [
        f"train: step 2, Where, kept 2 of 3 rows, with {2 * size} tokens.",
        "train: step 3, Pack, made 1 rows of 2.",
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 20), min_size=1, max_size=60))
def test_best_fit_overfills_no_row_and_leaves_no_two_that_would_make_one(lengths):
    filled = np.sort(np.bincount(fitting.best_fit(np.array(lengths), 20), lengths))
    assert 0 < filled[0] <= filled[-1] <= 20
    assert len(filled) == 1 or filled[0] + filled[1] > 20


CALLS = (
    "{{ tools | tojson if tools }}{% for m in messages %}[{{ m.role }}]"
    "{{ m.tool_calls | tojson if 'tool_calls' in m else m.content }}</s>{% endfor %}"
)


def calling(arguments):
    return [*chat("q"), {"role": "assistant", "tool_calls": [{"arguments": arguments}]}]


@pytest.mark.parametrize("before", [[], [steps.Where("len(messages) > 1"), steps.Deduplicate("messages")]])
@pytest.mark.parametrize("kind", ["lines", "array", "generator"])
def test_tools_and_their_calls_stay_as_each_row_has_them(project, before, kind):
    own = [{"a": 1, "b": 2.5}, {"b": "x", "a": None}, {"a": [1]}, {"a": {"k": 1}}]
    rows = [{"messages": calling(each), "tools": [each]} for each in own]
    lines = source_of(project, rows, CALLS)
    source = {
        "lines": sources.JSONLines(lines.path, steps=[*before, *lines.steps]),
        "array": sources.JSONLines(project.file("all.json", json.dumps(rows)), steps=[*before, *lines.steps]),
        "generator": sources.Generator(lambda: enumerate(rows), steps=[*before, *lines.steps]),
    }[kind]
    tokenizer = Tokenizer.from_file(str(project.folder / "model/tokenizer.json"))
    assert [tokenizer.decode(row["tokens"]) for row in project.rows(source)] == [
        f"[{json.dumps(each)}][user]q[assistant]{json.dumps([{'arguments': each}])}" for each in own
    ]


def test_a_special_token_in_a_tool_call_is_a_bad_record(project):
    assert "spells the special token" in project.refusal(source_of(project, [calling({"a": "</s>"})], CALLS))


def test_sharegpts_system_and_function_call_and_a_weight_of_nothing_are_honoured(project):
    shared = [{"from": "human", "value": "q"}, {"from": "function_call", "value": '{"name": "f"}'}]
    weighed = chat("q", "a", "r", "b")
    weighed[1]["weight"] = 0
    assert shown(project, [{"messages": shared, "system": "s"}, weighed], CALLS) == [
        '[system]s</s>[user]q</s>[assistant]{[{"type": "function", "function": {"name": "f"}}]</s>}',
        "[user]q</s>[assistant]a</s>[user]r</s>[assistant]{b</s>}",
    ]


def test_turns_are_found_in_a_template_that_drops_earlier_thoughts(project):
    template = (
        "{% for m in messages %}[{{ m.role }}]{% set parts = m.content.split('</think>') %}"
        "{% if loop.last and m.role == 'assistant' %}<think>"
        "{{ parts[0].split('<think>')[-1] if parts[1:] }}</think>{% endif %}{{ parts[-1] }}</s>{% endfor %}"
        "{{ '[assistant]' if add_generation_prompt }}"
    )
    assert shown(project, [chat("q", "<think>x</think>a", "r", "<think>y</think>b")], template) == [
        "[user]q</s>[assistant]{a</s>}[user]r</s>[assistant]{<think>y</think>b</s>}"
    ]


def test_a_list_that_is_cut_to_ignored_labels_is_dropped(project):
    table = {"tokens": [[1, 2, 3], [4, 5]], "labels": [[-100, -100, 3], [-100, 5]]}
    pack = steps.Pack(["tokens", "labels"], length=2, pad=0, whole=True, too_long="truncate")
    assert [row["tokens"] for row in project.rows(project.parquet(table, steps=[pack]))] == [[4, 5]]
