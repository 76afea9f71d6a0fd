"""The passes over all rows that dividing them needs: to cut classes, and to find what is in two splits."""

import numpy as np
from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.stages.prepare.dividing.leaks import check_disjoint, shared_keys
from airflow_tfrecord.stages.prepare.dividing.sorting import Sorter
from airflow_tfrecord.stages.prepare.dividing.strata import find_strata
from airflow_tfrecord.staging.division import Division
from airflow_tfrecord.staging.prepared import Prepared, save
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import content_hash


def divided(build: Build, prepared: Prepared, engine: Engine) -> Prepared:
    """Add what the split rule needs to know of all rows, and check that the splits do not leak."""
    division = Division()
    if prepared.rule and prepared.rule.kind == "Stratified":
        division = Division(find_strata(Sorter(build, prepared, engine)))
        prepared = _with(build, prepared, division)
    if prepared.rule and (shared := shared_keys(Sorter(build, prepared, engine))).total:
        if prepared.settings.on_duplicate == "error":
            advice = "Make the keys unique"
            if not any(unit.is_unordered for source in prepared.sources for unit in source.units):
                advice += ', or set on_duplicate="first" to keep only the first row of each'
            raise BadInputError(
                f"Duplicate keys would be in two splits: {shared.total:,}, such as {shared.shown}. {advice}."
            )
        repeats = np.sort(np.frombuffer(shared.later_rows, np.int64))
        note = f"Dropped {len(repeats):,} rows that repeat the key of an earlier row in another split."
        prepared = replace(prepared, notes=[*prepared.notes, note])
        prepared = _with(build, prepared, replace(division, repeats=repeats.tobytes()))
    check_disjoint(Sorter(build, prepared, engine))
    return prepared


def _with(build: Build, prepared: Prepared, division: Division) -> Prepared:
    content = content_hash(division)
    save(build.files.division(content), division)
    return replace(prepared, division=content)
