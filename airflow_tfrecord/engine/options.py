"""From a dict to Beam's pipeline options, with a mistake refused where Beam would pass over it."""

import difflib
import io
import json
from collections.abc import Mapping
from contextlib import redirect_stderr
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from airflow_tfrecord.errors import InvalidSpecError


def pipeline_options(given: Mapping[str, Any], defaults: Mapping[str, Any], *, strict: bool = True) -> Any:
    """Parse the options. Unless ``strict``, those that Beam's SDK does not know are left to the runner."""
    values = {"save_main_session": False, **defaults, **given}
    if not given:
        return PipelineOptions([], **values)
    known = PipelineOptions([]).get_all_options()
    switches, flags = {}, []
    for name, value in values.items():
        # A command line or a template gives a switch as text.
        is_on = {"true": True, "false": False}.get(str(value).lower())
        if is_on is not None and isinstance(known.get(name, ""), bool | None):
            switches[name] = is_on
        elif is_on:
            flags.append(f"--{name}")
        elif value is not None and not (is_on is False and name.startswith("no_")):
            items = value if isinstance(value, list) else [value]
            flags += [f"--{name}={json.dumps(item) if isinstance(item, dict) else item}" for item in items]
    try:
        with redirect_stderr(io.StringIO()) as complaint:
            options = PipelineOptions(flags, **switches)
            unknown = options.get_all_options(retain_unknown_options=True).keys() - known.keys()
    except SystemExit:
        reason = complaint.getvalue().rpartition("error: ")[2].strip()
        raise InvalidSpecError(f"A Beam option is wrong: {reason}") from None
    for name in sorted(unknown & given.keys()) if strict else ():
        close = difflib.get_close_matches(name, known, 1)
        raise InvalidSpecError(
            f'Beam has no option "{name}".' + (f' Did you mean "{close[0]}"?' if close else "")
        )
    return options
