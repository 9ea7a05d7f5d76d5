"""Write, then rename: a file that has its final name is whole."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsimil.errors import WsimilError

PART_PATTERN = ".wsimil-*.part"


class DiskFullError(WsimilError):
    """No other slide would fare better, so it ends the command."""


@contextmanager
def needing_space(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError(
            f"{path} cannot be written ({os.strerror(error.errno)}). "
            "Free some space and run the same command again: finished work is kept."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
    temporary = path.with_name(PART_PATTERN.replace("*", uuid.uuid4().hex))
    with needing_space(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())  # else a power cut could leave the new name on unwritten data
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
