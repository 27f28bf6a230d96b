import csv
import subprocess
import sys

import pytest

from mrfisher.runtime.files import as_csv, check_output, writing


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "out.csv") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="The limit needs POSIX.")
@pytest.mark.parametrize("name", ["z.npy", "z.tif", "z.nii", "z.csv"])
def test_a_full_disk_leaves_the_old_file(name, tmp_path):
    (tmp_path / name).write_text("old")
    program = f"""
import resource, sys
from mrfisher.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
sys.exit(main("sample --car --shape 9x9 --theta 0 0.1 1 --out {name}".split()))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2 and b"too large" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_check_of_an_output_leaves_nothing_and_finds_a_bad_name(tmp_path):
    check_output(tmp_path / ("a" * 250))
    with pytest.raises(OSError, match="too long"):
        check_output(tmp_path / ("a" * 300))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "\t-2+3", "a;=1+1", "a\n+1"])
@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_under_any_separator(text, separator):
    written = as_csv([[text, 1]], header=[text, "b"])
    cells = [cell for row in csv.reader(written.splitlines(), delimiter=separator) for cell in row]
    assert not any(cell.strip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert as_csv([[-1.5, "a-b"]]) == "-1.5,a-b\n"
