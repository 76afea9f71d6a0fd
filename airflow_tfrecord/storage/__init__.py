"""Local folders, GCS and S3 behind one small interface."""
