import subprocess
import sys

import pytest

from mrfisher.runtime import resources

GROUPS = {
    "v2": (
        "0::/jobs/7\n",
        {
            "jobs/memory.max": "900000",
            "jobs/memory.current": "700000",
            "jobs/memory.stat": "anon 5\ninactive_file 100000\n",
            "jobs/7/memory.max": "max",
            "jobs/7/cpu.max": "250000 100000",
            "cpu.max": "max 100000",
        },
    ),
    "v1": (
        "4:memory:/docker/a1\n3:cpu,cpuacct:/docker/a1\n",
        {
            "memory/memory.limit_in_bytes": "900000",
            "memory/memory.usage_in_bytes": "700000",
            "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100000\n",
            "cpu/cpu.cfs_quota_us": "250000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("version", GROUPS)
def test_a_container_limits_memory_and_cores(version, tmp_path, monkeypatch):
    membership, files = GROUPS[version]
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert (resources.free_bytes(), resources.usable_cores()) == (300_000, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_memory_in_use_counts_against_a_ulimit():
    program = """
import resource
from mrfisher.runtime.resources import free_bytes
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
before, taken = free_bytes(), bytearray(4 * 10**8)
print(before, free_bytes())
"""
    before, after = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert before < 10**9 and before - after == pytest.approx(4e8, rel=0.05)
