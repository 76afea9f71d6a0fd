"""Telling each ``Resize`` which of the columns that it sees are images, masks and boxes."""

from collections.abc import Mapping, Sequence

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS, TURNED_QUALITY
from airflow_tfrecord.stages.prepare.declarations import Declarations
from airflow_tfrecord.steps.base import Step, passed_on
from airflow_tfrecord.steps.resize import Resize
from airflow_tfrecord.steps.resizing import LOST

# A height and a width.
Size = tuple[int, int]


def followed(steps: Sequence[Step], roles: Mapping[str, str]) -> dict[str, str]:
    """Follow roles through steps. Boxes or masks that an expression has made something else of are lost."""
    known = dict(roles)
    for step in steps:
        used = [path for path in known if step.needs(path.partition("/")[0], lambda _: True)]
        lost = [path for path in used if known[path] != "image" and not passed_on([step], {path: True})]
        known = {path: role for path, role in known.items() if role == LOST} | passed_on([step], known)
        known |= dict.fromkeys(lost, LOST)
    return known


def informed(
    steps: Sequence[Step],
    later: Sequence[Step],
    paths: Sequence[str],
    own: Mapping[str, str],
    declarations: Declarations,
) -> tuple[Step, ...]:
    """Go by the input's ``own`` roles, and by what the columns are declared as after the ``later`` steps."""
    resized = [step for step in steps if isinstance(step, Resize)]
    declared, known = declarations.roles if resized else {}, list(steps)
    for at, step in enumerate(steps):
        if not isinstance(step, Resize):
            continue
        seen = [*declared, *passed_on(steps[:at], dict.fromkeys(paths))]
        origins = passed_on([*steps[at:], *later], {path: path for path in seen})
        roles = {other.column: "image" for other in resized} | followed(steps[:at], own)
        roles |= {origins[path]: role for path, role in declared.items() if path in origins}
        if not set(roles.values()) - {"image"}:
            roles |= {path: LOST for path, role in declared.items() if role != "image"}
        after = [other for other in steps[at:] if isinstance(other, Resize) and roles[other.column] != "mask"]
        if roles[step.column] == "mask" and after:
            raise InvalidSpecError(
                f'Resize "{after[0].column}" before its mask "{step.column}", which may have to turn with it.'
            )
        known[at] = step.knowing(roles, is_beside_map=any(other.functions for other in [*steps, *later]))
    return tuple(known)


def turning(steps: Sequence[Step], declarations: Declarations) -> list[Step]:
    """Return the steps to add, so that boxes and masks turn with an image that is stored upright."""
    if set(declarations.roles.values()) <= {"image"}:
        return []
    resized = fixed_sizes(steps, {})
    images = [name for name, layout in declarations.layouts.items() if layout == "image" and "/" not in name]
    return [
        Resize(name, max_side=MAX_IMAGE_PIXELS, quality=TURNED_QUALITY)
        for name in images
        if name not in resized
    ]


def fixed_sizes(steps: Sequence[Step], before: Mapping[str, Size | None]) -> dict[str, Size | None]:
    """Return the columns that are resized, each with the size of all its images if that is known."""
    sizes = dict(before)
    for step in steps:
        sizes = passed_on([step], dict.fromkeys(sizes) if step.functions else sizes)
        if isinstance(step, Resize):
            sizes[step.column] = step._fixed_size
    return sizes
