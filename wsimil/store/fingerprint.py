"""Short hashes of content, which tell finished work from stale. Paths and dates play no part."""

import hashlib
from pathlib import Path

import numpy as np

_BLOCK_BYTES = 65536
_BLOCKS = 8


class Fingerprint:
    """A hash that takes its parts one by one."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, *parts: str | bytes | np.ndarray) -> Fingerprint:
        for part in parts:
            if isinstance(part, str):
                self._hash.update(part.encode(errors="surrogateescape") + b"\0")
            else:
                self._hash.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else part)
        return self

    def __str__(self) -> str:
        return self._hash.hexdigest()[:32]


def fingerprint(*parts: str | bytes | np.ndarray) -> str:
    return str(Fingerprint().add(*parts))


def file_fingerprint(path: Path) -> str:
    """The file's size and a few blocks from its start to its end: hashing gigabytes would take longer than tiling."""
    size = path.stat().st_size
    result = Fingerprint().add(str(size))
    if size:  # a named pipe has none, and opening it would wait for ever
        with path.open("rb") as file:
            for block in range(_BLOCKS):
                file.seek(max(size - _BLOCK_BYTES, 0) * block // (_BLOCKS - 1))
                result.add(file.read(_BLOCK_BYTES))
    return str(result)
