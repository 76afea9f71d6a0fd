"""Finding, in a rendered conversation, the characters of the turns that are trained on."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.steps.chat_template import CLOSES, OPENS, ChatTemplate, Message

Span = tuple[int, int]

ASSISTANT = "assistant"
_MARKED = re.compile(r"\{%[-+\s]*generation\b")
_STAND_IN = re.compile(f"{OPENS}(\\d+){CLOSES}")
# What a template may write of a turn, beside its content.
_MORE_WORDS = ("tool_calls", "function_call", "reasoning_content", "thinking")


@dataclass(frozen=True)
class Turns:
    """Finds the turns of some ``roles``. ``special`` matches the tokenizer's special tokens."""

    template: ChatTemplate
    roles: Collection[str]
    special: re.Pattern[str]

    def is_trained(self, message: Message) -> bool:
        return message["role"] in self.roles and message.get("weight") != 0

    def find(self, messages: Sequence[Message], tools: Any) -> tuple[str, list[Span]]:
        """Return a conversation's text, and where each such turn has its words and its end token."""
        text = self.template.render(messages, tools)
        trained = [index for index, message in enumerate(messages) if self.is_trained(message)]
        for way in (self._by_marks, self._by_stand_ins, self._by_prefixes, self._by_differences):
            with suppress(InvalidValueError):
                if (spans := way(text, messages, trained, tools)) is not None:
                    return text, spans
        raise BadInputError(
            "Chat cannot tell for sure where the chat template puts each turn, as it changes or moves their "
            "words. Give Chat a copy of the template that has {% generation %} and {% endgeneration %} "
            "around what the assistant writes."
        )

    def _by_marks(
        self, text: str, messages: Sequence[Message], trained: list[int], tools: Any
    ) -> list[Span] | None:
        """The template itself may say what the assistant writes."""
        if set(self.roles) != {ASSISTANT} or not _MARKED.search(self.template.text):
            return None
        parts = re.split(f"[{OPENS}{CLOSES}]", self.template.render(messages, tools, marks=True))
        spans, start = [], 0
        for around, within in zip(parts[::2], parts[1::2], strict=False):
            start, stop = start + len(around), start + len(around) + len(within)
            last = [*self.special.finditer(within.rstrip())][-1:]
            has_end = bool(last) and last[0].end() == len(within.rstrip())
            spans.append((start, stop if has_end else self._end_of_turn(text, stop)))
            start = stop
        own = [index for index, message in enumerate(messages) if message["role"] == ASSISTANT]
        if own != trained and len(own) == len(spans):
            spans, own = [span for index, span in zip(own, spans, strict=True) if index in trained], trained
        return spans if "".join(parts) == text and own == trained else None

    def _by_stand_ins(
        self, text: str, messages: Sequence[Message], trained: list[int], tools: Any
    ) -> list[Span] | None:
        """Render it with a stand-in for each content. Putting the contents back has to give the same text."""
        own = [messages[index] for index in trained]
        if any(not isinstance(m["content"], str) or any(map(m.get, _MORE_WORDS)) for m in own):
            return None
        replaced = [
            {**m, "content": f"{OPENS}{n}{CLOSES}"} if n in trained else m for n, m in enumerate(messages)
        ]
        first, *parts = _STAND_IN.split(self.template.render(replaced, tools))
        if sorted(map(int, parts[::2])) != trained or not text.startswith(first):
            return None
        spans, start = [], len(first)
        for index, after in zip(parts[::2], parts[1::2], strict=True):
            content = messages[int(index)]["content"]
            forms = (content, content.strip(), content.lstrip(), content.rstrip())
            if (form := next((each for each in forms if text.startswith(each + after, start)), None)) is None:
                return None
            spans.append((start, self._end_of_turn(text, start + len(form))))
            start += len(form) + len(after)
        return spans if start == len(text) else None

    def _by_prefixes(
        self, text: str, messages: Sequence[Message], trained: list[int], tools: Any
    ) -> list[Span] | None:
        """The assistant writes what lies between its prompt and the end of the text up to its turn."""
        spans = []
        for index in trained:
            before = self.template.render(messages[:index], tools, prompt=True)
            whole = self.template.render(messages[: index + 1], tools)
            has_prompt = before != self.template.render(messages[:index], tools)
            if messages[index]["role"] != ASSISTANT or not (has_prompt and whole.startswith(before)):
                return None
            if not text.startswith(whole):
                return None
            spans.append((len(before), len(whole.rstrip())))
        return spans

    def _by_differences(
        self, text: str, messages: Sequence[Message], trained: list[int], tools: Any
    ) -> list[Span] | None:
        """A turn is what changes when a plain one takes its place. Some templates rewrite earlier turns."""
        spans = []
        for index in trained:
            plain = {"role": messages[index]["role"], "content": OPENS}
            other = self.template.render([*messages[:index], plain, *messages[index + 1 :]], tools)
            before, stand_in, after = other.partition(OPENS)
            shared = takewhile(lambda pair: pair[0] == pair[1], zip(before, text, strict=False))
            start = len(before) if text.startswith(before) else sum(1 for _ in shared)
            stop = len(text) - len(after)
            if before[start:].strip():
                # The template opens a plain turn with words of its own, such as empty thoughts.
                earlier = [self.template.render(messages[:index], tools, prompt=p) for p in (False, True)]
                opening = earlier[1].removeprefix(earlier[0])
                found = before.rfind(opening) if opening else -1
                start = found + len(opening) if 0 <= found <= start - len(opening) else len(text) + 1
            if not stand_in or OPENS in after or not text.endswith(after) or start > stop:
                return None
            spans.append((start, self._end_of_turn(text, stop)))
            # Without an end token, nothing confirms that the turn ends there.
            if spans[-1][1] == stop:
                return None
        return spans

    def _end_of_turn(self, text: str, stop: int) -> int:
        found = self._ending.match(text, stop)
        return found.end() if found else stop

    @cached_property
    def _ending(self) -> re.Pattern[str]:
        """A special token right after the words, or else what the template closes a last turn with."""
        ends = [dict(self.template.tokens).get("eos_token")]
        with suppress(InvalidValueError):
            probe = [{"role": "user", "content": "a"}, {"role": ASSISTANT, "content": CLOSES}]
            ends.append(self.template.render(probe, None).partition(CLOSES)[2].strip())
        return re.compile("|".join([self.special.pattern, *(rf"\s*{re.escape(end)}" for end in ends if end)]))
