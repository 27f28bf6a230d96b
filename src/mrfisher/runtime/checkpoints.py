"""Work so far, in a file that is always whole: a zip of arrays, with a header in JSON."""

import json
import os
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.runtime.arrays import Array
from mrfisher.runtime.digests import digest
from mrfisher.runtime.files import check_output, writing
from mrfisher.runtime.version import __version__

CHECKPOINT_FORMAT = 1
_LEAST_SECONDS_APART = 1.0
_WORK_PER_WRITE = 20

type Where = str | os.PathLike[str] | None


class Checkpoint:
    """Named groups of arrays. With no path, nothing is kept.

    Attributes:
        seed: That of the run. If the user gave none, a resumed run takes the earlier one's.
    """

    def __init__(
        self, path: Where, settings: Mapping[str, Any], seed: int, is_seed_given: bool
    ) -> None:
        self.path, self.seed = None if path is None else Path(path), seed
        self._groups: dict[str, dict[str, Array]] = {}
        self._next_write, self._is_behind = 0.0, False
        if self.path is None:
            return
        check_output(self.path)
        self._digests = {name: digest(value) for name, value in settings.items()}
        if self.path.exists():
            self._read(self.path, is_seed_given)

    def get(self, name: str) -> dict[str, Array] | None:
        return self._groups.get(name)

    def put(self, groups: Mapping[str, Mapping[str, Any]]) -> None:
        """They reach the disk together: now, or soon if the last write was recent."""
        if self.path:
            self._groups |= {
                name: {key: np.array(v) for key, v in own.items()} for name, own in groups.items()
            }
            self._is_behind = True
            if time.monotonic() >= self._next_write:
                self.flush()

    def flush(self) -> None:
        if not (self.path and self._is_behind):
            return
        started = time.monotonic()
        header = {
            "format": CHECKPOINT_FORMAT,
            "version": __version__,
            "seed": self.seed,
            "settings": self._digests,
        }
        arrays: dict[str, Any] = {
            f"{name}/{key}": v for name, own in self._groups.items() for key, v in own.items()
        }
        with writing(self.path) as file:
            np.savez(file, header=json.dumps(header), **arrays)
        pause = max(_WORK_PER_WRITE * (time.monotonic() - started), _LEAST_SECONDS_APART)
        self._next_write, self._is_behind = time.monotonic() + pause, False

    def _read(self, path: Path, is_seed_given: bool) -> None:
        try:
            with np.load(path, allow_pickle=False) as file:
                if file.zip.testzip():
                    raise zipfile.BadZipFile
                header = json.loads(str(file["header"]))
                stamp, seed, settings = (
                    (header["format"], header["version"]),
                    header["seed"],
                    dict(header["settings"]),
                )
                for key in set(file.files) - {"header"}:
                    name, _, own = key.rpartition("/")
                    self._groups.setdefault(name, {})[own] = file[key]
        except PermissionError:
            raise
        except Exception:  # Each layer of the file has its own errors for damage.
            raise ValueError(
                f"{path} is damaged, or is no checkpoint. It has been left as it is: move it away "
                "to start afresh."
            ) from None
        if stamp[0] > CHECKPOINT_FORMAT:
            raise ValueError(
                f"{path} comes from a later mrfisher, {stamp[1]}: upgrade to resume it."
            )
        others = [name for name in self._digests if settings.get(name) != self._digests[name]]
        if others := others + ["seed"] * (is_seed_given and seed != self.seed):
            raise ValueError(
                f"{path} is the checkpoint of a run with other settings ({', '.join(others)}). Use "
                "the same ones, or another file."
            )
        self.seed = seed
