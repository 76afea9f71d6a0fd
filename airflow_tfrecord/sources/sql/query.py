"""A query's text, cut at its ``:name`` parameters, so that any driver can bind their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.parameters import check_not_a_rendered_list

# Right after a name or a bracket, a colon starts a path in JSON or the end of a slice.
_PARAMETER = re.compile(r"""(?<![\w\])"`]):([A-Za-z_]\w*)""")


@dataclass(frozen=True)
class Query:
    """The ``pieces`` of text, between each two of which one of the ``values`` belongs."""

    pieces: list[str]
    values: list[Any]

    @classmethod
    def parse(cls, text: str, parameters: Mapping[str, Any], dialect: str = "postgres") -> Query:
        """Find the names that ``parameters`` has. The ``dialect`` says what is a string or a comment."""
        text, tokens = _one_statement(text, dialect)
        values: list[Any] = []
        pieces, used, position = [""], set(), 0
        for found, before, after in _names(text, tokens):
            if (name := found[1]) not in parameters:
                continue
            used.add(name)
            value, pieces[-1] = parameters[name], pieces[-1] + text[position : found.start()]
            is_bracketed = before[-2:] == [TokenType.IN, TokenType.L_PAREN]
            if is_bare := before[-1:] == [TokenType.IN] or is_bracketed:
                check_not_a_rendered_list(f":{name}", value, takes_text=is_bracketed)
                is_bare = not is_bracketed
            # After IN, a list stands for its items.
            if isinstance(value, list | tuple) and (is_bare or (is_bracketed and after == TokenType.R_PAREN)):
                if not value:
                    raise InvalidSpecError(f"The list :{name} is empty, which SQL does not allow after IN.")
                pieces[-1] += "(" * is_bare
                pieces += [*[", "] * (len(value) - 1), ")" * is_bare]
                values += value
            else:
                pieces.append("")
                values.append(value)
            position = found.end()
        for name in sorted(parameters.keys() - used):
            raise InvalidSpecError(f"parameters has {name}, but the query has no :{name}.")
        pieces[-1] += text[position:]
        return cls(pieces, values)

    def text(self, placeholder: Callable[[int], str], escape: Callable[[str], str] = str) -> str:
        """Return the text, with a driver's placeholder for each value. They count from 1."""
        return "".join(
            escape(piece) + placeholder(n) for n, piece in enumerate(self.pieces[:-1], 1)
        ) + escape(self.pieces[-1])


def _one_statement(text: str, dialect: str) -> tuple[str, list[Token]]:
    try:
        tokens = sqlglot.tokenize(text, dialect if sqlglot.Dialect.get(dialect) else None)
    except TokenError:
        raise InvalidSpecError(
            "The query has a string, a quoted name or a comment that does not end."
        ) from None
    for index, token in enumerate(tokens):
        if token.token_type == TokenType.SEMICOLON:
            if any(each.token_type != TokenType.SEMICOLON for each in tokens[index:]):
                raise InvalidSpecError("The query must be one statement, but goes on after a semicolon.")
            return text[: token.start], tokens[:index]
    return text, tokens


def _names(
    text: str, tokens: list[Token]
) -> Iterator[tuple[re.Match[str], list[TokenType], TokenType | None]]:
    """Yield each ``:name``, with the kinds of the two tokens before it and of the one after it."""
    kinds = [token.token_type for token in tokens]
    for index, token in enumerate(tokens):
        if token.token_type == TokenType.COLON and (found := _PARAMETER.match(text, token.start)):
            yield found, kinds[max(0, index - 2) : index], next(iter(kinds[index + 2 : index + 3]), None)
