"""Progress on stderr: a bar in a terminal, plain lines elsewhere, nothing unless the log shows INFO."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Advance]:
    """Yield a function that counts finished units. Any thread may call it."""
    show_bar = stderr.is_terminal and log.isEnabledFor(logging.INFO)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), unit)
    with Progress(*columns, TimeRemainingColumn(), console=stderr, transient=True, disable=not show_bar) as bar:
        task = bar.add_task(title, total=total)
        last_line = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal last_line
            bar.advance(task, amount)
            done = int(bar.tasks[0].completed)
            if not show_bar and amount and (done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES):
                last_line = time.monotonic()
                log.info("%s: %d/%d %s", title, done, total, unit)

        yield advance
