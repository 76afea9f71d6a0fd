"""A TFDS builder as it is."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Listing, ListingContext, Source
from airflow_tfrecord.spec.arguments import PATH, TEXT, require


@dataclass(frozen=True, repr=False)
class Builder(Source):
    """
    The examples of a TFDS builder, with its features, keys, description, citation and supervised keys.

    :param builder: Its class, or ``"module:Class"``, which keeps TFDS out of the DAG's parsing.
    :param split: One of its splits, several as ``"a+b"``, or ``"all"``. By default the one being built.
    :param config: The name of one of its configs. By default the dataset's, or else the builder's first.
    :param manual_dir: The local folder of the files that it cannot download.
    """

    builder: Any
    _: KW_ONLY
    split: str | None = None
    config: str | None = None
    manual_dir: str | os.PathLike[str] | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("builder", "split", "config", "manual_dir")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, split=TEXT, config=TEXT, manual_dir=PATH)
        if not isinstance(self.builder, type) and not TEXT.fits(self.builder):
            raise InvalidSpecError(f'Give the builder\'s class, or "module:Class", not {self.builder!r}.')

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        from airflow_tfrecord.sources.tfds.running import RunningBuilder

        run = RunningBuilder.shared(self.builder, self.config, self.manual_dir, context)
        return run.listing(self.split, context)
