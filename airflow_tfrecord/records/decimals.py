"""Decimals that are whole numbers, which never pass through a float."""

import pyarrow as pa
import pyarrow.compute as pc

_WHOLE = pa.decimal256(76, 0)


def whole_numbers(decimals: pa.Array) -> pa.Array:
    """Return them without a fractional part, and null for each that has a fraction."""
    kind = decimals.type
    if kind.scale <= 0:
        return decimals.cast(_WHOLE)
    # Arrow rounds only where there is room for a digit before the point.
    decimals = decimals.cast(pa.decimal256(max(kind.precision, kind.scale + 1), kind.scale))
    return pc.if_else(pc.equal(pc.trunc(decimals), decimals), decimals, None).cast(_WHOLE)
