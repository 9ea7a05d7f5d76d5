"""What the commands print: messages on stderr, results on stdout."""

import io
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from wsimil.errors import counted, listing
from wsimil.progress import stderr
from wsimil.runner import Report

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)

_LEVELS = {logging.WARNING: ("warning: ", "yellow"), logging.ERROR: ("error: ", "red")}
_CLASSIFICATION = {"auc": "AUC", "f1": "F1", "accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy"}
_BY_SCORE = {
    "faithfulness": {"aupc": "AUPC", "aopcr": "AOPCR"},
    "localization": {"auprc": "AUPRC", "pg@5": "PG@5"},
}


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


def finish_stage(verb: str, report: Report) -> None:
    """Print what became of the slides, and exit with 1 if any failed."""
    parts = [f"{verb} {counted(len(report.done), 'slide')} ({counted(report.tiles, 'tile')}) in {report.seconds:.1f} s"]
    if report.skipped:
        parts.append(f"{len(report.skipped):,} already done")
    if report.empty:
        parts.append(f"{len(report.empty):,} without tissue ({listing(report.empty)})")
    if report.failed:
        parts.append(f"{len(report.failed):,} failed ({listing(report.failed)})")
    stdout.print(f"{'; '.join(parts)}. Output: {report.folder}")
    if report.failed:
        raise typer.Exit(1)


def print_metrics(metrics: dict[str, Any], path: Path) -> None:
    run = metrics["run"]
    stdout.print(f"\n{run['name']}: {counted(run['models'], 'model')}, positive class {run['positive']}", style="bold")
    table = Table("Metric", "Tile score", box=SIMPLE_HEAD)
    for heading in ("Mean", "SD", "95% interval", "Slides"):
        table.add_column(heading, justify="right")
    for name, score, figure in _rows(metrics):
        mean, std = ("-" if figure[key] is None else f"{figure[key]:.1f}" for key in ("mean", "std"))
        interval = "{:.1f} to {:.1f}".format(*figure["ci95"]) if figure["ci95"] else "-"
        table.add_row(name, score, mean, std, interval, str(figure["n"]))
    stdout.print(table, soft_wrap=False)
    if metrics["faithfulness"]:
        stdout.print("Lower is better for AUPC, higher for the rest.")
    stdout.print(f"Output: {path}")


def _rows(metrics: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for key, name in _CLASSIFICATION.items():
        yield name, "", metrics["classification"][key]
    for section, names in _BY_SCORE.items():
        for key, name in names.items():
            for score, figures in (metrics[section] or {}).items():
                yield name, score, figures[key]
