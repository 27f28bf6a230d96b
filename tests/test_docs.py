"""Every Python example and `mrfisher` command in the manual runs."""

import re
import shlex
from pathlib import Path

import pytest

import mrfisher
from mrfisher.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for command in re.findall(r"^mrfisher (.*)", code, re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0, command
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"::: mrfisher\.(\w+)", (ROOT / "docs/api.md").read_text(encoding="utf-8"))
    assert {*listed, "__version__"} == set(mrfisher.__all__)
