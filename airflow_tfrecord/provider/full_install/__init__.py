"""Running a task's work in the interpreter that ``[tfrecord] python`` names."""

from functools import cache
from importlib.metadata import distributions


@cache
def is_slim() -> bool:
    """Tell whether this interpreter has only the slim distribution, and so lacks what the stages need."""
    slim, full = (any(distributions(name=name)) for name in ("airflow-tfrecord-slim", "airflow-tfrecord"))
    return slim and not full
