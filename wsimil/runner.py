"""The one per-slide loop: skip what is finished, share the rest with other jobs, and isolate failures."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wsimil.errors import explain
from wsimil.progress import Advance, progress
from wsimil.store.atomic import DiskFullError
from wsimil.store.failures import forget_failure, read_failures, write_failure
from wsimil.store.jobs import slide_lease, try_to_take
from wsimil.store.work import slide_file
from wsimil.workers.contract import Workers, WorkersError
from wsimil.workers.threads import thread_pool

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SlideJob:
    """One slide's work. `run` returns the slide's number of tiles, and reports parts of `size` as it goes.

    A report, even of nothing, is also where the work stops after Ctrl-C.
    """

    slide_id: str
    run: Callable[[Advance], int]
    finished: bool = False
    size: int = 1
    source: Path | None = None  # the user's file; a failure is remembered as long as that is there


@dataclass
class Report:
    """What became of each slide. Every slide is in exactly one of `done`, `empty`, `skipped` and `failed`."""

    folder: Path
    done: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    tiles: int = 0
    seconds: float = 0.0
    waiting: float | None = None  # the share of the time in which a GPU of this process had no batch to encode


def run_slides(
    title: str, jobs: Sequence[SlideJob], folder: Path, workers: int | Workers, unit: str = "slides"
) -> Report:
    """Each job writes its slide's file in `folder`: in one of so many threads, or in another process.

    The leases and the record of failures stay with this process, so a worker's death leaves neither in doubt.
    """
    started = time.perf_counter()
    if isinstance(workers, Workers):
        jobs, workers = [replace(job, run=partial(_elsewhere, workers, job)) for job in jobs], workers.at_once
    report = Report(folder, skipped=[job.slide_id for job in jobs if job.finished])
    pending = [job for job in jobs if not job.finished]
    for slide_id in read_failures(folder).keys() & set(report.skipped):
        forget_failure(folder, slide_id)
    with progress(title, sum(job.size for job in pending), unit) as advance, thread_pool(workers) as pool:
        turns = _Turns(folder, advance, {job.slide_id: _version(folder, job) for job in pending})
        try:
            # A slide that another job is busy with comes last. By then it is done, or that job has died.
            for wait in (False, True):
                futures, pending = {pool.submit(turns.take, job, wait): job for job in pending}, []
                for future in as_completed(futures):
                    job = futures.pop(future)
                    if not _record(report, job, future):
                        pending.append(job)
        finally:
            turns.stopping.set()
    for slide_ids in (report.done, report.empty, report.skipped):
        slide_ids.sort()
    report.failed = dict(sorted(report.failed.items()))
    report.seconds = time.perf_counter() - started
    return report


def _elsewhere(workers: Workers, job: SlideJob, _: Advance) -> int:
    return workers.call(partial(job.run, _unheard))


def _unheard(_: int) -> None:
    """A slide in another process counts when it ends."""


def _record(report: Report, job: SlideJob, future: Future[int | None]) -> bool:
    """False if the slide has yet to have its turn."""
    slide_id = job.slide_id
    try:
        tiles = future.result()
    except _BusyError:
        return False
    except DiskFullError, WorkersError:
        raise
    except Exception as error:  # whatever one slide raises, the others still deserve their turn
        report.failed[slide_id] = explain(error)
        log.error("%s: %s", slide_id, report.failed[slide_id], exc_info=log.isEnabledFor(logging.DEBUG))
        write_failure(report.folder, slide_id, report.failed[slide_id], job.source)
    else:
        (report.skipped if tiles is None else report.done if tiles else report.empty).append(slide_id)
        report.tiles += tiles or 0
        forget_failure(report.folder, slide_id)
    return True


class _BusyError(Exception):
    """Another job has the slide."""


@dataclass(frozen=True)
class _Turns:
    folder: Path
    advance: Advance
    versions: dict[str, object]  # of each slide's file, at the start
    stopping: threading.Event = field(default_factory=threading.Event)

    def take(self, job: SlideJob, wait: bool) -> int | None:
        """The slide's number of tiles, or None if another job has written its file meanwhile."""
        left = job.size

        def advance_part(amount: int) -> None:
            nonlocal left
            if self.stopping.is_set():
                raise CancelledError
            left -= amount
            self.advance(amount)

        lease = slide_lease(self.folder, job.slide_id)
        while not try_to_take(lease, 0.2 if wait else 0):
            if not wait:
                raise _BusyError
            advance_part(0)
        try:
            return job.run(advance_part) if _version(self.folder, job) == self.versions[job.slide_id] else None
        finally:
            lease.release()
            self.advance(0 if self.stopping.is_set() else left)  # a failed slide too, so that the bar reaches its end


def _version(folder: Path, job: SlideJob) -> object:
    with suppress(OSError):
        status = slide_file(folder, job.slide_id).stat()
        return status.st_ino, status.st_mtime_ns
    return None
