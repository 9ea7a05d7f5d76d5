"""What the viewer's page can ask for. Slides and runs are looked up by name in the work folder, never by path."""

import math
import threading
from collections import OrderedDict
from typing import Any

import numpy as np
import simplejpeg

from wsimil.errors import WsimilError, require
from wsimil.evaluation.annotations import Annotations
from wsimil.resources import worker_count
from wsimil.slides.slide import Slide
from wsimil.slides.views import read_view
from wsimil.store.runs import finished_folds_of
from wsimil.store.tiles import read_coords
from wsimil.store.work import Work
from wsimil.visuals.panels import rings_of
from wsimil.visuals.scored import RunScores
from wsimil.visuals.slide_finder import SlideFinder

_PICTURE_SIDE = 512
_OPEN_SLIDES = 3


class Content:
    def __init__(self, work: Work, finder: SlideFinder, annotations: Annotations | None) -> None:
        self._finder, self._annotations = finder, annotations
        finished = ((run.path.name, finished_folds_of(run)) for run in work.runs())
        self._runs = {name: RunScores(name, folds) for name, folds in finished if folds}
        self._slide_ids = {*finder.tile_files, *(key for run in self._runs.values() for key in run.tested)}
        require(
            bool(self._slide_ids), f"{work.root} holds no tiles and no run. Run `wsimil tile` first, or pass --work."
        )
        self._drawn = annotations.files(self._slide_ids) if annotations else {}
        self._open: OrderedDict[str, Slide] = OrderedDict()
        self._opening, self._readers = threading.Lock(), threading.Semaphore(worker_count(None))

    def contents(self) -> dict[str, Any]:
        runs = [
            {"name": name, "scores": run.scores, "classes": run.classes, "positive": run.classes[run.positive]}
            for name, run in self._runs.items()
        ]
        with_scores = next((run.tested for run in self._runs.values()), self._slide_ids)
        return {"slides": sorted(self._slide_ids), "first": min(with_scores), "runs": runs}

    def slide(self, slide: str) -> dict[str, Any]:
        coords, side, mpp, bounds_corner = self._tiles(slide)
        problems, opened, rings = [], None, []
        try:
            opened = self._opened(slide)
        except WsimilError as error:
            problems.append(str(error))
        try:
            if self._annotations and slide in self._drawn:
                rings = rings_of(self._annotations.tumour(self._drawn[slide], bounds_corner))
        except WsimilError as error:
            problems.append(str(error))
        box = [*coords.min(0).tolist(), *(coords.max(0) + side).tolist()] if len(coords) and side else None
        size = list(opened.size) if opened else box and box[2:]
        return {
            "id": slide,
            "size": size,
            "box": box or [0, 0, *(size or ())],
            "mpp": mpp,
            "has_pixels": bool(opened),
            "coarsest": _coarsest(size or [1]),
            "outlines": [ring.round(1).tolist() for ring in rings],
            "problem": " ".join(problems),
        }

    def scores(self, slide: str, run: str, score: str, target: str) -> dict[str, Any]:
        require(run in self._runs, "There is no such run.")
        scores = self._runs[run]
        scored = scores.of(slide, *scores.chosen(score, target))
        require(
            scored.slide.slide_fingerprint in ("", self._fingerprint(slide)),
            f"{slide} has changed since {run} tested it. Run `wsimil extract` and `train` again.",
        )
        return {
            "xs": scored.coords[:, 0].tolist(),
            "ys": scored.coords[:, 1].tolist(),
            "side": scored.side,
            "values": [float(f"{value:.4g}") for value in scored.values.tolist()],
            "shades": scored.scale.shades(scored.values).tolist(),
            "palette": [f"#{colour.tobytes().hex()}" for colour in scored.scale.palette],
            "ends": scored.scale.ends(scored.class_name),
            "verdict": scored.verdict,
        }

    def picture(self, slide: str, level: str, column: str, row: str) -> bytes:
        """One square of a pyramid in which each level is half the size of the one before."""
        opened = self._opened(slide)
        if not 0 <= int(level) <= _coarsest(list(opened.size)):
            raise ValueError("no such level")
        downsample = 2 ** int(level)
        x, y = (int(number) * _PICTURE_SIDE * downsample for number in (column, row))
        if not (0 <= x < opened.size[0] and 0 <= y < opened.size[1]):
            raise ValueError("off the slide")
        with self._readers:
            pixels = read_view(opened, (x, y), (_PICTURE_SIDE,) * 2, downsample)
        return simplejpeg.encode_jpeg(pixels, quality=90, colorsubsampling="444")

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _tiles(self, slide_id: str) -> tuple[np.ndarray, int, float, tuple[int, int]]:
        """Their corners and side, the slide's pixel size, and the corner of its scanned area."""
        self._require_known(slide_id)
        if header := self._finder.tiles(slide_id):
            geometry, coords = header.geometry, read_coords(self._finder.tile_files[slide_id])
            return coords, geometry.patch_size_level0, geometry.level0_mpp, (geometry.bounds_x, geometry.bounds_y)
        run = next((run for run in self._runs.values() if slide_id in run.tested), None)
        if run is None:
            raise WsimilError(f"The tile file of {slide_id} is damaged. Run `wsimil tile` again.")
        scored = run.of(slide_id, *run.chosen(None, None))
        return scored.coords, scored.side, scored.slide.level0_mpp, scored.slide.bounds_corner

    def _fingerprint(self, slide_id: str) -> str:
        if header := self._finder.tiles(slide_id):
            return header.origin.slide_fingerprint
        tested = (run.tested[slide_id][1] for run in self._runs.values() if slide_id in run.tested)
        return next((slide.slide_fingerprint for slide in tested), "")

    def _opened(self, slide_id: str) -> Slide:
        self._require_known(slide_id)
        with self._opening:
            if slide_id not in self._open:
                path = self._finder.path(slide_id, self._fingerprint(slide_id))
                if path is None:
                    raise WsimilError(f"The slide {slide_id} is missing or has changed. Start again with --slides.")
                self._open[slide_id] = Slide(path)
            self._open.move_to_end(slide_id)
            if len(self._open) > _OPEN_SLIDES:
                self._open.popitem(last=False)[1].close()
            return self._open[slide_id]

    def _require_known(self, slide_id: str) -> None:
        if slide_id not in self._slide_ids:
            raise KeyError(slide_id)


def _coarsest(size: list[int]) -> int:
    return max(math.ceil(math.log2(max(size) / _PICTURE_SIDE)), 0)
