"""Tiling one slide: its scale, its tissue, its grid and its preview."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wsimil.errors import WsimilError
from wsimil.names import require_utf8_id
from wsimil.progress import Advance
from wsimil.settings import Segmentation, Tiling
from wsimil.slides.close_look import shows_cells
from wsimil.slides.grid import tile_grid
from wsimil.slides.overview import Overview, read_overview
from wsimil.slides.parts import slide_fingerprint
from wsimil.slides.preview import preview_downsample, preview_jpeg
from wsimil.slides.resolution import GivenMpp, best_level, level0_mpp, tile_downsample
from wsimil.slides.slide import Slide
from wsimil.slides.tissue import Tissue, as_tissue, mask_downsample, segment
from wsimil.store.atomic import write_bytes
from wsimil.store.tiles import Geometry, TilesOrigin, write_tiles
from wsimil.store.work import Work, slide_file

if TYPE_CHECKING:
    from wsimil.slides.regions import Regions

log = logging.getLogger(__name__)

_FOR_MORE_TISSUE = "for faint stain, lower --saturation, and for small fragments, --min-area"


@dataclass(frozen=True)
class Tiler:
    work: Work
    tiling: Tiling
    segmentation: Segmentation
    given_mpp: GivenMpp
    mpp_tolerance: float
    allow_upsampling: bool
    regions: Regions | None = None

    def tile(self, slide_id: str, path: Path, advance: Advance) -> int:
        """Write a slide's tiles file and preview, and return its number of tiles."""
        require_utf8_id(slide_id, path)
        segmentation, min_tissue = asdict(self.segmentation), self.segmentation.min_tissue
        if self.regions:
            segmentation = {"regions": self.regions.fingerprint(slide_id), "min_tissue": min_tissue}
        with Slide(path) as slide:
            fingerprint = slide_fingerprint(path)
            mpp, mpp_source = level0_mpp(path, slide_id, slide.facts, self.given_mpp)
            geometry = self._geometry(slide, mpp)
            # One read serves both: a small slide's preview needs more detail than its mask.
            for_mask = mask_downsample(mpp, slide.size)
            overview = read_overview(slide, min(preview_downsample(slide.size), for_mask), lambda: advance(0))
            tissue = self._tissue(slide_id, slide, mpp, overview, max(round(for_mask / overview.downsample), 1))
        side = geometry.patch_size_level0
        stride = max(round(side * (1 - self.tiling.overlap / self.tiling.size)), 1)
        coords = tile_grid(slide.size, side, stride, tissue.mask, tissue.downsample, min_tissue)

        preview = self.work.preview(slide_id)
        write_bytes(preview, preview_jpeg(overview, tissue.pieces, coords, side))
        shares = {
            "ink": tissue.ink / max(tissue.stained, 1),
            "untiled": tissue.crumbs / max(tissue.stained, 1),
            "filled": len(coords) * stride**2 / math.prod(slide.size),
            "unread": sum(side**2 for _, _, side in overview.unread) / math.prod(slide.size),
        }
        in_full, from_work = self.work.slide_paths(path)
        origin = TilesOrigin(in_full, from_work, fingerprint, mpp_source, segmentation, self.mpp_tolerance, shares)
        write_tiles(slide_file(self.work.tiles, slide_id), coords, geometry, origin, tissue.pieces)
        if min(slide.size) < side:
            log.warning("%s is %d x %d pixels, smaller than one tile of %d, and so has none.", path, *slide.size, side)
        elif len(coords) == 0:
            log.warning("%s has no tile with tissue. See %s; %s.", path, preview, _FOR_MORE_TISSUE)
        return len(coords)

    def _tissue(self, slide_id: str, slide: Slide, mpp: float, overview: Overview, reduction: int) -> Tissue:
        coarse = overview.reduced(reduction)
        scale = coarse.downsample
        if self.regions:
            return as_tissue(self.regions.mask(slide_id, slide, coarse.rgb.shape[:2], scale), scale)
        tissue = segment(
            coarse.rgb, scale, mpp, self.segmentation, lambda at: shows_cells(slide, mpp, (at + 0.5) * scale)
        )
        # What could not be read may be tissue. It is tiled, so that `extract` counts it as damage.
        for x, y, side in overview.unread:
            rows, columns = (slice(int(start / scale), math.ceil((start + side) / scale)) for start in (y, x))
            tissue.mask[rows, columns] = 1
        return tissue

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
            bounds_x=slide.facts.bounds_corner[0],
            bounds_y=slide.facts.bounds_corner[1],
        )
