"""Saving a fit now and then, so that an interrupted one ends exactly as an undisturbed one would."""

import time
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from wsimil.store.checkpoints import read_checkpoint, write_checkpoint
from wsimil.store.hdf5 import if_readable

State = dict[str, dict[str, Tensor]]

SECONDS_BETWEEN_SAVES = 10.0
_WORK_PER_SAVE = 50  # so that even a large encoder spends no more than 2% of its time saving


class Checkpoint:
    def __init__(self, path: Path, origin_fingerprint: str) -> None:
        self._path, self._origin = path, origin_fingerprint
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def load(self) -> State:
        """Empty unless this very fit was saved."""
        groups = if_readable(lambda path: read_checkpoint(path, self._origin), self._path)
        return {name: {k: torch.tensor(v) for k, v in group.items()} for name, group in (groups or {}).items()}

    def save(self, state: Mapping[str, Mapping[str, Tensor]]) -> None:
        started = time.monotonic()
        groups = {name: {key: values.cpu().numpy() for key, values in group.items()} for name, group in state.items()}
        write_checkpoint(self._path, self._origin, groups)
        now = time.monotonic()
        self._due = now + max(SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (now - started))
