"""Timing commands and calls, and printing the results as Markdown tables."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # summed over the command's processes, and sampled
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds >= 10 else 2}f} s, {self.peak_gb:.2f} GB"


def timed(*command: object, cwd: Path | None = None, until: str | None = None, **environment: object) -> Cost:
    """From start to exit, as a user would time it, or until it prints this text."""
    started, peak, ended, lines = time.perf_counter(), 0, threading.Event(), []
    process = psutil.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )

    def watch() -> None:
        nonlocal peak
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error):  # one of them has just ended
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))

    threading.Thread(target=watch, daemon=True).start()
    for line in process.stdout:
        lines.append(line)
        if until and until in line:
            process.kill()
            break
    seconds = time.perf_counter() - started
    ended.set()
    if process.wait() and not (until and lines and until in lines[-1]):
        sys.exit(f"{command} failed:\n{''.join(lines[-40:])}")
    return Cost(seconds, peak / 1e9, "".join(lines))


def wsimil_command(*words: object, **options: object) -> Cost:
    return timed(sys.executable, "-P", "-m", "wsimil", *words, **options)


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def in_turns(*measures: Callable[[], float], rounds: int = 3) -> list[float]:
    """Each one's median. They take turns, so that a slow spell of the machine falls on all."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*results, strict=True)]


def heading(*titles: object) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
