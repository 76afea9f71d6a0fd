"""A folder of images for each class."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import ClassVar

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.sources.base import Listing, ListingContext
from airflow_tfrecord.sources.files.window import Window
from airflow_tfrecord.sources.units import InputFile
from airflow_tfrecord.sources.whole_files import WholeFiles, units_of
from airflow_tfrecord.spec.doubts import raise_doubt
from airflow_tfrecord.storage.location import Location

IMAGE_SUFFIXES = "jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|ppm|pgm|avif"
# These cannot be read, and are bad records instead of being passed over.
_UNREADABLE = "hei[cf]|jxl|jp2|psd|exr|svg|dng|cr2|nef|arw"


@dataclass(frozen=True, kw_only=True, repr=False)
class ImageFolder(WholeFiles):
    """
    Images in ``path/CLASS/``, at any depth, as the features ``image``, ``label`` and ``filename``.

    :param path: The folder that holds the class folders, a glob that starts there, or a list of those.
    :param conn_id: The Airflow Connection for ``path``. By default the environment's credentials.
    """

    default_features: ClassVar[Mapping[str, str]] = {"image": "image", "label": "label"}
    file_pattern: ClassVar[str] = rf"\.({IMAGE_SUFFIXES}|{_UNREADABLE})$"
    _content_column: ClassVar[str] = "image"

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_litter

        if isinstance(self.path, Window):
            raise InvalidSpecError("An image folder cannot be a Window. List the images in a table instead.")
        listings = [
            self._listing_of(*found, context.accepted) for found in self.find_each(is_litter, context.output)
        ]
        return Listing(
            [u for each in listings for u in each.units], [n for each in listings for n in each.notes]
        )

    def _listing_of(
        self, root: Location, files: list[InputFile], notes: list[str], accepted: Container[str]
    ) -> Listing:
        from airflow_tfrecord.sources.files.finding import is_split_name, named_for_splits

        for file in files:
            if "/" not in file.name:
                raise BadInputError(
                    f"{root / file.name} is in no class folder. The path must hold a folder for each class."
                )
        classes = sorted({file.name.partition("/")[0] for file in files})
        if all(map(is_split_name, classes)) and any(file.name.count("/") > 1 for file in files):
            splits = ", ".join(f'"{name}": sources.ImageFolder("{root / name}")' for name in classes)
            raise BadInputError(
                f"{root} has a folder for each split, which would be taken for the classes. "
                f"Give each split its own folder: splits={{{splits}}}"
            )
        are_deep = all(file.name.count("/") > 1 for file in files)
        if both := named_for_splits(classes):
            raise_doubt(
                "class_folders",
                f"In {root}, {both} would be taken for classes. If they are splits, give each a source.",
                accepted,
            )
        if are_deep and (not classes[1:] or "train" in classes):
            folder = "train" if classes[1:] else classes[0]
            if len({file.name.split("/")[1] for file in files if file.name.startswith(f"{folder}/")}) > 1:
                raise_doubt(
                    "class_folders",
                    f'All images below {root / folder} would get the class "{folder}". If its folders are '
                    f"the classes, give {root / folder} as the path.",
                    accepted,
                )
        return Listing(units_of(root, files), notes)

    def _fits(self, start: bytes, model: bytes) -> bool:
        return bool(re.match(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF.{4}WEBP|.{4}ftyp(avi|hei)", start, re.DOTALL))

    def _columns_of(self, names: list[str]) -> dict[str, list[str]]:
        return {"label": [name.partition("/")[0] for name in names]}
