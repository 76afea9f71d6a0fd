"""Looking at a published version as a table, with no TensorFlow."""
