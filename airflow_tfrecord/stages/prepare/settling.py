"""From the scans of all sources to one schema, and to what is stored of it."""

from collections.abc import Iterator, Mapping
from functools import partial, reduce

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.schema.encoder import is_feature_list
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.gaps import notes_on_gaps
from airflow_tfrecord.schema.inference.infer import infer_layout, no_such_column
from airflow_tfrecord.schema.inference.labels import set_unlabelled_apart
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Group, Leaf, describe, with_leaves
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.rows import UNSTORED
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.dataset import only_for_export
from airflow_tfrecord.stages.prepare.agreement import check_classes, check_columns
from airflow_tfrecord.stages.prepare.declarations import Declarations, check_fill
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.stages.prepare.scan import Scan
from airflow_tfrecord.staging.bad_records import check_limit
from airflow_tfrecord.staging.prepared import PinnedSource, Prepared
from airflow_tfrecord.staging.readers import describe_reader
from airflow_tfrecord.staging.row_keys import key_layout
from airflow_tfrecord.staging.settings import RecordFormat, Settings
from airflow_tfrecord.staging.splits import named
from airflow_tfrecord.statistics.checks import check_names
from airflow_tfrecord.transform.fitted import FittedTransform
from airflow_tfrecord.transform.tracing import trace


def settle(
    recipe: Recipe, declarations: Declarations, by_splits: Mapping[tuple[str, ...], list[Scan]]
) -> Prepared:
    """Infer the schema from all splits, and check the settings against it."""
    scans = [scan for some in by_splits.values() for scan in some]
    set_aside = [record for scan in scans for record in scan.found.set_aside]
    check_limit(set_aside, recipe.settings.max_bad_records)
    of_splits = {
        named(splits): set_unlabelled_apart(
            reduce(Profile.add, [scan.found.profile for scan in scans], Profile())
        )
        for splits, scans in by_splits.items()
    }
    profile = reduce(Profile.add, of_splits.values(), Profile())
    unstored = _take_unstored(profile, recipe.settings.accept)
    settings = _with_whole_records(recipe.settings, profile)
    layout, notes = infer_layout(profile, declarations.layouts, settings.fill, settings.accept)
    check_columns(scans, settings.accept)
    layout = layout if settings.export else _with_whole_keys(layout, scans)
    layout = with_leaves(layout, partial(_with_image_settings, recipe, declarations, scans))
    if not layout.fields:
        raise BadInputError("The input has rows, but none of them has a column.")
    check_fill(layout)
    check_classes(layout, of_splits, by_splits, settings.accept)
    layout = _fitted_to(settings.record_format, layout)
    notes = [] if settings.record_format.payload_column else notes
    pinned = []
    for splits, scans in by_splits.items():
        _check_order(scans, settings)
        pinned += [_pinned(splits, scan, settings, Group(unstored.fields | layout.fields)) for scan in scans]
        notes += [note for scan in scans for note in scan.listing.notes + scan.found.notes]
    notes = list(dict.fromkeys([*_notes_on_counts(by_splits), *notes]))
    prepared = Prepared(settings, layout, {}, pinned, set_aside, notes, unstored=unstored, rule=recipe.rule)
    if prepared.assigner:
        prepared.assigner.check()
    return prepared


def _notes_on_counts(by_splits: Mapping[tuple[str, ...], list[Scan]]) -> Iterator[str]:
    for splits, scans in by_splits.items():
        for note, amount in total_of(scan.found.counts for scan in scans).items():
            if "#" in note and amount:
                yield f"{named(splits)}: {note.replace('#', f'{amount:,}', 1)}"


def _take_unstored(profile: Profile, accepted: list[str]) -> Group:
    """Take out the columns that only identify or divide the rows, and return their layout."""
    columns = profile.fields or {}
    names = [name for name in columns if name.endswith(UNSTORED)]
    own = Profile(fields={name.removesuffix(UNSTORED): columns.pop(name) for name in names})
    return infer_layout(own, {}, {}, accepted, is_stored=False)[0]


def _with_whole_keys(layout: Group, scans: list[Scan]) -> Group:
    """A row without its key is a bad record, and no reason to make floats of the other rows' keys."""
    keys = set.intersection(*(set(scan.key) for scan in scans))
    return with_leaves(
        layout,
        lambda path, leaf: (
            replace(leaf, optional=False, gaps_as="") if path in keys and leaf.is_integer else leaf
        ),
    )


def _has_keys(scan: Scan) -> bool:
    return bool(scan.key) or ((scan.listing.reader or scan.source).yields_objects and not scan.is_packed)


def _check_order(scans: list[Scan], settings: Settings) -> None:
    """Refuse to rank some rows by their keys and others by their positions, which could be equal numbers."""
    have_keys = {_has_keys(scan) for scan in scans if scan.found.units}
    if len(have_keys) > 1 and settings.ordering.uses_keys and not settings.shuffle:
        raise InvalidSpecError(
            "With shuffling off, examples are stored by their keys, or else in input order. In a Concat, "
            "some of its sources have keys and others do not. Give a key to all of them, or to none."
        )


