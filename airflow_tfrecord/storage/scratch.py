"""A temporary folder, for libraries that read and write only through paths."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from airflow_tfrecord.errors import StorageUnavailableError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield an empty folder, and delete it afterwards."""
    folder = None
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    except OSError as error:
        if folder and error.errno not in _NO_ROOM:
            raise
        raise no_scratch_space(error) from None


def no_scratch_space(error: OSError) -> StorageUnavailableError:
    """Say that it is the temporary folder that failed, and not the user's storage."""
    return StorageUnavailableError(
        f"The temporary folder cannot be written to: {error.strerror}. Make room there, or set TMPDIR."
    )
