"""What the annotations say of each tile."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely.affinity import scale

from wsimil.errors import WsimilError, counted, listing
from wsimil.evaluation.annotations import Annotations, OnTiles
from wsimil.metrics.froc import Lesions, find_lesions
from wsimil.metrics.localization import tiles_on, uncovered_area
from wsimil.slides.resolution import parse_given_mpp
from wsimil.store.fingerprint import fingerprint
from wsimil.store.predictions import SlidePrediction
from wsimil.store.work import PathLike

log = logging.getLogger(__name__)

_ASTRAY_PERCENT = 20


@dataclass(frozen=True)
class SlideTruth:
    is_tumour: np.ndarray  # (N,)
    centres_um: np.ndarray | None  # (N, 2); None without a pixel size
    lesions: Lesions | None


class Truth:
    """The tumour on each slide where it is known. There is none on a slide of another class."""

    def __init__(
        self, slides: Iterable[SlidePrediction], positive: int, annotations: Annotations, mpp: float | PathLike | None
    ) -> None:
        by_id = {slide.slide_id: slide for slide in slides}
        self._annotations, self._files = annotations, annotations.files(by_id)
        self.drawn = {  # whether they count or not
            key: annotations.tumour(self._files[key], slide.bounds_corner) if key in self._files else shapely.Polygon()
            for key, slide in by_id.items()
        }
        left_out = self._left_out(by_id, positive)
        self.regions = {key: region for key, region in self.drawn.items() if key not in left_out}
        self._uncovered: dict[str, float] = {}

        given = parse_given_mpp(mpp, by_id)
        self._mpp = {key: given.by_slide.get(key) or by_id[key].level0_mpp or given.fallback for key in self.regions}
        unscaled = sorted(key for key, found in self._mpp.items() if not found)
        if unscaled:
            log.warning("FROC needs the pixel size of imported slides (%s). Pass --slide-mpp.", listing(unscaled))
        self._has_scale = not unscaled

    def of(self, slide: SlidePrediction, coords: np.ndarray) -> SlideTruth:
        region, side = self.regions[slide.slide_id], slide.patch_size_level0
        mpp = self._mpp[slide.slide_id] if self._has_scale else None
        centres = (coords + side / 2) * mpp if mpp else None
        if region.is_empty:
            return SlideTruth(np.zeros(len(coords), bool), centres, find_lesions(region, coords) if mpp else None)
        path, known = self._files[slide.slide_id], self._annotations.on_tiles
        key = path, fingerprint(coords, repr((side, mpp, slide.bounds_corner)))
        if key not in known:
            try:
                lesions = None if centres is None else find_lesions(scale(region, mpp, mpp, origin=(0, 0)), centres)
            except WsimilError as error:
                raise WsimilError(f"{path}: {error}") from error
            is_tumour = tiles_on(region, coords, side)
            known[key] = OnTiles(is_tumour, lesions, uncovered_area(region, coords[is_tumour], side))
        self._uncovered[slide.slide_id] = known[key].uncovered
        return SlideTruth(known[key].is_tumour, centres, known[key].lesions)

    def report_untiled(self) -> dict[str, Any] | None:
        """The percentage of the drawn tumour that no tile covers, over the slides that were asked `of`."""
        areas = {key: self.regions[key].area for key in sorted(self._uncovered)}
        if not areas:
            return None
        by_slide = {key: round(100 * self._uncovered[key] / area, 3) for key, area in areas.items()}
        overall = round(100 * sum(self._uncovered.values()) / sum(areas.values()), 3)
        log.info("%.1f%% of the annotated tumour lies outside every tile.", overall)
        if astray := [f"{key} {share:.0f}%" for key, share in by_slide.items() if share > _ASTRAY_PERCENT]:
            log.warning(
                "Outlines miss the tiled tissue (%s). Check the previews, and that they are in level-0 pixels.",
                listing(astray),
            )
        return {"percent": overall, "by_slide": by_slide}

    def _left_out(self, slides: Mapping[str, SlidePrediction], positive: int) -> set[str]:
        """Those on which the tumour is not known, with a warning for each reason."""
        with_tumour = {key for key, region in self.drawn.items() if not region.is_empty}
        partly = sorted(self._annotations.partly_annotated(slides) & with_tumour)
        unplaced = [key for key, slide in slides.items() if not slide.patch_size_level0]
        unknown = [key for key, slide in slides.items() if slide.label == positive and key not in with_tumour]
        at_odds = [key for key, slide in slides.items() if slide.label != positive and key in with_tumour]
        for slide_ids, reason in (
            (partly, "only partly annotated (see --partly-annotated)"),
            (unplaced, "imported without coordinates or a tile size"),
            (unknown, f"positive with no tumour drawn in {self._annotations.folder}"),
            (at_odds, f"of another class with tumour drawn in {self._annotations.folder}"),
        ):
            if slide_ids:
                count = counted(len(slide_ids), "slide")
                log.warning("Left out of localisation, as %s: %s (%s).", reason, count, listing(slide_ids))
        return {*partly, *unplaced, *unknown, *at_odds}
