"""The `status` command: what each stage has done, and what running it again would do."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from wsimil.errors import counted, listing, require
from wsimil.evaluation.annotations import Annotations, find_annotations
from wsimil.settings import DEFAULT_WORK
from wsimil.slides.discovery import default_slides, find_slides
from wsimil.slides.stage import is_tiled_from
from wsimil.store.evaluations import read_evaluation_origin
from wsimil.store.failures import read_failures
from wsimil.store.features import FeaturesHeader, read_features_header
from wsimil.store.hdf5 import if_readable
from wsimil.store.jobs import has_running_job
from wsimil.store.models import features_fingerprint
from wsimil.store.runs import FinishedFold, planned_folds, read_finished_fold, slides_tested_by
from wsimil.store.tiles import TilesHeader, read_tiles_header
from wsimil.store.work import PathLike, RunFolder, Work, as_paths, slide_headers

STATES = ("done", "empty", "failed", "stale", "pending")

Verdict = tuple[str, str]  # a state, and the reason for it
Stored = Mapping[str, FeaturesHeader | TilesHeader | None]  # by slide id, with None for a damaged file


@dataclass(frozen=True)
class StageStatus:
    """Each slide or fold is under one of the `STATES`, with a reason or empty text."""

    stage: str
    name: str  # of the encoder or the run
    is_running: bool
    by_state: dict[str, dict[str, str]]

    @classmethod
    def of(cls, stage: str, name: str, is_running: bool, verdicts: Iterable[tuple[str, Verdict]]) -> StageStatus:
        by_state: dict[str, dict[str, str]] = {state: {} for state in STATES}
        for item, (state, reason) in verdicts:
            by_state[state][item] = reason
        return cls(stage, name, is_running, by_state)


def status(
    slides: PathLike | Iterable[PathLike] | None = None,
    *,
    work: PathLike = DEFAULT_WORK,
    annotations: PathLike | None = None,
) -> list[StageStatus]:
    """One entry per stage, encoder and run. The arguments are those of `wsimil status`."""
    folder = Work(work)
    paths = default_slides(folder.folders) if slides is None else find_slides(as_paths(slides), folder.folders)
    require(folder.root.is_dir() or bool(paths), f"Neither {work} nor any slides are here. Pass --work, or the slides.")
    tiles = slide_headers(read_tiles_header, folder.tiles)
    tiling = StageStatus.of("tile", "", has_running_job(folder.tiles), _tile_verdicts(folder, paths, tiles))
    stages = [tiling] if any(tiling.by_state.values()) else []

    features = {}
    for place in sorted(folder.root.glob("features/*/")):
        headers = features[place.name] = slide_headers(read_features_header, place)
        is_imported = any(header and header.origin.is_imported for header in headers.values())
        stage, sources = ("import", {}) if is_imported else ("extract", tiles)
        verdicts = _feature_verdicts(place, headers, sources, tiling.by_state["stale"])
        stages.append(StageStatus.of(stage, place.name, has_running_job(place), verdicts))
    if tiles and not features:
        stages.append(StageStatus.of("extract", "", False, ((key, ("pending", "")) for key in tiles)))

    outlines = find_annotations(annotations)
    for run in folder.runs():
        stages += _run_stages(folder, run, features, tiles, outlines)
    return stages


def _tile_verdicts(
    work: Work, paths: dict[str, Path], tiles: dict[str, TilesHeader | None]
) -> Iterator[tuple[str, Verdict]]:
    failures = read_failures(work.tiles)
    for key in sorted({*paths, *tiles, *failures}):
        header = tiles.get(key)
        known = [paths[key]] if key in paths else work.slide_places(header.origin) if header else []
        present = [path for path in known if path.exists()]
        is_current = header and (not present or any(is_tiled_from(header, path) for path in present))
        if header and is_current:
            verdict = ("done", "" if present else "its slide is not where it was tiled")
            yield key, verdict if header.count else ("empty", f"no tissue was found; see {work.tiles / 'previews'}")
        elif key in failures:
            yield key, ("failed", failures[key])
        elif key in tiles:
            yield key, ("stale", "its slide has changed" if header else "its file is damaged")
        else:
            yield key, ("pending", "")


def _feature_verdicts(
    place: Path, headers: dict[str, FeaturesHeader | None], tiles: dict[str, TilesHeader | None], stale: dict[str, str]
) -> Iterator[tuple[str, Verdict]]:
    failures = read_failures(place)
    for key in sorted({*headers, *tiles, *failures}):
        header, source = headers.get(key), tiles.get(key)
        if header and key in tiles and key in stale:
            yield key, ("stale", "its tiles are stale")
        elif header and (not source or source.fingerprint == header.origin.tiles_fingerprint):
            note = f"{counted(header.damaged_tiles, 'damaged tile')} dropped" if header.damaged_tiles else ""
            yield key, ("done", note) if header.count else ("empty", "it has no tiles")
        elif key in failures:
            yield key, ("failed", failures[key])
        elif key in headers:
            yield key, ("stale", "it was tiled again" if header else "its file is damaged")
        else:
            yield key, ("pending", "")


def _run_stages(
    work: Work, run: RunFolder, features: Mapping[str, Stored], tiles: Stored, outlines: Annotations | None
) -> list[StageStatus]:
    plan = planned_folds(run)
    folds = {place: read_finished_fold(place) for place in plan}
    tested = {slide.slide_id for slide in slides_tested_by(filter(None, folds.values()))}
    drawn = outlines.fingerprint(tested) if outlines else None
    trained, evaluated = {}, {}
    for place, fold in folds.items():
        if fold is None:
            trained[place.title] = "pending", "it goes on from a saved epoch" if place.checkpoints else ""
            evaluated[place.title] = "pending", ""
        else:
            encoder = work.features(fold.origin.feature_set["encoder"]).name
            inputs = tiles if fold.origin.recipe["finetune"] else features.get(encoder, {})
            trained[place.title] = _model_verdict(fold, plan[place], inputs)
            evaluated[place.title] = _evaluation_verdict(run, fold, trained[place.title][0], drawn)
    is_running, is_trained = has_running_job(run.path), all(folds.values())
    return [
        StageStatus.of("train", run.path.name, is_running and not is_trained, trained.items()),
        StageStatus.of("evaluate", run.path.name, is_running and is_trained, evaluated.items()),
    ]


def _model_verdict(fold: FinishedFold, slide_ids: list[str], inputs: Stored) -> Verdict:
    readable = {key: header for key, header in inputs.items() if header}
    if missing := [key for key in slide_ids if key not in readable]:
        return "done", f"what it was trained on is no longer here ({listing(missing, 3)})"
    is_current = features_fingerprint(readable, slide_ids) == fold.origin.features_fingerprint
    return ("done", "") if is_current else ("stale", "its features or tiles have changed")


def _evaluation_verdict(run: RunFolder, fold: FinishedFold, trained: str, drawn: str | None) -> Verdict:
    origin = if_readable(read_evaluation_origin, fold.folder.evaluation)
    if origin is None or "positive" not in origin or not run.metrics.exists():
        return "pending", ""
    if trained == "stale" or origin["model_fingerprint"] != fold.outcome.fingerprint:
        return "stale", "its model is stale or has changed"
    if drawn and origin.get("annotations_fingerprint", drawn) != drawn:
        return "stale", "the annotations have changed"
    return "done", "without localisation" if drawn and "annotations_fingerprint" not in origin else ""
