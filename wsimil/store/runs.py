"""A run's folder as a whole: its tables, and which of its folds are finished."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsimil.store.atomic import write_bytes
from wsimil.store.hdf5 import if_readable
from wsimil.store.models import ModelOrigin, ModelOutcome, read_model_header
from wsimil.store.predictions import Predictions, read_predictions
from wsimil.store.work import FoldFolder, RunFolder
from wsimil.tables import csv_text, read_table

_KEY_COLUMNS = ("slide_id", "case_id", "repeat", "fold")


@dataclass(frozen=True)
class FinishedFold:
    folder: FoldFolder
    origin: ModelOrigin
    outcome: ModelOutcome
    predictions: Predictions


def read_finished_fold(folder: FoldFolder) -> FinishedFold | None:
    """None unless the fold has a model, and predictions by that very model."""
    header, predictions = (
        if_readable(read_model_header, folder.model),
        if_readable(read_predictions, folder.predictions),
    )
    if header and predictions and predictions.model_fingerprint == header[1].fingerprint:
        return FinishedFold(folder, *header, predictions)
    return None


def write_splits(run: RunFolder, rows: Iterable[tuple[str, str, int, int, str]]) -> None:
    _write_if_changed(run.splits, csv_text((*_KEY_COLUMNS, "split"), rows))


def planned_folds(run: RunFolder) -> list[FoldFolder]:
    table = read_table(run.splits)
    repeat, fold = (table.need([name], "Run `wsimil train` again.") for name in ("repeat", "fold"))
    return [run.fold(*pair) for pair in sorted({(int(row[repeat]), int(row[fold])) for row in table.rows})]


def write_predictions_table(run: RunFolder, classes: Sequence[str], folds: Iterable[tuple[int, int]]) -> None:
    header = (*_KEY_COLUMNS, "label", "predicted", *(f"p_{name}" for name in classes))
    rows = (
        (s.slide_id, s.case_id, repeat, fold, classes[s.label], classes[s.predicted], *s.probabilities.tolist())
        for repeat, fold in folds
        for s in read_predictions(run.fold(repeat, fold).predictions).slides
    )
    _write_if_changed(run.predictions, csv_text(header, rows))


def write_metrics(run: RunFolder, metrics: dict[str, Any]) -> None:
    _write_if_changed(run.metrics, json.dumps(metrics, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def forget_fold(run: RunFolder, folder: FoldFolder) -> None:
    """Remove a fold and the run's figures that rest on it. Files that are not wsimil's stay."""
    for path in (run.metrics, run.predictions, folder.evaluation, folder.model, folder.predictions):
        path.unlink(missing_ok=True)
    for directory in (folder.path, folder.path.parent):
        if directory.is_dir() and not any(directory.iterdir()):
            directory.rmdir()


def _write_if_changed(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        write_bytes(path, text.encode())
