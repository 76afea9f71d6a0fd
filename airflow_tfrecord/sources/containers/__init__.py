"""Files that bring their own schema, as Parquet does, but that are read from start to end."""
