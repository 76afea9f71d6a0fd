"""How many workers this machine has room for, within the limits of a container or a systemd unit."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from airflow_tfrecord.spec.limits import DEFAULT_WORKER_MEMORY

# For the task and for Beam's runner.
_OWN_BYTES = 500_000_000


def default_workers(worker_memory: int | None, root: Path = Path("/")) -> int:
    """Count a worker for each core that this process may use, as far as the memory goes."""
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    memory = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups(root, "cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        cores += [math.ceil(quota[0] / quota[1])] if quota else []
    for group in _groups(root, "memory"):
        memory += _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes")
    return max(1, min(*cores, (min(memory) - _OWN_BYTES) // (worker_memory or DEFAULT_WORKER_MEMORY)))


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's control groups, of version 1 or 2, and those above, whose limits hold too."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # A container may have its own group at the top, and not under the name that it is told.
                own, top = Path(path.lstrip("/")), root / "sys/fs/cgroup" / (controllers and controller)
                yield from (top / each for each in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Read a limit. Where there is none, a file says "max" or -1."""
    with suppress(OSError):
        words = [word for name in names for word in (group / name).read_text().split()]
        return list(map(int, words)) if all(map(str.isdecimal, words)) else []
    return []
