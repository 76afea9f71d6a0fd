"""TFDS builders as users write them."""

import csv
from typing import ClassVar

import numpy as np
import tensorflow_datasets as tfds

F = tfds.features


class Pets(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("2.1.0")
    BUILDER_CONFIGS: ClassVar = [tfds.core.BuilderConfig(name="small"), tfds.core.BuilderConfig(name="large")]

    def _info(self):
        return tfds.core.DatasetInfo(
            builder=self,
            description="Pictures of pets.",
            citation="@misc{pets}",
            homepage="https://pets.example",
            license="CC0",
            supervised_keys=("image", "label"),
            features=F.FeaturesDict({"image": F.Image(), "label": F.ClassLabel(), "size": np.float32}),
        )

    def _split_generators(self, dl_manager):
        self.info.features["label"].names = ["dog", "cat"]
        count = 12 if self.builder_config.name == "small" else 30
        return {tfds.Split.TRAIN: self._generate_examples(count), "test": self._generate_examples(5)}

    def _generate_examples(self, count):
        for n in range(count):
            yield n, {"image": np.full((2, 3, 3), n, np.uint8), "label": ["cat", 0][n % 2], "size": n / 3}


class Phrases(tfds.core.GeneratorBasedBuilder):
    """Of the older kind, unshuffled, and with features that are no FeaturesDict."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = F.TranslationVariableLanguages(["de", "en"])
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager):
        return [tfds.core.SplitGenerator(name="train", gen_kwargs={"keys": [5, 1, 3, 9]})]

    def _generate_examples(self, keys):
        for key in keys:
            yield key, {"en": f"yes {key}", "de": ["ja", "doch"]}


class Squares(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features=F.FeaturesDict({"x": np.int32}))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        beam = tfds.core.lazy_imports.apache_beam
        return beam.Create(range(20)) | beam.Map(lambda n: (n, {"x": n * n}))


class Downloaded(Squares):
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Ask for test.csv."
    url = None

    def _split_generators(self, dl_manager):
        paths = {
            "train": dl_manager.download_and_extract(self.url),
            "test": dl_manager.manual_dir / "test.csv",
        }
        return {name: self._generate_examples(path) for name, path in paths.items()}

    def _generate_examples(self, path):
        with path.open() as file:
            yield from ((row["x"], {"x": int(row["x"])}) for row in csv.DictReader(file))
