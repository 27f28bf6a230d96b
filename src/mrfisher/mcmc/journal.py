"""Resume sampling by replaying it.

A run's choices follow from its seed and from the sums that its chains return. So a checkpoint needs
only those sums, and the latest state of the chains.
"""

from dataclasses import asdict
from typing import Any

from mrfisher.kernels.sampler import Block
from mrfisher.mcmc.summary import Summary
from mrfisher.runtime.arrays import Array, Integers
from mrfisher.runtime.checkpoints import Checkpoint


class Journal:
    """Of one set of chains."""

    def __init__(self, checkpoint: Checkpoint | None, name: str) -> None:
        self._checkpoint, self._name = checkpoint, name

    def blocks(self, fresh: list[Block]) -> list[Block]:
        state = self._get("state")
        layout = {name: (len(fresh), *array.shape) for name, array in fresh[0]._asdict().items()}
        if state and any(state[name].shape != shape for name, shape in layout.items()):
            self._name += ", again"  # That other course had other chains here.
            return self.blocks(fresh)
        if state:
            for index, block in enumerate(fresh):
                for name, array in block._asdict().items():
                    array[...] = state[name][index]
        return fresh

    def sums(self, first: int, wanted: int) -> Summary | None:
        """Of as many of the `wanted` sweeps after the `first` as were made."""
        if saved := self._get(f"sweeps {first} to {first + wanted}"):
            whole = {name: int(saved[name]) for name in ("sweeps", "strata")}
            parts: dict[str, Any] = {**saved, **whole}
            return Summary(**parts)
        # A run that was short of time may have taken another course. The saved chains are then
        # ahead of this one's, which is only more burn-in.
        return None

    def record(self, first: int, wanted: int, sums: Summary, blocks: list[Block]) -> None:
        if self._checkpoint:
            state = dict(zip(Block._fields, zip(*blocks, strict=True), strict=True)) | {
                "sweeps": first + sums.sweeps
            }
            self._checkpoint.put(
                {
                    f"{self._name}, state": state,
                    f"{self._name}, sweeps {first} to {first + wanted}": asdict(sums),
                }
            )

    def labels(self, sweeps: int, now: Integers) -> Integers:
        """Those after so many sweeps, which are the present ones unless this is a replay."""
        if saved := self._get(f"{len(now)} labellings at {sweeps}"):
            return saved["labels"]
        if self._checkpoint:
            self._checkpoint.put(
                {f"{self._name}, {len(now)} labellings at {sweeps}": {"labels": now}}
            )
        return now

    def _get(self, part: str) -> dict[str, Array] | None:
        return self._checkpoint.get(f"{self._name}, {part}") if self._checkpoint else None
