"""What an export tells its user when it is done."""

from airflow_tfrecord.catalog.manifest import BAD_RECORDS
from airflow_tfrecord.exporting.files import ExportInfo
from airflow_tfrecord.stages.publish.summary import set_aside_line
from airflow_tfrecord.staging.results import counted


def export_lines(info: ExportInfo) -> list[str]:
    """Describe an export for a person. The last line is its folder."""
    first = f"{'Exported' if info.changed else 'Already exported:'} {counted(info, 'record')}"
    return [first, *info.notes, *set_aside_line(info.bad_records, f"_{BAD_RECORDS}"), info.path]
