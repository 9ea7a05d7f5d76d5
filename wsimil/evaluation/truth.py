"""What the annotations say of each tile."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely
from shapely.affinity import scale

from wsimil.errors import WsimilError, counted, listing
from wsimil.evaluation.annotations import Annotations
from wsimil.metrics.froc import Lesions, find_lesions
from wsimil.metrics.localization import tiles_on
from wsimil.slides.resolution import parse_given_mpp
from wsimil.store.fingerprint import fingerprint
from wsimil.store.predictions import SlidePrediction
from wsimil.store.work import PathLike

log = logging.getLogger(__name__)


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
        regions = {
            key: annotations.tumour(self._files[key]) if key in self._files else shapely.Polygon() for key in by_id
        }
        unplaced = [key for key, slide in by_id.items() if not slide.patch_size_level0]
        unknown = [key for key, slide in by_id.items() if slide.label == positive and regions[key].is_empty]
        at_odds = [key for key, slide in by_id.items() if slide.label != positive and not regions[key].is_empty]
        for slide_ids, reason in (
            (unplaced, "imported without coordinates or a tile size"),
            (unknown, f"positive with no tumour drawn in {annotations.folder}"),
            (at_odds, f"of another class with tumour drawn in {annotations.folder}"),
        ):
            if slide_ids:
                count = counted(len(slide_ids), "slide")
                log.warning("Left out of localisation, as %s: %s (%s).", reason, count, listing(slide_ids))
        self.regions = {key: regions[key] for key in by_id.keys() - {*unplaced, *unknown, *at_odds}}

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
        key = path, fingerprint(coords, repr((side, mpp)))
        if key not in known:
            try:
                lesions = None if centres is None else find_lesions(scale(region, mpp, mpp, origin=(0, 0)), centres)
            except WsimilError as error:
                raise WsimilError(f"{path}: {error}") from error
            known[key] = tiles_on(region, coords, side), lesions
        return SlideTruth(known[key][0], centres, known[key][1])
