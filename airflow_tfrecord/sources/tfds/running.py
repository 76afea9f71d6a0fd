"""
Running a builder: its downloads, and then its generators.

What ``_split_generators`` returns has often been started and holds open files, so it cannot go to a worker.
"""

from __future__ import annotations

import inspect
import os
import pkgutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from google.protobuf import json_format

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError, StorageUnavailableError
from airflow_tfrecord.records import tfds_compat
from airflow_tfrecord.schema.connectors import GROUPS
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Reader
from airflow_tfrecord.sources.batching import batch_examples
from airflow_tfrecord.sources.beam import PCOLLECTION, Beam
from airflow_tfrecord.sources.rows import Read
from airflow_tfrecord.sources.tfds.splits import chosen_splits
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.storage.identities import digest_of
from airflow_tfrecord.storage.scratch import scratch_folder

# What dataset_info.json says of a dataset, as opposed to its files.
_ABOUT = ("description", "citation", "supervisedKeys", "location", "redistributionInfo", "disableShuffling")


@dataclass
class RunningBuilder:
    """A builder whose downloads are done, and the ``generators`` of its splits that are yet to be read."""

    builder: Any
    downloads: Any
    generators: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def shared(
        cls, given: Any, config: str | None, manual_dir: Any, context: ListingContext
    ) -> RunningBuilder:
        """Start a builder, unless another split of the same build has."""
        builder_class = class_of(given)
        if config is None and builder_class.BUILDER_CONFIGS:
            config = context.config
        key = (builder_class, config, manual_dir)
        if key not in context.shared:
            builder = instance_of(builder_class, config)
            output = context.output
            is_local = output is not None and output.data_dir.is_local
            folder = os.path.join(
                output.data_dir.url if output and is_local else _default_data_dir(), "downloads"
            )
            downloads = tfds_compat.download_manager(builder, folder, manual_dir and os.fspath(manual_dir))
            context.shared[key] = started = cls(builder, downloads)
            started.generators = started._start()
        return context.shared[key]

    def listing(self, split: str | None, context: ListingContext) -> Listing:
        builder, title = self.builder, f"The builder {type(self.builder).__name__}"
        names = chosen_splits(split, list(self.generators), context, title)
        # A builder may have named its classes while it downloaded.
        features, notes = _features_of(builder.info.features, title)
        if builder.info.metadata is not None:
            notes.append(f"{title} has metadata, which is not stored.")
        about = json_format.MessageToDict(builder.info.as_proto)
        listing = partial(
            Listing,
            notes=notes,
            features=features,
            encoded=[] if type(builder.info.features) in GROUPS else list(features),
            snapshot={"version": str(builder.version), "config": about.get("configName"), "splits": names},
            dataset_info={name: about[name] for name in _ABOUT if name in about},
        )
        if all(isinstance(self.generators[name], Iterable | None) for name in names):
            code = _code_of(type(builder))
            units = [Unit(f'the split "{name}" of {builder.name}', detail=[name, code]) for name in names]
            return listing(units, reader=_Generators(self, prefixes_keys=len(names) > 1))
        if names[1:] or type(builder.info.features) not in GROUPS:
            raise InvalidSpecError(
                f"{title} uses Beam. A source can then take only one of its splits, and needs a FeaturesDict."
            )
        return listing([PCOLLECTION], reader=Beam(self.generators[names[0]]))

    def take(self, split: str) -> Iterable[Any]:
        """Return a split's generator. As one can be read only once, a second reader gets a new one."""
        generator = self.generators[split] if self.generators[split] is not None else self._start()[split]
        self.generators[split] = None
        return generator

    def _start(self) -> dict[str, Any]:
        name = type(self.builder).__name__
        if "pipeline" in inspect.signature(self.builder._split_generators).parameters:
            raise InvalidSpecError(
                f"The builder {name} takes one pipeline in _split_generators, but each split has its own. "
                "Return a PTransform for each split instead."
            )
        try:
            return tfds_compat.split_generators(self.builder, self.downloads)
        except tfds.download.DownloadError as error:
            raise StorageUnavailableError(f"A download of the builder {name} failed: {error}") from None
        except AssertionError as error:
            if "Manual directory" not in str(error):
                raise
            raise MissingInputError(
                f"{' '.join(str(error).split())} Or set the source's manual_dir."
            ) from None


@dataclass(frozen=True)
class _Generators(Reader):
    """Reads a builder's splits. Where several become one, their keys get their names, and so stay apart."""

    run: RunningBuilder
    prefixes_keys: bool

    yields_objects: ClassVar[bool] = True
    _stays_in_task: ClassVar[bool] = True

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        split, features = unit.detail[0], self.run.builder.info.features
        examples = self.run.take(split)
        if self.prefixes_keys:
            examples = ((f"{split}/{key}", example) for key, example in examples)
        if type(features) not in GROUPS:
            examples = ((key, features.encode_example(example)) for key, example in examples)
        return batch_examples(examples, Spelling(), encoders, keyed=True)


def class_of(given: Any) -> Any:
    """Return a builder's class, which may be given by its name."""
    try:
        found = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidSpecError(
            f'The builder "{given}" cannot be imported as MODULE:CLASS ({error}).'
        ) from None
    if not isinstance(found, type) or not issubclass(found, tfds.core.GeneratorBasedBuilder):
        raise InvalidSpecError(f"{given!r} is not a subclass of tfds.core.GeneratorBasedBuilder.")
    return found


def instance_of(builder_class: Any, config: str | None) -> Any:
    """Make a builder that knows only what its own code says, and nothing of any version that exists."""
    known = [each.name for each in builder_class.BUILDER_CONFIGS]
    if config is not None and config not in known:
        raise InvalidSpecError(
            f'The builder {builder_class.__name__} has no config "{config}". '
            f"It has: {', '.join(known) or 'none'}."
        )
    with scratch_folder() as folder, tfds_compat.without_its_bucket():
        return builder_class(data_dir=folder, config=config)


def _default_data_dir() -> str:
    """Builders open their downloads as local files."""
    given = os.environ.get("TFDS_DATA_DIR", "")
    return os.path.expanduser(given if given and "://" not in given else "~/tensorflow_datasets")


def _features_of(features: Any, title: str) -> tuple[dict[str, Any], list[str]]:
    if type(features) in GROUPS:
        return dict(features.items()), []
    note = f"{title} has a {type(features).__name__} as its features, which is stored as a FeaturesDict."
    if isinstance(features, tfds.features.FeaturesDict):
        return dict(features.items()), [note]
    if isinstance(features, tfds.features.Sequence) and isinstance(
        features.feature, tfds.features.FeaturesDict
    ):
        return {name: tfds.features.Sequence(each) for name, each in features.feature.items()}, [note]
    raise InvalidSpecError(f"{title} has features without names. Put them in a FeaturesDict.")


def _code_of(builder_class: type) -> str:
    """Name the builder's code, so that a retry after a fix does not keep the old examples."""
    files = []
    for each in builder_class.__mro__:
        with suppress(OSError, TypeError):
            files.append(Path(inspect.getfile(each)).read_bytes())
    return digest_of(files)
