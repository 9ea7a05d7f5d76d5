"""How much of this machine the process may use."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from wsimil import cgroups
from wsimil.errors import require

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from malloc.h


_own_cores = _own_bytes = math.inf


def limit_own_share(cores: int, memory_bytes: int | None = None) -> None:
    """For a worker process, which shares its machine with others."""
    global _own_cores, _own_bytes
    _own_cores, _own_bytes = cores, memory_bytes or math.inf


def worker_count(requested: int | None) -> int:
    if requested is not None:
        require(requested >= 1, f"--workers must be 1 or more, not {requested}.")
        return requested
    # Cores are granted by an affinity mask, which only Linux reports, by a quota, or by SLURM's word alone.
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    granted = _from_slurm("SLURM_CPUS_PER_TASK") or _from_slurm("SLURM_CPUS_ON_NODE") or allowed
    return math.ceil(min(allowed, granted, cgroups.core_quota(), _own_cores))


def free_memory() -> int:
    """In bytes. A node may have a terabyte free, of which a job is killed for using more than its own."""
    megabytes = _from_slurm("SLURM_MEM_PER_NODE") or _from_slurm("SLURM_MEM_PER_CPU") * worker_count(None)
    granted = max(min(megabytes * 2**20 or math.inf, _own_bytes) - psutil.Process().memory_info().rss, 0)
    return int(min(psutil.virtual_memory().available, granted, cgroups.memory_left()))


def _from_slurm(variable: str) -> int:
    """0 outside a job."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def cache_bytes(requested_gb: float | None) -> int:
    if requested_gb is not None:
        require(0 <= requested_gb < 1e6, f"--cache-gb must be 0 or more, not {requested_gb}.")
        return int(requested_gb * 1e9)
    return free_memory() // 2


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc gives each block over 32 MB back to the system, to be fetched again page by page. That is up to half of
    a step on a large bag. Within this block, what is freed is kept for the next step.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # glibc no longer adapts its thresholds, so they are left where large arrays would have taken them.
        for setting, value in ((_M_MMAP_MAX, 65536), (_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
