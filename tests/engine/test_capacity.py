import os

import pytest

from airflow_tfrecord.engine.local.capacity import default_workers

V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n"
NO_LIMIT = str(2**63 - 4096)


@pytest.mark.parametrize(
    ("groups", "files", "worker_memory", "workers"),
    [
        (None, {}, None, 64),
        (None, {}, 10**10, 27),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, None, 64),
        ("0::/\n", {"cpu.max": "250000 100000"}, None, 3),
        ("0::/\n", {"cpu.max": "50000 100000"}, None, 1),
        ("0::/\n", {"memory.max": str(4 << 30)}, None, 3),
        ("0::/\n", {"memory.max": str(2 << 30)}, 600_000_000, 2),
        ("0::/\n", {"memory.max": str(1 << 30)}, None, 1),
        ("0::/pod/one\n", {"pod/cpu.max": "400000 100000", "pod/one/cpu.max": "max 100000"}, None, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, None, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None, 64),
        (V1, {"memory/memory.limit_in_bytes": NO_LIMIT}, None, 64),
        (V1, {"memory/docker/abc/memory.limit_in_bytes": str(8 << 30)}, None, 8),
    ],
)
def test_workers_follow_the_limits_and_not_the_host(
    tmp_path, monkeypatch, groups, files, worker_memory, workers
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 1 << 26, "SC_PAGE_SIZE": 4096}.get)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_workers(worker_memory, tmp_path) == workers
