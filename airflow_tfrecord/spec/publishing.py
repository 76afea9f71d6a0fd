"""The settings that decide whether a finished build is published. They change none of its bytes."""

from dataclasses import dataclass
from typing import ClassVar, Self

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.shared import Spec
from airflow_tfrecord.spec.templates import Templated, refuse_templates


@dataclass(frozen=True, repr=False)
class Publishing(Templated):
    """A spec's ``overwrite`` and ``checks``. The publish task reads them anew, so they can be corrected."""

    overwrite: bool | str
    checks: Checks

    templated_fields: ClassVar[tuple[str, ...]] = ("overwrite", "checks")
    _literal_fields: ClassVar[tuple[str, ...]] = ("overwrite",)

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(spec.overwrite, getattr(spec, "checks", None) or Checks())

    def final(self) -> tuple[bool, Checks]:
        """Return the two, which have to be rendered by now."""
        refuse_templates("overwrite", self.overwrite)
        for name in Checks.templated_fields:
            refuse_templates(f"The check {name}", getattr(self.checks, name))
        if not isinstance(self.overwrite, bool):
            raise InvalidSpecError(f"overwrite must be True or False, not {self.overwrite!r}.")
        return self.overwrite, self.checks
