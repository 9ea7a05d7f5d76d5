"""What the commands print: messages on stderr, results on stdout."""

import io
import logging
import sys

import typer
from rich.console import Console

from wsimil.errors import counted, listing
from wsimil.progress import stderr
from wsimil.runner import Report

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

_LEVELS = {logging.WARNING: ("warning: ", "yellow"), logging.ERROR: ("error: ", "red")}


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix, style = _LEVELS.get(record.levelno, ("", None))
        stderr.print(prefix + self.format(record), style=style)


def start_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not fail the command
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("wsimil")
    logger.handlers = [_AboveProgressBar()]
    logger.setLevel(logging.INFO)
    # tifffile logs its own view of a damaged file, without the file's name, just before wsimil's message.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def finish_stage(verb: str, report: Report, *more_lines: str) -> None:
    """Print what became of the slides, and exit with 1 if any failed."""
    parts = [f"{verb} {counted(len(report.done), 'slide')} ({counted(report.tiles, 'tile')}) in {report.seconds:.1f} s"]
    if report.skipped:
        parts.append(f"{len(report.skipped):,} already done")
    if report.empty:
        parts.append(f"{len(report.empty):,} without tissue ({listing(report.empty)})")
    if report.failed:
        parts.append(f"{len(report.failed):,} failed ({listing(report.failed)})")
    stdout.print(f"{'; '.join(parts)}. Output: {report.folder}", *more_lines, sep="\n")
    if report.failed:
        raise typer.Exit(1)
