"""A query's text, cut at its ``:name`` parameters, so that any driver can bind their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.parameters import check_not_a_rendered_list

# SQLAlchemy's text() would also find a parameter inside a string, and none in ":day::date".
_TOKEN = re.compile(
    r"""
    (?<!\w)[eE]'(?:[^'\\]|\\.)*' | '[^']*' | "[^"]*" | `[^`]*` | (?<!\w)\$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | (?P<comment>--[^\n]*|/\*.*?\*/) | :: | (?P<end>;)
    | (?P<in>(?i:\bIN)\s*)?(?P<open>\(\s*)?(?<![\w\])]):(?P<name>[A-Za-z_]\w*)(?(open)(?P<close>\s*\))?)
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Query:
    """The ``pieces`` of text, between each two of which one of the ``values`` belongs."""

    pieces: list[str]
    values: list[Any]

    @classmethod
    def parse(cls, text: str, parameters: Mapping[str, Any]) -> Query:
        values: list[Any] = []
        pieces, used, position = [""], set(), 0
        for token in _TOKEN.finditer(text):
            if token["end"]:
                rest = _TOKEN.sub(
                    lambda each: "" if each["comment"] or each["end"] else "x", text[token.end() :]
                )
                if rest.strip():
                    raise InvalidSpecError("The query must be one statement, but goes on after a semicolon.")
                text = text[: token.start()]
                break
            if (name := token["name"]) is None:
                continue
            if name not in parameters:
                raise InvalidSpecError(f"The query has :{name}, but parameters has no value for it.")
            used.add(name)
            value = parameters[name]
            if token["in"]:
                check_not_a_rendered_list(f":{name}", value, takes_text=bool(token["open"]))
            # After IN, a list stands for its items.
            if (
                token["in"]
                and isinstance(value, list | tuple)
                and bool(token["open"]) == bool(token["close"])
            ):
                if not value:
                    raise InvalidSpecError(f"The list :{name} is empty, which SQL does not allow after IN.")
                pieces[-1] += f"{text[position : token.start()]}IN ("
                pieces += [*[", "] * (len(value) - 1), ")"]
                values, position = [*values, *value], token.end()
            else:
                pieces[-1] += text[position : token.start("name") - 1]
                pieces.append("")
                values, position = [*values, value], token.end("name")
        for name in sorted(parameters.keys() - used):
            raise InvalidSpecError(f"parameters has {name}, but the query has no :{name}.")
        pieces[-1] += text[position:]
        return cls(pieces, values)

    def text(self, placeholder: Callable[[int], str], escape: Callable[[str], str] = str) -> str:
        """Return the text, with a driver's placeholder for each value. They count from 1."""
        return "".join(
            escape(piece) + placeholder(n) for n, piece in enumerate(self.pieces[:-1], 1)
        ) + escape(self.pieces[-1])
