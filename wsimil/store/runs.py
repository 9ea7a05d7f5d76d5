"""A run's folder as a whole: its tables, and which of its folds are finished."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsimil.errors import listing, require
from wsimil.store.atomic import write_bytes
from wsimil.store.hdf5 import if_readable, require_not_newer
from wsimil.store.models import ModelOrigin, ModelOutcome, read_model_header
from wsimil.store.predictions import Predictions, SlidePrediction, TileScores, read_predictions, read_tile_scores
from wsimil.store.work import FoldFolder, RunFolder
from wsimil.tables.cells import csv_text
from wsimil.tables.table import read_table

_KEY_COLUMNS = ("slide_id", "case_id", "repeat", "fold")
_HEATMAP_FILE = re.compile(r".+_(attention|contribution)(_.+)?\.(png|geojson)")
_STUDY_FILE = re.compile(r"(results|differences|agreement)\.(md|csv|tex)|(removal|auc-aupc)(-\d+-.*)?\.png")


@dataclass(frozen=True)
class FinishedFold:
    folder: FoldFolder
    origin: ModelOrigin
    outcome: ModelOutcome
    predictions: Predictions

    def tile_scores(self, slides: Iterable[SlidePrediction]) -> Iterator[TileScores]:
        return read_tile_scores(self.folder.predictions, ([slide] for slide in slides))


def slides_tested_by(folds: Iterable[FinishedFold]) -> list[SlidePrediction]:
    """A slide comes once for each model that tested it."""
    return [slide for fold in folds for slide in fold.predictions.slides]


def bags_tested_by(folds: Iterable[FinishedFold]) -> list[SlidePrediction]:
    """Likewise, with each bag as its first slide, which has the whole bag's prediction."""
    return [slides[0] for fold in folds for slides in fold.predictions.bags]


def read_finished_fold(folder: FoldFolder) -> FinishedFold | None:
    """None unless the fold has a model, and predictions by that very model."""
    for path in (folder.evaluation, *folder.checkpoints):  # what is decided here may have them removed
        require_not_newer(path)
    header = if_readable(read_model_header, folder.model)
    predictions = if_readable(read_predictions, folder.predictions)
    if header and predictions and predictions.model_fingerprint == header[1].fingerprint:
        return FinishedFold(folder, *header, predictions)
    return None


def write_splits(run: RunFolder, rows: Iterable[tuple[str, str, int, int, str]]) -> None:
    _write_if_changed(run.splits, csv_text((*_KEY_COLUMNS, "split"), rows))


def read_split_rows(run: RunFolder) -> list[tuple[str, str, FoldFolder, str]]:
    """Slide, patient, fold and side, in order of fold."""
    table = read_table(run.splits)
    columns = [table.need([name], "Run `wsimil train` again.") for name in (*_KEY_COLUMNS, "split")]
    rows = sorted(
        ([row[column] for column in columns] for row in table.rows), key=lambda row: (int(row[2]), int(row[3]))
    )
    places = {pair: run.fold(*map(int, pair)) for pair in {(row[2], row[3]) for row in rows}}
    return [(slide_id, case_id, places[repeat, fold], side) for slide_id, case_id, repeat, fold, side in rows]


def planned_folds(run: RunFolder) -> dict[FoldFolder, list[str]]:
    """With the slides on any side of each."""
    slide_ids = defaultdict(list)
    for slide_id, _, place, _ in read_split_rows(run):
        slide_ids[place].append(slide_id)
    return dict(slide_ids)


def unfinished(runs: Sequence[RunFolder]) -> str:
    return f"Training has not finished in {listing(run.path for run in runs)}. Run the same `wsimil train` again."


def trained_folds(run: RunFolder) -> list[FinishedFold]:
    folds = finished_folds_of(run)
    require(bool(folds), unfinished([run]))
    return folds


def finished_folds_of(run: RunFolder) -> list[FinishedFold]:
    """All the folds that the run's splits plan, or none if any is unfinished."""
    planned = planned_folds(run)
    folds = [found for place in planned if (found := read_finished_fold(place))]
    return folds if len(folds) == len(planned) else []


def write_predictions_table(run: RunFolder, classes: Sequence[str], folds: Iterable[tuple[int, int]]) -> None:
    header = (*_KEY_COLUMNS, "label", "predicted", *(f"p_{name}" for name in classes))
    rows = []
    for repeat, fold in folds:
        for slides in read_predictions(run.fold(repeat, fold).predictions).bags:
            bag, slide_ids = slides[0], ";".join(slide.slide_id for slide in slides)
            called = classes[bag.label], classes[bag.predicted]
            rows.append((slide_ids, bag.case_id, repeat, fold, *called, *bag.probabilities.tolist()))
    _write_if_changed(run.predictions, csv_text(header, rows))


def write_json(path: Path, content: dict[str, Any]) -> None:
    _write_if_changed(path, json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def write_study(folder: Path, files: Mapping[str, bytes]) -> None:
    """Tables and plots that an earlier form of the study wrote are removed, lest they be taken for this one's."""
    for name, content in files.items():
        write_bytes(folder / name, content)
    for path in folder.iterdir():
        if path.name not in files and _STUDY_FILE.fullmatch(path.name):
            path.unlink()


def forget_checkpoints(folder: FoldFolder) -> None:
    for path in folder.checkpoints:
        path.unlink()


def forget_fold(run: RunFolder, folder: FoldFolder) -> None:
    """Remove a fold and the run's figures that rest on it. Files that are not wsimil's stay."""
    pictures = [path for path in run.heatmaps.glob("*") if _HEATMAP_FILE.fullmatch(path.name)]
    figures = run.report, run.metrics, run.predictions
    for path in (*pictures, *figures, folder.evaluation, folder.model, folder.predictions):
        path.unlink(missing_ok=True)
    for directory in (folder.path, folder.path.parent):
        if directory.is_dir() and not any(directory.iterdir()):
            directory.rmdir()


def _write_if_changed(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        write_bytes(path, text.encode())
