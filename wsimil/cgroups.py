"""The limits that a container or a batch scheduler sets on this process, through Linux's control groups.

Every group above the process's own binds it too: SLURM limits the job, and runs a task two levels further down.
"""

import math
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")

# Version 2's name, then version 1's.
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
_MEMORY_FILES = (
    ("memory.max", "anon"),
    ("memory.high", "anon"),
    ("memory.limit_in_bytes", "total_rss"),
)


def core_quota() -> float:
    """In cores; infinite without one."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        for names in _QUOTA_FILES:
            words = [word for name in names for word in _words(group / name)]
            if len(words) == 2 and words[0].isdecimal():  # else max or -1
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def memory_left() -> float:
    """In bytes; infinite without a limit. Cached files do not count as used, since the kernel drops them."""
    left = [math.inf]
    for group in _groups("memory"):
        statistics = _words(group / "memory.stat")
        used = dict(zip(statistics[::2], statistics[1::2], strict=True))
        for name, counter in _MEMORY_FILES:
            left += [int(limit) - int(used.get(counter, 0)) for limit in _words(group / name) if limit.isdecimal()]
    return max(min(left), 0)


def _groups(controller: str) -> Iterator[Path]:
    for line in _words(_MEMBERSHIP, "\n"):
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            place = Path(own.lstrip("/"))
            yield from (_ROOT / controllers / folder for folder in (place, *place.parents))


def _words(path: Path, separator: str | None = None) -> list[str]:
    try:
        return path.read_text().strip().split(separator)
    except OSError:
        return []
