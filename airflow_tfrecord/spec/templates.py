"""Settings that Airflow fills in when a task runs."""

import ast
import dataclasses
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from airflow_tfrecord.errors import InvalidSpecError

_WORDS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(frozen=True, repr=False)
class Templated:
    """Frozen settings whose ``templated_fields`` may hold Jinja templates, or the output of a task."""

    templated_fields: ClassVar[tuple[str, ...]] = ()
    # Those of them that are numbers or flags, although Jinja makes text of them.
    _literal_fields: ClassVar[tuple[str, ...]] = ()

    def _rendered(self, render: Callable[[Any], Any]) -> Self:
        """Return a copy in which ``render`` has replaced each template. Tasks share the original."""

        def rendered(value: Any, is_literal: bool) -> Any:
            if isinstance(value, Templated):
                return value._rendered(render)
            if type(value) is dict:
                return {name: rendered(item, is_literal) for name, item in value.items()}
            if type(value) in (list, tuple):
                return type(value)(rendered(item, is_literal) for item in value)
            if is_path(value) and is_template(str(value)):
                return render(str(value))
            if not is_template(value):
                return value
            return as_literal(render(value)) if is_literal else render(value)

        return dataclasses.replace(
            self, **{n: rendered(getattr(self, n), n in self._literal_fields) for n in self._templated()}
        )

    def _templated(self) -> tuple[str, ...]:
        return self.templated_fields

    def __repr__(self) -> str:
        # Airflow stores this text, so it has no secrets and is the same in every process.
        given = [
            f"{item.name}={value!r}"
            for item in dataclasses.fields(self)
            if (value := getattr(self, item.name)) is not item.default and value != {} and item.repr
        ]
        return re.sub(r" at 0x[0-9a-f]+", "", f"{type(self).__name__}({', '.join(given)})")


def is_path(value: object) -> bool:
    """Tell whether this is a path object. Airflow's ObjectStoragePath is one, though it is no PathLike."""
    return isinstance(value, os.PathLike) or hasattr(type(value), "storage_options")


def is_template(value: object) -> bool:
    """Tell whether Airflow has yet to fill the value in: it holds Jinja, or stands for a task's output."""
    return (
        "{{" in value or "{%" in value if isinstance(value, str) else hasattr(type(value), "iter_references")
    )


def holds_template(value: object) -> bool:
    """Tell whether there is a template anywhere in plain data."""
    if isinstance(value, dict | list | tuple):
        return any(map(holds_template, value.values() if isinstance(value, dict) else value))
    return is_template(value)


def as_literal(rendered: Any) -> Any:
    """Read the number or flag that Jinja has made text of. Other text is left for its field to refuse."""
    if not isinstance(rendered, str):
        return rendered
    try:
        word = rendered.strip().lower()
        return _WORDS[word] if word in _WORDS else ast.literal_eval(rendered.strip())
    except (ValueError, SyntaxError, TypeError):
        return rendered


def refuse_templates(name: str, value: object) -> None:
    """Refuse a number or a flag that is still a template when it is used. Any text would count as true."""
    if holds_template(value):
        raise InvalidSpecError(f"{name} holds the template {value!r}, which only a task in Airflow fills in.")
