"""Write a file whole or not at all."""

import csv
import io
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

type FilePath = str | os.PathLike[str]

# A spreadsheet may also start a cell after a semicolon or a tab, depending on its locale.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])""")


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file: give a file name.")
    if not (folder := path.resolve().parent).is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
    if path.exists():
        if any(source and source.exists() and path.samefile(source) for source in inputs):
            raise ValueError(f"{path} is an input: choose another name for the output.")
        if not os.access(path, os.W_OK):
            raise ValueError(f"{path} is read-only: choose another name for the output.")
    # Only a trial shows a read-only disk, a full one, or a name that it does not allow.
    with _draft_beside(path) as draft:
        draft.write_bytes(b" ")
        if not path.exists():
            path.resolve().touch(exist_ok=False)
            path.resolve().unlink()


def write_file(path: FilePath, content: str | bytes | memoryview) -> None:
    """Replace the file in one step. If anything fails, the old file stays as it was.

    Callers make the content in memory, because some libraries do not report a failed write.
    """
    target = Path(path).resolve()
    with _draft_beside(Path(path)) as draft:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def writing(path: FilePath) -> Iterator[io.BytesIO]:
    """A file in memory, which `write_file` stores if the block succeeds."""
    buffer = io.BytesIO()
    yield buffer
    write_file(path, buffer.getbuffer())


@contextmanager
def _draft_beside(path: Path) -> Iterator[Path]:
    """A temporary name in the same folder. Errors name the user's path instead."""
    draft = path.resolve().with_name(f".mrfisher-{secrets.token_hex(4)}")
    try:
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def as_csv(rows: Iterable[Sequence[Any]], header: Iterable[Any] | None = None) -> str:
    """CSV in which no text, in the header or below it, can run as a spreadsheet's formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows if header is None else itertools.chain([header], rows):
        writer.writerow([_as_text(cell) if isinstance(cell, str) else cell for cell in row])
    return text.getvalue()


def _as_text(cell: str) -> str:
    return _FORMULA_START.sub(r"\1'", cell)
