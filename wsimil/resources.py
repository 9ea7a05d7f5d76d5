"""How much of this machine the process may use."""

import os

import psutil

from wsimil.errors import require


def worker_count(requested: int | None) -> int:
    if requested is not None:
        require(requested >= 1, f"--workers must be 1 or more, not {requested}.")
        return requested
    # A scheduler grants cores through the affinity mask, which only Linux reports.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_bytes(requested_gb: float | None) -> int:
    if requested_gb is not None:
        require(0 <= requested_gb < 1e6, f"--cache-gb must be 0 or more, not {requested_gb}.")
        return int(requested_gb * 1e9)
    return psutil.virtual_memory().available // 2
