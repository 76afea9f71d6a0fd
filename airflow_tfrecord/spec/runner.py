"""Which of Beam's runners does the work, and its options."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from airflow_tfrecord.errors import InvalidSpecError

LOCAL, DASK, PORTABLE, DATAFLOW = "FnApiRunner", "DaskRunner", "PortableRunner", "DataflowRunner"
_NAMES = {
    **dict.fromkeys(("local", "direct", "fnapi"), LOCAL),
    "dask": DASK,
    "portable": PORTABLE,
    "dataflow": DATAFLOW,
}
_SECRET = re.compile(
    r"secret|passw(or)?d|token$|credentials$|connection_string|(access|account|api|private)_?key|://[^/@]*:[^/@]*@",
    re.I,
)


class Runner(msgspec.Struct, frozen=True, omit_defaults=True):
    """A runner's name, or None to leave that to the next in line, and Beam's pipeline options."""

    name: str | None = None
    options: dict[str, Any] = {}

    @classmethod
    def of(cls, name: str | None, options: Mapping[str, Any] | None) -> "Runner":
        """Read the settings as users give them. As in Beam, the options too may name the runner."""
        try:
            given = {key.lstrip("-"): value for key, value in (options or {}).items()}
            given = msgspec.json.decode(msgspec.json.encode(given))
        except (AttributeError, TypeError):
            raise InvalidSpecError(
                "beam_options must be a dict from the names of options to text, numbers, booleans or lists."
            ) from None
        names = {_runner_name(each) for each in (name, given.pop("runner", None)) if each}
        if len(names) > 1:
            raise InvalidSpecError(
                f"runner and beam_options name two runners: {' and '.join(sorted(names))}."
            )
        return cls(names.pop() if names else None, given)

    @property
    def is_local(self) -> bool:
        return self.name in (None, LOCAL)

    def over(self, *lower: "Runner") -> "Runner":
        """Fill in from settings of lower ranks, but for those that are for another runner."""
        name = next((layer.name for layer in (self, *lower) if layer.name), None)
        layers = [layer for layer in (*reversed(lower), self) if layer.name in (None, name)]
        return Runner(name, {key: value for layer in layers for key, value in layer.options.items()})

    def check_storable(self) -> "Runner":
        """Refuse options that look like secrets, where they would be stored."""
        for name, value in self.options.items():
            # A path may well have one of these words in it, but not before an equals sign.
            assigned = re.findall(r"(\w+)['\"]?\s*(?:=|:(?!//))|(://[^/\s]*@)", str(value))
            if name != "labels" and any(_SECRET.search(text) for text in (name, *map("".join, assigned))):
                raise InvalidSpecError(
                    f'The Beam option "{name}" looks like a secret, and Airflow would store it. '
                    "Give it to the workers' environment, or set it in [tfrecord] beam_options."
                )
        return self


def _runner_name(given: object) -> str:
    short = str(given).lower().removesuffix("runner")
    if short in ("flink", "spark"):
        raise InvalidSpecError(
            f'For {short.title()}, start Beam\'s job server for it, and set runner="{PORTABLE}" '
            'with the Beam option "job_endpoint".'
        )
    if short not in _NAMES:
        raise InvalidSpecError(f'There is no runner "{given}". Use local, {DASK}, {PORTABLE} or {DATAFLOW}.')
    return _NAMES[short]
