"""Several jobs on one folder, perhaps from several machines.

Each holds leases: hidden files that it touches while it lives. They need no locks, which network file systems may
lack, and a killed job's are taken over: at once on its own machine, and elsewhere when they have run out.
"""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from wsimil.store.atomic import PART_PATTERN, needing_space
from wsimil.store.fingerprint import fingerprint

log = logging.getLogger(__name__)

_DOOR = ".door.lease"
LEASE_SECONDS = 30
_LONG_DEAD_SECONDS = 600  # by another machine's clock, which may be off


@contextmanager
def working_in(folder: Path, settings: object = None) -> Iterator[None]:
    """Wait until the only other jobs in the folder have the same `settings`; without any, until there is none."""
    group = uuid.uuid4().hex if settings is None else fingerprint(repr(settings))
    with ExitStack() as own:
        # Jobs come in one at a time, so that two never wait for each other.
        with _held(folder / _DOOR):
            for other in folder.glob(".job-*.lease"):
                if not other.name.startswith(f".job-{group}"):
                    with _held(other):
                        pass
            _sweep_if_idle(folder)
            own.enter_context(_held(folder / f".job-{group}-{uuid.uuid4().hex}.lease"))
        yield
    # A worker of this job may have been killed. If a job is at the door, it sweeps when it comes in.
    if try_to_take(door := _lease(folder / _DOOR)):
        try:
            _sweep_if_idle(folder)
        finally:
            door.release()


def _sweep_if_idle(folder: Path) -> None:
    jobs = list(folder.glob(".job-*.lease"))
    if not any(map(_is_held, jobs)):
        for leftover in (*folder.rglob(PART_PATTERN), *folder.glob(".slide-*.lease"), *jobs):
            leftover.unlink(missing_ok=True)


@contextmanager
def in_turn(folder: Path, task: str) -> Iterator[None]:
    """For what the jobs in a folder must do one at a time."""
    with _held(folder / f".{task}.lease", warn=False):
        yield


def slide_lease(folder: Path, slide_id: str) -> SoftFileLease:
    return _lease(folder / f".slide-{fingerprint(slide_id)}.lease")


def try_to_take(lease: SoftFileLease, seconds: float = 0) -> bool:
    try:
        with needing_space(Path(lease.lock_file).parent):
            lease.acquire(timeout=seconds)
    except Timeout:
        return False
    return True


def has_running_job(folder: Path) -> bool:
    """Changes nothing, and so may take a job that was just killed for a living one."""
    return any(_seconds_untouched(path) < LEASE_SECONDS for path in folder.glob(".job-*.lease"))


def _lease(path: Path) -> SoftFileLease:
    return SoftFileLease(path, lease_duration=LEASE_SECONDS, thread_local=False)


@contextmanager
def _held(path: Path, warn: bool = True) -> Iterator[None]:
    lease = _lease(path)
    if not try_to_take(lease, 0.5):
        if warn:
            log.warning("Another job is working in %s. Waiting for it to end.", path.parent)
        try_to_take(lease, -1)
    try:
        yield
    finally:
        lease.release()


def _is_held(path: Path) -> bool:
    lease = _lease(path)
    if try_to_take(lease, 0.1):  # the first attempt only clears away a dead job's file
        lease.release()
        return False
    return _seconds_untouched(path) < _LONG_DEAD_SECONDS


def _seconds_untouched(path: Path) -> float:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime
    return float("inf")
