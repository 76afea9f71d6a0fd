"""Choosing among the splits that an input has."""

from collections.abc import Sequence

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import ListingContext


def chosen_splits(
    asked: str | None, offered: Sequence[str], context: ListingContext, owner: str
) -> list[str]:
    """Take what is ``asked`` for, as in ``"train+test"``. By default, the split that is being built."""
    if asked is None and len(context.splits) == 1 and context.splits[0] in offered:
        return list(context.splits)
    # Otherwise "train" and "test" could both be filled with the one split that there is.
    if (asked is None and len(offered) == 1 and context.is_only) or asked == "all":
        return list(offered)
    names = [name.strip() for name in asked.split("+")] if asked else []
    if names and set(names) <= set(offered) and len(set(names)) == len(names):
        return names
    wrong = f", and not to {asked!r}. For a share of a split, use steps.Sample" if asked else ""
    raise InvalidSpecError(
        f"{owner} has the splits {', '.join(offered)}. Set the source's split to one of them, "
        f'to several as in "a+b", or to "all"{wrong}.'
    )
