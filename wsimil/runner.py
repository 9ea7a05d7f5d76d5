"""The one per-slide loop: skip what is finished, keep one slide's failure from the others, show progress."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from wsimil.errors import explain
from wsimil.progress import Advance, progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SlideJob:
    """One slide's work. `run` returns the slide's number of tiles, and may report parts of `size` as it goes."""

    slide_id: str
    run: Callable[[Advance], int]
    finished: bool = False
    size: int = 1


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


@contextmanager
def thread_pool(workers: int, initializer: Callable[[], object] | None = None) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its queue on leaving, so that Ctrl-C does not wait for a cohort."""
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_slides(title: str, jobs: Sequence[SlideJob], folder: Path, workers: int, unit: str = "slides") -> Report:
    started = time.perf_counter()
    report = Report(folder, skipped=[job.slide_id for job in jobs if job.finished])
    pending = [job for job in jobs if not job.finished]
    with progress(title, sum(job.size for job in pending), unit) as advance, thread_pool(workers) as pool:
        futures = {pool.submit(_run_counted, job, advance): job.slide_id for job in pending}
        for future in as_completed(futures):
            slide_id = futures.pop(future)
            try:
                tiles = future.result()
            except Exception as error:  # whatever one slide raises, the others still deserve their turn
                report.failed[slide_id] = explain(error)
                log.error("%s: %s", slide_id, report.failed[slide_id], exc_info=log.isEnabledFor(logging.DEBUG))
            else:
                (report.done if tiles else report.empty).append(slide_id)
                report.tiles += tiles
    report.done.sort()
    report.empty.sort()
    report.failed = dict(sorted(report.failed.items()))
    report.seconds = time.perf_counter() - started
    return report


def _run_counted(job: SlideJob, advance: Advance) -> int:
    """Run a job, and count its whole size however it ends, so that the bar reaches its end."""
    left = job.size

    def advance_part(amount: int) -> None:
        nonlocal left
        left -= amount
        advance(amount)

    try:
        return job.run(advance_part)
    finally:
        advance(left)
