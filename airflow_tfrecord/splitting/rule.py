"""A rule as it is stored, which is all that the stages know of it."""

import msgspec


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """``values`` has, as text, each split's values or its start."""

    kind: str
    columns: tuple[str, ...]
    values: dict[str, list[str]] = {}

    @property
    def needs_strata(self) -> bool:
        return self.kind == "Stratified"

    @property
    def is_by_time(self) -> bool:
        return self.kind == "ByTime"
