"""Running a spec on a sample of its input, and storing nothing."""
