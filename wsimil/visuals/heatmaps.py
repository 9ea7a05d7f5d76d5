"""The `heatmap` stage."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from wsimil.errors import counted, listing, require
from wsimil.evaluation.annotations import find_annotations
from wsimil.names import file_stem, slide_matcher
from wsimil.progress import Advance
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_WORK
from wsimil.slides.slide import Slide
from wsimil.store.atomic import write_bytes
from wsimil.store.fingerprint import fingerprint
from wsimil.store.jobs import working_in
from wsimil.store.runs import trained_folds
from wsimil.store.work import PathLike, Work
from wsimil.visuals.picture import heatmap_picture
from wsimil.visuals.qupath import tile_features
from wsimil.visuals.scored import UNPLACED, RunScores, ScoredSlide
from wsimil.visuals.slide_finder import SlideFinder

log = logging.getLogger(__name__)


def heatmap(
    slide_ids: str | Iterable[str] | None = None,
    *,
    work: PathLike = DEFAULT_WORK,
    run: str | None = None,
    score: str | None = None,
    class_name: str | None = None,
    annotations: PathLike | None = None,
    groups: Mapping[str, str] | None = None,
    slides: PathLike | None = None,
    workers: int | None = None,
) -> Report:
    """Draw the stored tile scores of a run's test slides. The arguments are those of `wsimil heatmap`."""
    folder = Work(work)
    place, finder, outlines = folder.find_run(run), SlideFinder(folder, slides), find_annotations(annotations, groups)
    with working_in(place.path, "heatmap"):
        scores = RunScores(place.path.name, trained_folds(place))
        score, target = scores.chosen(score, class_name)
        typed = [slide_ids] if isinstance(slide_ids, str) else slide_ids or scores.tested
        wanted = sorted(set(map(slide_matcher(scores.tested), typed)))
        untested = [slide_id for slide_id in wanted if slide_id not in scores.tested]
        require(
            not untested,
            f"{scores.name} has scores only for its test slides, and not for {listing(untested)}. "
            "Check the id, or use `wsimil predict`.",
        )
        require(any(scores.tested[key][1].patch_size_level0 for key in wanted), f"These slides were {UNPLACED}")
        drawn, absent = outlines.files(scores.tested) if outlines else {}, []

        def draw(slide_id: str, _: Advance) -> int:
            scored = scores.of(slide_id, score, target)
            if outlines and slide_id in drawn:
                scored = replace(scored, tumour=outlines.tumour(drawn[slide_id], scored.slide.bounds_corner))
            with finder.opened(scored.slide) as slide:
                if slide is None:
                    absent.append(slide_id)
                write_heatmap(place.heatmaps, scored, slide)
            return len(scored.values)

        jobs = [SlideJob(slide_id, partial(draw, slide_id)) for slide_id in wanted]
        report = run_slides("heatmap", jobs, place.heatmaps, worker_count(workers))
    if absent:
        count = counted(len(absent), "slide")
        log.warning(
            "Drawn without tissue, as missing or changed: %s (%s). Pass --slides.", count, listing(sorted(absent))
        )
    return report


def write_heatmap(folder: Path, scored: ScoredSlide, slide: Slide | None) -> None:
    # A slide's id was a file's name before. A class's name may be any text.
    of_class = file_stem(scored.class_name, ':*?"<>|%')
    of_class = of_class if len(of_class.encode()) <= 64 else fingerprint(of_class)
    name = "_".join(filter(None, (file_stem(scored.slide.slide_id), scored.scale.score, of_class)))
    pixels = cv2.cvtColor(np.asarray(heatmap_picture(scored, slide)), cv2.COLOR_RGB2BGR)
    write_bytes(folder / f"{name}.png", cv2.imencode(".png", pixels)[1].tobytes())  # four times as fast as Pillow
    write_bytes(folder / f"{name}.geojson", tile_features(scored).encode())
