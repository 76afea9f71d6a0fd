"""How large batches and units are. Quantiles and what ``Map`` sees depend on where they are cut."""

BATCH_ROWS = 32_768
BATCH_BYTES = 8 << 20
# Sizes are estimates. A batch that turns out larger than this is cut.
MOST_BATCH_BYTES = 4 * BATCH_BYTES
UNIT_ROWS = 262_144
UNIT_BYTES = 32 << 20
# Up to here, a file is fetched whole, with one request.
SMALL_FILE_BYTES = 1 << 20
# A batch with no more rows costs more to handle than its rows do, and is joined with its neighbours.
TINY_ROWS = 4096


def batch_bytes_for(columns: int) -> int:
    """Each column of a batch has a fixed price, so a wide batch has to be larger to be worth encoding."""
    return min(3 * BATCH_BYTES, max(BATCH_BYTES, columns * (32 << 10)))
