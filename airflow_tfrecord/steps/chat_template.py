"""A model's chat template: finding it among the model's files, and rendering it in Jinja's sandbox."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.meta
import jinja2.parser
import msgspec
from jinja2.sandbox import ImmutableSandboxedEnvironment

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.privacy import without_private
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

Message = Mapping[str, Any]
# What a template's ``{% generation %}`` block is put between. Unicode keeps these for a program's own use.
OPENS, CLOSES = "\ufdd0", "\ufdd1"
_CONFIG, _JINJA, _TOKENS = "tokenizer_config.json", "chat_template.jinja", "special_tokens_map.json"


class ChatTemplate(msgspec.Struct, frozen=True):
    """A template's ``text``, the one for conversations ``with_tools``, and its special ``tokens``."""

    text: str
    with_tools: str
    tokens: tuple[tuple[str, str], ...]

    def render(
        self, messages: Sequence[Message], tools: Any, *, prompt: bool = False, marks: bool = False
    ) -> str:
        """
        Return a conversation as the model reads it, or raise InvalidValueError if the template refuses it.

        :param prompt: End with the start of the assistant's turn.
        :param marks: Show where the template's own ``generation`` blocks are.
        """
        template = _compiled(self.with_tools if tools else self.text, marks)
        given = {"messages": messages, "tools": tools, "documents": None, "add_generation_prompt": prompt}
        try:
            return template.render(dict(self.tokens), **given)
        except jinja2.exceptions.SecurityError as error:
            raise InvalidSpecError(f"The chat template does what Jinja's sandbox forbids: {error}") from None
        except (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError) as error:
            if "strftime_now" in str(error):
                raise InvalidSpecError(
                    "The chat template puts today's date into each conversation, so no two days would give "
                    "the same tokens. Give Chat a copy of it with a fixed date in place of strftime_now."
                ) from None
            raise InvalidValueError(
                f"the chat template refuses its messages ({without_private(str(error))})"
            ) from None


def find_template(tokenizer: Location, given: Location | None = None) -> ChatTemplate:
    """Read the template that is ``given``, or else the one beside a tokenizer, with its special tokens."""
    is_config = given is not None and given.name.endswith(".json")
    if given and given.stat() is None:
        raise MissingInputError(f"There is no chat template at {given}.")
    files = [
        tokenizer.parent / _TOKENS,
        tokenizer.parent / _CONFIG,
        *([given] if given and is_config else []),
    ]
    configs = list(map(_config, files))
    found = None if is_config else _text(given or tokenizer.parent / _JINJA)
    found = found or configs[-1].get("chat_template")
    named = (
        {each["name"]: each["template"] for each in found} if isinstance(found, list) else {"default": found}
    )
    if not isinstance(text := named.get("default"), str) or not text:
        where = f"{given} has" if given else f"Beside {tokenizer}, neither {_JINJA} nor {_CONFIG} has"
        raise InvalidSpecError(f"{where} a chat template. Download the model's own, or give Chat a template.")
    tokens = {
        name: spelled
        for config in configs
        for name, value in config.items()
        if name.endswith("_token")
        and isinstance(spelled := value.get("content") if isinstance(value, dict) else value, str)
    }
    template = ChatTemplate(text, named.get("tool_use") or text, tuple(sorted(tokens.items())))
    _check(template, has_config=any(configs))
    return template


def _check(template: ChatTemplate, *, has_config: bool) -> None:
    try:
        tree = _compiled(template.text, False).environment.parse(template.text)
    except jinja2.TemplateError as error:
        raise InvalidSpecError(f"The chat template is not valid Jinja: {error}") from None
    for name in sorted({"bos_token", "eos_token"} & jinja2.meta.find_undeclared_variables(tree)):
        if not has_config:
            raise InvalidSpecError(
                f"The chat template has {name}, which would be empty. Put the model's {_CONFIG} beside its "
                f"tokenizer."
            )


def _text(file: Location) -> str | None:
    try:
        with suppress(NotFoundError):
            return file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidSpecError(f"{file} is not UTF-8 text.") from None
    return None


def _config(file: Location) -> dict[str, Any]:
    try:
        return msgspec.convert(json.loads(_text(file) or "{}"), dict[str, Any])
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidSpecError(f"{file} is not a JSON object: {error}.") from None


class _Generation(jinja2.ext.Extension):
    """The tag with which a template marks what the assistant writes."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_block"), [], [], body, lineno=line)

    def _block(self, caller: Callable[[], str]) -> str:
        return caller()


class _MarkedGeneration(_Generation):
    def _block(self, caller: Callable[[], str]) -> str:
        return OPENS + caller() + CLOSES


@lru_cache(maxsize=8)
def _compiled(text: str, marks: bool) -> jinja2.Template:
    """Templates are written for these settings and helpers, which ``transformers`` gives them."""
    extensions = [jinja2.ext.loopcontrols, _MarkedGeneration if marks else _Generation]
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, **options
    )
    environment.globals["raise_exception"] = _refuse
    # These draw random numbers.
    del environment.filters["random"], environment.globals["lipsum"]
    return environment.from_string(text)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
