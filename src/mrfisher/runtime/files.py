"""Write a file whole or not at all."""

import csv
import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file: give a file name.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and any(
        source and source.exists() and path.samefile(source) for source in inputs
    ):
        raise ValueError(f"{path} is an input: choose another name for the output.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path with the same extension, which becomes `path` if the block succeeds."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(4)}-{path.name.lower()}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def as_cell(value: object) -> str:
    """A value for a CSV file. A user's text is marked so that a spreadsheet will not run it."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else str(value)


def write_rows(rows: list[dict[str, Any]], path: str | os.PathLike[str] | None) -> str:
    """The rows as CSV, which is also written to `path` if there is one."""
    text = io.StringIO()
    cells = [*map(list, rows[:1]), *(map(as_cell, row.values()) for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(cells)
    if path is not None:
        with replacing(Path(path)) as draft:
            draft.write_text(text.getvalue(), encoding="utf-8")
    return text.getvalue()
