import os
import subprocess
import sys

import pytest

from mrfisher.runtime.jit import source_digest

PROGRAM = """
import json, sys
from mrfisher.runtime.jit import specialized_kernel

def scaler(factor):
    @specialized_kernel(factor)
    def scale(x):
        return factor * x
    return scale

twice, thrice, x = scaler(2), scaler(3), json.loads(sys.argv[1])
print(twice(x), thrice(x), sum(twice.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def start(value, cache=tmp_path / "cache"):
        environment = os.environ | {"MRFISHER_CACHE": str(cache)}
        command = [sys.executable, tmp_path / "program.py", value]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def output(process):
    return process.communicate()[0].split()


@pytest.mark.slow
def test_processes_that_compile_together_leave_a_sound_cache(start):
    assert list(map(output, [start("1.5"), start("1")])) == [["3.0", "4.5", "0"], ["2", "3", "0"]]
    assert list(map(output, [start("1.5"), start("1")])) == [["3.0", "4.5", "1"], ["2", "3", "1"]]


@pytest.mark.parametrize("damage", [
    lambda stored: stored[:40],
    lambda stored: stored.replace(b"\x48", b"\x0f"),
], ids=["cut short", "other machine code"])  # fmt: skip
def test_a_damaged_entry_is_replaced(start, tmp_path, damage):
    output(start("1"))
    for path in (tmp_path / "cache").rglob("*.nb*"):
        path.write_bytes(damage(path.read_bytes()))
    assert output(start("1")) == ["2", "3", "0"]
    assert output(start("1")) == ["2", "3", "1"]


def test_kernels_run_without_a_cache_folder(start, tmp_path):
    assert output(start("1", cache=tmp_path / "program.py" / "impossible")) == ["2", "3", "0"]


def test_an_edit_to_any_compiled_file_changes_the_cache(tmp_path):
    digests = set()
    for body in "1", "2":
        (tmp_path / "helper.py").write_text(f"from mrfisher.runtime.jit import inline\nx = {body}")
        digests.add(source_digest.__wrapped__(tmp_path))
    assert len(digests) == 2


def test_so_does_an_edit_to_a_constant_that_compiled_code_imports(tmp_path):
    (tmp_path / "helper.py").write_text("import numba\nfrom mrfisher.sizes import WIDTH, other")
    digests = set()
    for width in 1, 2:
        (tmp_path / "sizes.py").write_text(f"WIDTH = {width}")
        digests.add(source_digest.__wrapped__(tmp_path))
    assert len(digests) == 2