def _pinned(splits: tuple[str, ...], scan: Scan, settings: Settings, layout: Group) -> PinnedSource:
    units = scan.found.units
    # Nothing but their keys can give rows that come in any order a fixed one.
    uses_keys = units and (settings.ordering.uses_keys or units[0].is_unordered)
    key = list(scan.key) if uses_keys else []
    if key:
        is_order = settings.ordering.uses_keys and not settings.shuffle and not units[0].row_per_file
        _check_key(key, layout, is_order=is_order)
    files = [
        Unit(unit.name, root=unit.root, files=unit.files) for unit in scan.listing.units if not unit.start
    ]
    reader = describe_reader(scan.found.reader) if scan.found.reader else None
    return PinnedSource(list(splits), scan.description, key or None, files, units, reader, _has_keys(scan))


def with_outputs(
    prepared: Prepared, recipe: Recipe, given: FittedTransform | None, declarations: Declarations
) -> Prepared:
    """Add the transform, if there is one, and the features that are then stored."""
    graph = (
        trace(recipe.transform, prepared.layout)[0] if recipe.transform else given._graph if given else None
    )
    prepared = replace(
        prepared, transform=graph, analyzed=sorted(recipe.analyze_splits), checks=recipe.checks
    )
    if not prepared.settings.export:
        prepared = replace(prepared, notes=[*prepared.notes, *notes_on_gaps(prepared.output_layout)])
    check_names(prepared.checks, prepared.stored_layout)
    columns = graph.passed_through() if graph else {name: name for name in prepared.layout.fields}
    return replace(prepared, feature_files=declarations.feature_files(prepared.stored_layout, columns))


def _with_image_settings(
    recipe: Recipe, declarations: Declarations, scans: list[Scan], path: str, leaf: Leaf
) -> Leaf:
    if leaf.type != "image":
        return leaf
    sizes = {scan.sizes.get(path) for scan in scans if scan.found.units}
    if leaf.as_viewed and len(sizes) == 1 and (size := sizes.pop()):
        leaf = replace(leaf, image_shape=(*size, 3))
    # Boxes and masks can be turned only with an image that is a column of its own.
    if "/" in path and set(declarations.roles.values()) - {"image"}:
        leaf = replace(leaf, as_viewed=False)
    is_read_by_numpy = recipe.settings.index or recipe.settings.file_format != "tfrecord"
    return replace(leaf, decode_image=recipe.decode_images, exact_channels=is_read_by_numpy)


def _with_whole_records(settings: Settings, profile: Profile) -> Settings:
    """Pass the input on as it is, if it consists of whole records."""
    columns, record_format = profile.fields or {}, settings.record_format
    if RECORD not in columns:
        return settings
    if not record_format.takes_whole:
        raise only_for_export("SequenceExamples or raw records")
    if len(columns) > 1 or not record_format.is_example:
        raise BadInputError(
            "The input has whole records, which cannot be mixed with rows and have no columns."
        )
    return settings.with_payload_column(RECORD)


def _fitted_to(record_format: RecordFormat, layout: Group) -> Group:
    """Check the columns that the records are made of."""
    for name in record_format.feature_lists:
        if name not in layout.fields:
            raise no_such_column(name, layout.fields, "feature_lists")
        if not is_feature_list(layout.fields[name]):
            raise InvalidSpecError(
                f'The feature list "{name}" is {describe(layout.fields[name])}. '
                "It must be a list of values, of lists of values, or of structs of those."
            )
    if (column := record_format.payload_column) is None:
        return layout
    if column not in layout.fields:
        raise no_such_column(column, layout.fields, "payload_column")
    leaf = layout.fields[column]
    if not isinstance(leaf, Leaf) or leaf.shape or leaf.type not in ("bytes", "text"):
        raise InvalidSpecError(
            f'The payload column "{column}" is {describe(leaf)}, and must be bytes or text.'
        )
    return Group(layout.fields | {column: replace(leaf, optional=False)})


def _check_key(key: list[str], layout: Group, *, is_order: bool) -> None:
    for name in key:
        leaf = key_layout(layout.fields[name])
        if leaf is None:
            raise InvalidSpecError(
                f'The key "{name}" is {describe(layout.fields[name])}. '
                "A key must be an integer, text, bytes or a time."
            )
        if is_order and (key[1:] or leaf.type in ("text", "bytes")):
            found = "the key has several columns" if key[1:] else f'"{name}" is {leaf.type}'
            raise InvalidSpecError(
                f"With shuffling off, examples are stored by ascending integer key, but {found}. "
                "Leave the key out to keep the input's order."
            )
