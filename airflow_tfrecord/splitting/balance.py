"""Noticing that equal rows, which stay together, have pulled the splits away from their ratios."""

import math
from collections.abc import Container, Mapping

from airflow_tfrecord.spec.doubts import raise_doubt

# A count is far off if it is both well beyond chance and a large part of what was expected.
_DEVIATIONS, _SHARE = 5, 0.25
BY_CONTENT = (
    "Rows without a key are divided by their values, so that equal ones stay together. If equal rows are "
    "different examples, give the source a key."
)


def check_ratios(
    counts: Mapping[str, int], ratios: Mapping[str, float], accepted: Container[str], cause: str = BY_CONTENT
) -> None:
    """Stop for a split whose share of the rows is far from its ratio."""
    total = sum(counts.values())
    for split, count in counts.items():
        share = ratios[split] / sum(ratios.values())
        spread = total * share * (1 - share)
        if abs(count - total * share) > max(_DEVIATIONS * math.sqrt(spread), _SHARE * spread):
            raise_doubt(
                "uneven_splits",
                f'The split "{split}" has {count / total:.1%} of the rows, and not {share:.1%}. {cause}',
                accepted,
            )
