"""From Arrow types to TFDS features and back: inference, and fitting values to their features."""
