"""Tiling one slide: its scale, its tissue, its grid and its preview."""

import logging
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from wsimil.errors import WsimilError
from wsimil.settings import Segmentation, Tiling
from wsimil.slides.grid import tile_grid
from wsimil.slides.overview import read_overview
from wsimil.slides.preview import MIN_PREVIEW_SIDE, preview_jpeg
from wsimil.slides.resolution import GivenMpp, best_level, level0_mpp, tile_downsample
from wsimil.slides.slide import Slide
from wsimil.slides.tissue import mask_downsample, segment
from wsimil.store.atomic import write_bytes
from wsimil.store.fingerprint import slide_fingerprint
from wsimil.store.tiles import Geometry, TilesOrigin, write_tiles
from wsimil.store.work import Work, slide_file

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tiler:
    work: Work
    tiling: Tiling
    segmentation: Segmentation
    given_mpp: GivenMpp
    mpp_tolerance: float
    allow_upsampling: bool

    def tile(self, slide_id: str, path: Path) -> int:
        """Write a slide's tiles file and preview, and return its number of tiles."""
        fingerprint = slide_fingerprint(path)
        with Slide(path) as slide:
            mpp, mpp_source = level0_mpp(path, slide_id, slide.stated_mpp, slide.objective_power, self.given_mpp)
            geometry = self._geometry(slide, mpp)
            # One read serves both: a small slide's preview needs more detail than its mask.
            for_preview = 2 ** max(math.floor(math.log2(max(slide.size) / MIN_PREVIEW_SIDE)), 0)
            overview = read_overview(slide, min(for_preview, mask_downsample(mpp)))
        coarse = overview.reduced(max(round(mask_downsample(mpp) / overview.downsample), 1))
        tissue = segment(coarse.rgb, coarse.downsample, mpp, self.segmentation)
        side = geometry.patch_size_level0
        stride = max(round(side * (1 - self.tiling.overlap / self.tiling.size)), 1)
        coords = tile_grid(slide.size, side, stride, tissue.mask, tissue.downsample, self.segmentation.min_tissue)

        preview = self.work.preview(slide_id)
        write_bytes(preview, preview_jpeg(overview, tissue, coords, side))
        from_work = os.path.relpath(path.parent.resolve() / path.name, self.work.root.resolve())
        origin = TilesOrigin(str(path.absolute()), from_work, fingerprint, mpp_source, asdict(self.segmentation))
        write_tiles(slide_file(self.work.tiles, slide_id), coords, geometry, origin, tissue.pieces)
        if len(coords) == 0:
            log.warning("%s has no tile with tissue. See %s; for faint stain, lower --saturation.", path, preview)
        return len(coords)

    def side_level0(self, slide_mpp: float) -> int:
        return round(self.tiling.size * tile_downsample(slide_mpp, self.tiling, self.mpp_tolerance))

    def _geometry(self, slide: Slide, mpp: float) -> Geometry:
        side = self.side_level0(mpp)
        if side < self.tiling.size and not self.allow_upsampling:
            raise WsimilError(
                f"{slide.path} was scanned at {mpp:.3g} um/px, too coarse for tiles at {self.tiling.mpp:g}. "
                "Choose a lower --magnification, or pass --allow-upsampling."
            )
        level = best_level(slide.downsamples, side / self.tiling.size)
        return Geometry(
            patch_size=round(side / slide.downsamples[level]),
            patch_level=level,
            patch_size_level0=side,
            mpp=mpp * side / self.tiling.size,
            requested_mpp=self.tiling.mpp,
            tile_size=self.tiling.size,
            overlap=self.tiling.overlap,
            level0_mpp=mpp,
            level0_width=slide.size[0],
            level0_height=slide.size[1],
        )
