"""Images with boxes, in COCO's format."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Source
from airflow_tfrecord.sources.units import ABSENT, InputFile
from airflow_tfrecord.sources.whole_files import units_of
from airflow_tfrecord.spec.arguments import PATH, TEXT, require
from airflow_tfrecord.storage.location import Location, stat_all

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read
    from airflow_tfrecord.sources.units import Unit


@dataclass(frozen=True, repr=False)
class COCO(Source):
    """
    Each image as ``image``, ``filename``, ``image_id``, and its ``objects``.

    An object has a ``bbox``, a ``label``, an ``area`` and ``is_crowd``.

    :param annotations: The JSON file, on disk or in a bucket.
    :param images: The folder that its file names start from. By default its own.
    :param conn_id: The Airflow Connection for both. By default the environment's credentials.
    """

    annotations: str | os.PathLike[str]
    _: KW_ONLY
    images: str | os.PathLike[str] | None = None
    conn_id: str | None = None

    key: ClassVar[str] = "filename"
    templated_fields: ClassVar[tuple[str, ...]] = ("annotations", "images", "conn_id")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, annotations=PATH, images=PATH, conn_id=TEXT)
        if not self.annotations:
            raise InvalidSpecError("COCO needs the path of its annotations.")

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.coco.annotations import features_for, read_annotations

        path = Location.parse(self.annotations, self.conn_id)
        root = path.parent if self.images is None else Location.parse(self.images, self.conn_id)
        images, names, notes = read_annotations(path)
        are_whole = all(name.startswith(("/", "gs://", "s3://")) for name in images)
        if self.images is None and are_whole and not all(name.startswith(f"{root}/") for name in images):
            root = path.beside(next(iter(images))).parent
            while root != root.parent and not all(name.startswith(f"{root}/") for name in images):
                root = root.parent
        images = {name.removeprefix(f"{root.url.rstrip('/')}/"): each for name, each in images.items()}
        found = stat_all([root / name for name in images])
        if images and not any(found):
            raise MissingInputError(
                f"No image of {path} is in {root}, such as {next(iter(images))}. Set the source's images. "
                "The file names have to start from that folder."
            )
        files = [
            InputFile(name, file.size, file.identity) if file else InputFile(name, 0, ABSENT)
            for name, file in zip(images, found, strict=True)
        ]
        units = [replace(unit, detail=[images[f.name] for f in unit.files]) for unit in units_of(root, files)]
        return Listing(units, notes, features=features_for(names), encoded=["image", "objects"])

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        from airflow_tfrecord.sources.coco.examples import read_examples

        return read_examples(unit)
