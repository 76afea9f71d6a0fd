"""Reading a version as a table. Run as ``ours|tfds VERSION_DIR [ROWS]``."""

import sys

if __name__ == "__main__":
    reader, path, *rows = sys.argv[1:]
    if reader == "ours":
        from airflow_tfrecord import read_table

        frame = read_table(path).to_pandas()
    else:
        import tensorflow_datasets as tfds

        builder = tfds.builder_from_directory(path)
        frame = tfds.as_dataframe(builder.as_dataset(split="train").take(int(rows[0])), builder.info)
    print("Count:", len(frame))
