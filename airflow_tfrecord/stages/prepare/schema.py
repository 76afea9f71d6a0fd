"""From the scans of all sources to one schema, and to what is stored of it."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.pipeline.declarations import Declarations, check_fill
from airflow_tfrecord.pipeline.scanned import ScannedSource, count_notes, take_unstored
from airflow_tfrecord.schema.columns import ColumnInfo
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.schema.encoder import is_feature_list
from airflow_tfrecord.schema.gaps import notes_on_gaps
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.infer import infer_layout, no_such_column
from airflow_tfrecord.schema.inference.keeping import KeptType, keep_images
from airflow_tfrecord.schema.inference.labels import set_unlabelled_apart
from airflow_tfrecord.schema.inference.profile import Profile, total_profile
from airflow_tfrecord.schema.layout import Group, Leaf, describe, with_leaves
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.rows import UNSTORED
from airflow_tfrecord.spec.dataset import only_for_export
from airflow_tfrecord.spec.shared import PREVIOUS
from airflow_tfrecord.stages.prepare.agreement import check_classes, check_columns, check_ids
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.staging.bad_records import check_limit
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.settings import RecordFormat, Settings
from airflow_tfrecord.staging.splits import splits_title
from airflow_tfrecord.statistics.checks import check_names
from airflow_tfrecord.transform.fitted import FittedTransform
from airflow_tfrecord.transform.tracing import trace


def infer_schema(
    recipe: Recipe,
    declarations: Declarations,
    by_splits: Mapping[tuple[str, ...], list[ScannedSource]],
    earlier: EarlierSchema,
) -> tuple[Prepared, dict[str, KeptType]]:
    """Infer the schema from all splits, and check the settings. Say which ``earlier`` types it keeps."""
    scans = [scan for some in by_splits.values() for scan in some]
    set_aside = [record for scan in scans for record in scan.found.set_aside]
    check_limit(set_aside, recipe.settings.max_bad_records)
    of_splits = {
        splits_title(splits): set_unlabelled_apart(total_profile(scan.found.profile for scan in own))
        for splits, own in by_splits.items()
    }
    profile = total_profile(of_splits.values())
    _take_keys_for_integers(profile, scans)
    unstored = take_unstored(profile, scans, recipe.settings.accept)
    settings = _with_whole_records(recipe.settings, profile)
    layout, notes, kept = infer_layout(
        profile, declarations.layouts, settings.fill, settings.accept, earlier=earlier
    )
    for own in [scans, *(inputs for scan in scans for _, inputs in scan.tables)]:
        check_columns(own, settings.accept)
    layout = layout if settings.export else _with_whole_keys(layout, scans)
    layout, images = keep_images(with_leaves(layout, partial(_with_size, scans)), earlier.layout)
    layout = with_leaves(layout, partial(_with_image_settings, recipe, declarations))
    if not layout.fields:
        raise BadInputError("The input has rows, but none of them has a column.")
    check_fill(layout)
    check_classes(layout, of_splits, by_splits, settings.accept)
    layout = _fitted_to(settings.record_format, layout)
    notes = [] if settings.record_format.payload_column else notes
    pinned, columns = [], Group(unstored.fields | layout.fields)
    inferred = [path for path, declared in declarations.layouts.items() if declared == "label"]
    check_ids(layout, scans, inferred)
    for splits, scans in by_splits.items():
        _check_order(scans, settings)
        pinned += [scan.pinned(splits, settings, columns, inferred) for scan in scans]
        notes += [note for scan in scans for note in scan.listing.notes + scan.found.notes]
    counts = [
        f"{splits_title(splits)}: {note}" for splits, own in by_splits.items() for note in count_notes(own)
    ]
    notes = list(dict.fromkeys([*counts, *notes]))
    return Prepared(
        settings, layout, {}, pinned, set_aside, notes, unstored=unstored, rule=recipe.rule
    ), kept | images


def _take_keys_for_integers(profile: Profile, scans: list[ScannedSource]) -> None:
    """A decimal such as 5.00 is a float as an amount, and an integer as a key."""
    for name, column in (profile.fields or {}).items():
        is_key = any(name.removesuffix(UNSTORED) in scan.key for scan in scans)
        if is_key and Evidence.WHOLE_DECIMAL in column.evidence:
            column.evidence[Evidence.CELL_INT] = column.evidence.pop(Evidence.WHOLE_DECIMAL)


def _with_whole_keys(layout: Group, scans: list[ScannedSource]) -> Group:
    """A row without its key is a bad record, and no reason to make floats of the other rows' keys."""
    keys = set.intersection(*(set(scan.key) for scan in scans))
    return with_leaves(
        layout,
        lambda path, leaf: (
            replace(leaf, optional=False, gaps_as="") if path in keys and leaf.is_integer else leaf
        ),
    )


def _check_order(scans: list[ScannedSource], settings: Settings) -> None:
    """Refuse to rank some rows by their keys and others by their positions, which could be equal numbers."""
    have_keys = {scan.has_keys for scan in scans if scan.found.units}
    if len(have_keys) > 1 and settings.ordering.uses_keys and not settings.shuffle:
        raise InvalidSpecError(
            "With shuffling off, examples are stored by their keys, or else in input order. In a Concat, "
            "some of its sources have keys and others do not. Give a key to all of them, or to none."
        )


def with_transform(
    prepared: Prepared, recipe: Recipe, given: FittedTransform | None
) -> tuple[Prepared, FittedTransform | None]:
    """Add the transform, if there is one. Also return it with the results of the ``given`` one, if any."""
    graph = trace(recipe.transform, prepared.layout)[0] if recipe.transform else None
    fitted = given and (given._for(graph) if graph else given._on(prepared.layout))
    if given and not fitted:
        raise InvalidSpecError(
            "The transform has analyzers that the previous version was not fitted with. To fit all of them "
            "anew, set transform_from=None, or --transform-from none, for one version."
        )
    return replace(
        prepared,
        transform=fitted._graph if fitted else graph,
        analyzed=sorted(recipe.analyze_splits),
        checks=recipe.checks,
        stands_in_for_transform=recipe.transform_from == PREVIOUS and bool(recipe.schema_from) and not fitted,
    ), fitted


def with_features(prepared: Prepared, declarations: Declarations) -> Prepared:
    """Add the features that are stored."""
    if not prepared.settings.export:
        prepared = replace(prepared, notes=[*prepared.notes, *notes_on_gaps(prepared.output_layout)])
    check_names(prepared.checks, prepared.stored_layout)
    graph = prepared.transform
    columns = graph.passed_through() if graph else {name: name for name in prepared.layout.fields}
    return replace(prepared, feature_files=declarations.feature_files(prepared.stored_layout, columns))


def _with_size(scans: list[ScannedSource], path: str, leaf: Leaf) -> Leaf:
    if not leaf.as_viewed:
        return leaf
    sizes = {scan.columns.get(path, ColumnInfo()).size for scan in scans if scan.found.units}
    return replace(leaf, image_shape=(*size, 3)) if len(sizes) == 1 and (size := sizes.pop()) else leaf


def _with_image_settings(recipe: Recipe, declarations: Declarations, path: str, leaf: Leaf) -> Leaf:
    if leaf.type != "image":
        return leaf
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
