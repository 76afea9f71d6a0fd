"""Plain TFRecord files. An export calls the stages, which never ask whether they serve one."""
