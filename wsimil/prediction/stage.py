"""The `predict` stage."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from wsimil.devices import choose_device
from wsimil.errors import WsimilError, counted, listing, require
from wsimil.exchange.finding import Files, feature_files
from wsimil.exchange.placing import Placer
from wsimil.names import FEATURE_EXTENSIONS
from wsimil.prediction.from_features import from_feature_files
from wsimil.prediction.from_slides import from_slides
from wsimil.prediction.inputs import NewSlide
from wsimil.prediction.judge import Judge
from wsimil.prediction.patients import KnownPatients
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_PREDICTIONS, DEFAULT_WORK
from wsimil.slides.discovery import find_slides
from wsimil.store.atomic import write_bytes
from wsimil.store.jobs import working_in
from wsimil.store.runs import trained_folds
from wsimil.store.work import PathLike, RunFolder, Work, as_paths
from wsimil.tables.cells import csv_text, readings
from wsimil.visuals.scored import RunScores

log = logging.getLogger(__name__)

_TABLE = "predictions.csv"
_LAST_COLUMNS = ["n_models", "seen_in_training"]


def predict(
    slides: PathLike | Iterable[PathLike],
    *,
    run: PathLike | None = None,
    work: PathLike = DEFAULT_WORK,
    out: PathLike = DEFAULT_PREDICTIONS,
    labels: PathLike | None = None,
    score: str | None = None,
    class_name: str | None = None,
    heatmaps: bool = True,
    weights: PathLike | None = None,
    slide_mpp: float | PathLike | None = None,
    allow_upsampling: bool = False,
    regions: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Write predictions.csv and heatmaps for slides or feature files. The arguments are those of `wsimil predict`."""
    place = _find_run(run, Work(work))
    folds, folder, torch_device = trained_folds(place), Work(out), choose_device(device)
    scores = RunScores(place.path.name, folds)
    shown = scores.chosen(score, class_name)
    _require_own_folder(folder, Work(work), overwrite)
    paths, files = _inputs(as_paths(slides), folder, Work(work))
    patients = KnownPatients(place, folds, [*paths, *files], labels)
    if files:
        new = from_feature_files(files, folds[0], Placer.asked(files, folder, None, slide_mpp, None))
    else:
        options = {"slide_mpp": slide_mpp, "allow_upsampling": allow_upsampling, "regions": regions}
        try:
            new = from_slides(
                paths, folds, folder, torch_device, weights, **options, workers=workers, overwrite=overwrite
            )
        except WsimilError as error:  # from stages for which this folder is the work folder
            raise WsimilError(str(error).replace("another --work", "another --out")) from error

    bags: dict[str, dict[str, NewSlide]] = defaultdict(dict)
    for slide_id, slide in sorted(new.ready.items()):
        name = patients.patient(slide_id, slide.fingerprint) if folds[0].origin.recipe["patient_bags"] else slide_id
        bags[name][slide_id] = slide
    judge = Judge(folds, patients, torch_device, folder, scores, shown if heatmaps else None)
    # A patient's bag goes by its first slide, whose id is safe in a file's name.
    jobs = [SlideJob(min(bag), partial(judge.predict, bag)) for bag in bags.values()]
    # This clears away a killed job's temporary files. --out itself may be `.`, above jobs that are writing theirs.
    with working_in(RunFolder(folder.root).heatmaps, "predict") if heatmaps else nullcontext():
        report = run_slides("predict", jobs, folder.root, 1)
    _write_table(folder, scores.classes, judge.rows)
    judged = set(report.done)
    report.done = sorted(slide_id for bag in bags.values() if min(bag) in judged for slide_id in bag)
    report.failed, report.empty = dict(sorted((new.failed | report.failed).items())), new.empty
    return report


def _find_run(run: PathLike | None, work: Work) -> RunFolder:
    """By its folder, wherever that has been copied to, or else by its name."""
    if run is not None and RunFolder(Path(run)).splits.is_file():
        return RunFolder(Path(run).resolve())
    return work.find_run(None if run is None else str(run))


def _inputs(places: Sequence[Path], out: Work, work: Work) -> tuple[dict[str, Path], dict[str, Files]]:
    """Slides, or else feature files."""
    named = [place for place in places if place.suffix.lower() in FEATURE_EXTENSIONS and not place.is_dir()]
    paths = find_slides((place for place in places if place not in named), [out.root, *work.folders], may_be_none=True)
    require(not (paths and named), f"Among the slides are feature files ({listing(named, 1)}). Give one kind.")
    return (paths, {}) if paths else ({}, feature_files(places, out.root))


def _require_own_folder(out: Work, work: Work, overwrite: bool) -> None:
    require(
        not (RunFolder(out.root).splits.exists() or out.runs() or out.root.resolve() == work.root.resolve()),
        f"{out.root} is a run or a work folder, and new slides would mix with its own. Choose another --out.",
    )
    table = out.root / _TABLE
    is_free = overwrite or not table.exists() or [row[-2:] for row in next(readings(table))[:1]] == [_LAST_COLUMNS]
    require(is_free, f"{table} was not written by `wsimil predict`. Choose another --out, or pass --overwrite.")


def _write_table(out: Work, classes: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    header = ["slide_id", "predicted", *(f"p_{name}" for name in classes), *_LAST_COLUMNS]
    write_bytes(out.root / _TABLE, csv_text(header, rows).encode())
    if seen := [str(row[0]) for row in rows if row[-1] == "true"]:
        count = counted(len(seen), "row")
        log.warning("Seen in training, as no model held their patients out: %s (%s).", count, listing(seen))
