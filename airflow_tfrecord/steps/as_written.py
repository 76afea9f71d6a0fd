"""
Keeping a conversation's tools and their calls as they were written, on their way to ``Chat``.

A template writes them as JSON. As Arrow's structs they would lose their nulls, and get the order of keys that
other rows have.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from airflow_tfrecord.steps.base import Step, passed_on

TOOLS, TOOL_CALLS, SYSTEM = "tools", "tool_calls", "system"


@dataclass(frozen=True)
class AsWritten:
    """Makes JSON text of those parts of a row, unless one of the steps ``before`` looks into them."""

    column: str
    before: tuple[Step, ...]
    _parts: dict[str, str | None] = field(default_factory=dict, compare=False)

    def __call__(self, row: Any) -> Any:
        return {name: self._written(name, own) for name, own in row.items()} if type(row) is dict else row

    def _written(self, name: str, value: Any) -> Any:
        if not isinstance(value, list | dict):
            return value
        if name not in self._parts:
            later = passed_on(self.before, {name: True})
            part = TOOL_CALLS if self.column in later else name if TOOLS in later else None
            is_used = part and any(step.needs(part, lambda _: False) for step in self.before)
            self._parts[name] = None if is_used else part
        if self._parts[name] == name:
            return _as_json(value)
        if self._parts[name] is None or not isinstance(value, list):
            return value
        return [
            each | {TOOL_CALLS: _as_json(each[TOOL_CALLS])}
            if isinstance(each, dict) and isinstance(each.get(TOOL_CALLS), list)
            else each
            for each in value
        ]


def _as_json(value: Any) -> str:
    """The streaming parser gives a number with a point as a Decimal."""
    return json.dumps(value, ensure_ascii=False, default=float)
