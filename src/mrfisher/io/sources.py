"""A file to read: its format, the part of it that is wanted, and its text."""

import bz2
import gzip
import lzma
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import charset_normalizer

from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.files import FilePath
from mrfisher.runtime.resources import require_memory

MOST_TEXT_BYTES = 10**9
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SPELLINGS = {"tiff": "tif", "jpeg": "jpg", "pq": "parquet"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def format_of(path: Path) -> str:
    """The extension in lower case, under any compression, with one spelling for each format."""
    name = path.stem if is_compressed(path) else path.name
    extension = Path(name).suffix[1:].lower()
    return _SPELLINGS.get(extension, extension)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSED


@dataclass(frozen=True)
class Source:
    """`part` is the sheet, layer or array that the user named, as in survey.xlsx:2019."""

    path: Path
    part: str | None = None

    @classmethod
    def of(cls, given: FilePath) -> Self:
        path = Path(given)
        name, colon, part = path.name.partition(":")
        if colon and name and not path.exists():
            path.with_name(name).stat()
            return cls(path.with_name(name), part)
        path.stat()
        return cls(path)

    @property
    def format(self) -> str:
        return format_of(self.path)

    def __str__(self) -> str:
        return str(self.path) if self.part is None else f"{self.path}:{self.part}"

    def chosen(self, names: Collection[str], noun: str) -> str:
        """The part that was named, or the only one."""
        matches = [n for n in names if self.part is None or n.casefold() == self.part.casefold()]
        if self.part in names:
            return str(self.part)
        if not names:
            raise ValueError(f"{self.path} holds no {noun}.")
        if len(matches) != 1:
            raise ValueError(
                f"{self.path} has the {noun}s {', '.join(names)}. Name one, as in "
                f"{self.path}:{next(iter(names))}."
            )
        return matches[0]

    def require_whole(self) -> None:
        if self.part is not None:
            raise ValueError(f'{self.path} has no parts, so ":{self.part}" does not apply.')

    def require_room(self, shape: tuple[int, ...], itemsize: int = 8) -> None:
        """Refuse an array by the shape in its header, before it is read."""
        require_memory((16 + itemsize) * math.prod(shape), f"Reading {self}")

    @contextmanager
    def library_errors(self) -> Iterator[None]:
        """Each library has its own errors for a damaged file. They become one ValueError."""
        try:
            yield
        except MemoryError, ModuleNotFoundError, PermissionError, IsADirectoryError:
            raise
        except Exception as error:
            if isinstance(error, ValueError) and str(error).startswith(str(self.path)):
                raise
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise ValueError(f"{self} cannot be read as a .{self.format} file: {cause}") from None

    def text(self, memory_per_byte: int) -> str:
        """Decompressed and decoded, with every line ending as a line feed."""
        return with_line_feeds(self.decoded(memory_per_byte))

    def decoded(self, memory_per_byte: int) -> str:
        opener = _COMPRESSED.get(self.path.suffix.lower(), open)
        with self.library_errors(), opener(self.path, "rb") as file:
            if file.seekable():
                # Seeking in a compressed file measures it without keeping it.
                size = self.path.stat().st_size if opener is open else file.seek(MOST_TEXT_BYTES)
                if size >= MOST_TEXT_BYTES:
                    raise TooLargeError(
                        f"{self} is past the limit of 1 GB of text. Save it as Parquet or .npy."
                    )
                require_memory(memory_per_byte * size, f"Reading {self}")
                file.seek(0)
            content = file.read()
        readings = charset_normalizer.from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
        )
        # Bytes that are valid UTF-8 are UTF-8, however odd their words look.
        text = str(min(readings, key=lambda own: own.encoding == "cp1252", default="\0"))
        if "\0" in text:
            raise ValueError(
                f"{self} is not text in UTF-8, UTF-16 or Windows-1252, and its extension is not "
                "that of another format that mrfisher reads."
            )
        return text


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
