"""The report's row for each test slide, with its heatmap."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import simplejpeg
from PIL import Image

from wsimil.errors import WsimilError
from wsimil.evaluation.evaluator import MeasuredRun
from wsimil.pages.render import inlined
from wsimil.store.evaluations import SlideResults
from wsimil.store.hdf5 import NewerFormatError
from wsimil.store.predictions import SlidePrediction
from wsimil.store.runs import slides_tested_by
from wsimil.visuals.panels import Frame, heat_panel, with_outlines
from wsimil.visuals.picture import heatmap_picture
from wsimil.visuals.scored import RunScores, ScoredSlide
from wsimil.visuals.slide_finder import SlideFinder

log = logging.getLogger(__name__)

# So that the page stays under 20 MB whatever the cohort.
_WHOLE_PICTURES, _WHOLE_ROOM = 10, (1300, 1300)
_SMALL_ROOM, _PICTURE_BYTES = (440, 440), 13_000_000


@dataclass(frozen=True)
class SlideRow:
    """Over the models that tested the slide."""

    slide_id: str
    case_id: str
    label: str
    predicted: str  # the commonest call
    wrong: bool
    probability: float  # of the label
    tiles: int
    aupc: float | None
    auprc: float | None
    caption: str = ""
    picture: str = ""


def slide_rows(run: MeasuredRun, scores: RunScores, finder: SlideFinder) -> list[SlideRow]:
    """The worst mistakes first."""
    tests: dict[str, list[SlidePrediction]] = defaultdict(list)
    for slide in slides_tested_by(run.folds):
        tests[slide.slide_id].append(slide)
    score = scores.scores[0]
    aupc, auprc = _means(run.removals, f"{score}/aupc"), _means(run.localized, f"{score}/auprc")
    rows = [_row(slides, scores.classes, aupc, auprc) for slides in tests.values()]
    rows.sort(key=lambda row: (not row.wrong, row.probability, row.slide_id))
    return list(_with_pictures(rows, run, scores, finder))


def _row(
    tests: Sequence[SlidePrediction], classes: Sequence[str], aupc: Mapping[str, float], auprc: Mapping[str, float]
) -> SlideRow:
    slide, called = tests[0], Counter(test.predicted for test in tests).most_common(1)[0][0]
    return SlideRow(
        slide_id=slide.slide_id,
        case_id=slide.case_id,
        label=classes[slide.label],
        predicted=classes[called],
        wrong=called != slide.label,
        probability=float(np.mean([test.probabilities[test.label] for test in tests])),
        tiles=slide.tile_count,
        aupc=aupc.get(slide.bag_id),
        auprc=auprc.get(slide.slide_id),
    )


def _with_pictures(
    rows: Sequence[SlideRow], run: MeasuredRun, scores: RunScores, finder: SlideFinder
) -> Iterator[SlideRow]:
    """In the order of the rows, until the page is full."""
    bytes_left, score = _PICTURE_BYTES, scores.scores[0]
    target = run.positive if len(scores.classes) == 2 else None
    for number, row in enumerate(rows):
        picture, caption = b"", f"{row.slide_id}: for its picture, run `wsimil heatmap`."
        try:
            if bytes_left > 0:
                scored = scores.of(row.slide_id, score, target)
                scored = replace(scored, tumour=run.truth.drawn.get(row.slide_id) if run.truth else None)
                picture, caption = _whole(scored, finder) if number < _WHOLE_PICTURES else _small(scored)
        except WsimilError as error:
            caption = str(error)
        bytes_left -= len(picture)
        yield replace(row, caption=caption, picture=inlined(picture, "jpeg") if picture else "")


def _means(sections: Sequence[SlideResults], name: str) -> dict[str, float]:
    values: dict[str, list[float]] = defaultdict(list)
    for results in sections:
        for key, value in zip(results.slide_ids, results.arrays.get(name, ()), strict=False):
            if np.isfinite(value):
                values[key].append(value)
    return {key: float(np.mean(own)) for key, own in values.items()}


def _whole(scored: ScoredSlide, finder: SlideFinder) -> tuple[bytes, str]:
    try:
        with finder.opened(scored.slide) as slide:
            picture = heatmap_picture(scored, slide) if slide else None
    except NewerFormatError:
        raise  # for the caption
    except (WsimilError, OSError) as error:  # no figure of the report rests on the slides
        log.debug("%s is shown without its tissue: %s", scored.slide.slide_id, error)
        picture = None
    if picture is None:
        return _small(scored)
    picture.thumbnail(_WHOLE_ROOM, Image.Resampling.BILINEAR)
    return _jpeg(np.asarray(picture)), f"{scored.slide.slide_id}: {scored.title}. {scored.verdict}"


def _small(scored: ScoredSlide) -> tuple[bytes, str]:
    frame, scale = Frame.around(scored, _SMALL_ROOM), scored.scale
    key = (
        f"Orange is for it and blue against, up to ±{scale.high:.3g}"
        if scale.is_signed
        else f"Purple is high, up to {scale.high:.3g}"
    )
    caption = f"{scored.slide.slide_id}: {scored.title}. {key}; black lines are annotations. {scored.verdict}"
    return _jpeg(with_outlines(heat_panel(scored, frame, None), frame, scored.tumour)), caption


def _jpeg(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality=75, colorsubsampling="420")
