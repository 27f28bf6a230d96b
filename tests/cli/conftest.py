import shlex
from typing import NamedTuple

import pytest

from mrfisher.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line: Outcome(main(shlex.split(line)), *capsys.readouterr())
