"""The settings: a dataset's, an export's, their checks, the runner, templates and limits."""
