"""
Keeping a cluster's worker from a deadlock in Python 3.11.

There ``sys._current_frames()`` may collect garbage while it holds a lock that freeing a ``threading.local``
needs too. Dask's profiler calls it a hundred times a second, and every request to a bucket leaves such an
object behind. Python 3.12 never collects inside that call.
"""

import gc
import sys
import threading
from functools import cache
from types import FrameType


@cache
def guard_current_frames() -> None:
    """Pause the garbage collector whenever this process lists its threads' frames."""
    if sys.version_info >= (3, 12):
        return
    current_frames, lock = sys._current_frames, threading.RLock()

    def without_collecting() -> dict[int, FrameType]:
        with lock:
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                return current_frames()
            finally:
                if was_enabled:
                    gc.enable()

    sys._current_frames = without_collecting
