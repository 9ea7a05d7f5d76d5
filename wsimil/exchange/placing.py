"""Filling in what imported files do not state, from the slides and the user."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wsimil.errors import require
from wsimil.exchange import clam
from wsimil.exchange.finding import Files
from wsimil.exchange.reading import Incoming
from wsimil.settings import DEFAULT_SLIDES
from wsimil.slides.discovery import default_slides, find_slides
from wsimil.slides.resolution import GivenMpp, best_level, level0_mpp, parse_given_mpp
from wsimil.slides.slide import Slide
from wsimil.store.fingerprint import fingerprint
from wsimil.store.tiles import Geometry
from wsimil.store.work import PathLike, Work


@dataclass(frozen=True)
class Placed:
    coords: np.ndarray | None  # in level-0 pixels
    geometry: Geometry
    mpp_source: str = ""
    side_is_guess: bool = False


@dataclass(frozen=True)
class Placer:
    slides: dict[str, Path] | None
    given_mpp: GivenMpp
    tile_side: int | None

    @classmethod
    def asked(
        cls, slide_ids: Collection[str], work: Work, slides: PathLike | None, mpp: object, tile_side: int | None
    ) -> Placer:
        """The default folder of slides counts only if it has them all."""
        found = None
        if slides is not None:
            found = find_slides([Path(slides)], work.folders)
        elif any(Path(DEFAULT_SLIDES).glob("[!.]*")):
            found = default_slides(work.folders)
            found = found if found.keys() >= set(slide_ids) else None
        return cls(found, parse_given_mpp(mpp, slide_ids), tile_side)

    def fingerprint(self, slide_id: str, files: Files) -> str:
        """Of all that a slide's import rests on."""
        mpp = self.given_mpp.by_slide.get(slide_id), self.given_mpp.fallback
        return fingerprint(files.fingerprint, repr((self.slides is not None, mpp, self.tile_side)))

    def slide(self, slide_id: str) -> Path:
        slides = self.slides or {}
        require(slide_id in slides, f"No slide is named {slide_id}. Give --slides a folder that has them all.")
        return slides[slide_id]

    def place(self, slide_id: str, incoming: Incoming) -> Placed:
        """Opens the slide, where there is one and it can tell anything."""
        wants_slide = self.slides is not None and incoming.coords is not None
        with Slide(self.slide(slide_id)) if wants_slide else nullcontext() as slide:
            return self.place_on(slide_id, incoming, slide)

    def place_on(self, slide_id: str, incoming: Incoming, slide: Slide | None) -> Placed:
        geometry, coords, source = incoming.geometry, incoming.coords, "table"
        if coords is None:
            return Placed(None, Geometry())
        mpp = self.given_mpp.by_slide.get(slide_id) or geometry.level0_mpp
        if slide and not mpp:
            mpp, source = level0_mpp(slide.path, slide_id, slide.facts, self.given_mpp)
        elif slide_id not in self.given_mpp.by_slide:
            mpp, source = mpp or self.given_mpp.fallback or 0.0, "import"

        side = geometry.patch_size_level0
        if incoming.tool == "stamp":
            if not mpp:
                return Placed(None, geometry)
            coords = np.rint(coords / mpp).astype(np.int64)
            side = side or round(geometry.tile_size * geometry.requested_mpp / mpp)
        is_guess = not (side or self.tile_side)
        side = side or self.tile_side or clam.grid_step(coords)
        geometry = replace(geometry, patch_size_level0=side, level0_mpp=mpp)
        if mpp and side:
            geometry = geometry if geometry.tile_size else clam.with_nominal_scale(geometry)
            geometry = replace(geometry, mpp=mpp * side / geometry.tile_size)
        if slide:
            geometry = _on_slide(geometry, coords, slide, incoming.source)
        return Placed(coords, geometry, source, is_guess)


def _on_slide(geometry: Geometry, coords: np.ndarray, slide: Slide, source: Path) -> Geometry:
    stated_size = geometry.level0_width, geometry.level0_height
    level, side = geometry.patch_level, geometry.patch_size_level0
    require(
        stated_size in ((0, 0), slide.size)
        and level < len(slide.downsamples)
        and bool(((coords < slide.size) & (coords + max(side, 1) > 0)).all()),
        f"The tiles of {source} do not lie on {slide.path}. Give --slides the files that they were made from.",
    )
    size = geometry.patch_size
    if side and not (size and abs(size * slide.downsamples[level] / side - 1) < 0.02):
        level = best_level(slide.downsamples, side / geometry.tile_size)
        size = round(side / slide.downsamples[level])
    (width, height), (x, y) = slide.size, slide.facts.bounds_corner
    return replace(
        geometry, patch_size=size, patch_level=level, level0_width=width, level0_height=height, bounds_x=x, bounds_y=y
    )
