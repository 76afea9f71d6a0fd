"""Input that TFDS describes: a published version, or a builder."""
