"""The user's own outlines or masks, in place of segmentation."""

import io
import math
from collections.abc import Collection, Mapping
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from PIL import Image

from wsimil import limits
from wsimil.errors import WsimilError, require
from wsimil.outlines.files import OUTLINE_EXTENSIONS, DrawnFile, files_by_slide, list_files
from wsimil.outlines.reading import TISSUE_ROLES, read_region
from wsimil.slides.slide import Slide
from wsimil.store.fingerprint import file_fingerprint, fingerprint

_MASK_EXTENSIONS = (".png", ".tif", ".tiff")
_ASPECT_TOLERANCE = 0.02


class Regions:
    def __init__(self, place: Path, slides: Mapping[str, Path], groups: Mapping[str, str] | None) -> None:
        require(place.exists(), f"{place} does not exist. Give --regions a folder with a file for each slide.")
        self._place, self._roles, self._groups = place, TISSUE_ROLES.with_given(groups), dict(groups or {})
        scans = {path.resolve() for path in slides.values()}
        files = list_files(place, OUTLINE_EXTENSIONS + _MASK_EXTENSIONS)
        self._files = files_by_slide([file for file in files if file.path.resolve() not in scans], slides)
        require(bool(self._files), f"{place} holds no outlines or mask named like any of the slides. Check --regions.")

    @property
    def slide_ids(self) -> Collection[str]:
        return self._files.keys()

    def fingerprint(self, slide_id: str) -> str:
        file = self._file(slide_id)
        is_large = file.name.lower().endswith((".tif", ".tiff")) and not file.member
        return fingerprint(file_fingerprint(file.path) if is_large else file.read(), repr(sorted(self._groups.items())))

    def mask(self, slide_id: str, slide: Slide, shape: tuple[int, int], downsample: float) -> np.ndarray:
        """uint8, 1 where tiles are wanted, with `downsample` level-0 pixels to each of its own."""
        file, mask = self._file(slide_id), np.zeros(shape, np.uint8)
        if file.name.lower().endswith(_MASK_EXTENSIONS):
            width, height = (max(round(length / downsample), 1) for length in slide.size)
            scaled = cv2.resize(_read_mask(file, slide.size, width), (width, height), interpolation=cv2.INTER_AREA)
            mask[:height, :width] = scaled[: shape[0], : shape[1]] > 127
            return mask
        region = read_region(file, self._roles, slide.facts.bounds_corner)
        require(
            region.is_empty or region.intersects(shapely.box(0, 0, *slide.size)),
            f"The outlines of {file} lie outside {slide.path}. They must be in its level-0 pixels.",
        )
        for part in shapely.get_parts(region) if not region.is_empty else ():
            left, top, right, bottom = (max(math.floor(edge / downsample), 0) for edge in part.bounds)
            box = mask[top : bottom + 1, left : right + 1]
            rows, columns = np.arange(box.shape[0])[:, None], np.arange(box.shape[1])
            shapely.prepare(part)
            box |= shapely.contains_xy(part, (columns + left + 0.5) * downsample, (rows + top + 0.5) * downsample)
        return mask

    def _file(self, slide_id: str) -> DrawnFile:
        require(
            slide_id in self._files,
            f"{self._place} has no file for {slide_id}. Add one, or tile that slide without --regions.",
        )
        return self._files[slide_id]


def _read_mask(file: DrawnFile, slide_size: tuple[int, int], wanted_width: int) -> np.ndarray:
    """uint8: 255 wherever the picture is neither black nor transparent."""
    too_large = f"{file} is over the limit of {limits.MASK_PIXELS:,} pixels. Save the mask smaller; any scale will do."
    try:
        if file.name.lower().endswith(".png"):
            with Image.open(io.BytesIO(file.read()), formats=["PNG"]) as image:
                require(image.width * image.height <= limits.MASK_PIXELS, too_large)
                pixels = np.asarray(image if image.mode in ("1", "L", "I;16") else image.convert("RGBA"))
        else:
            with tifffile.TiffFile(io.BytesIO(file.read()) if file.member else file.path) as tiff:
                levels = [level.keyframe for level in tiff.series[0].levels]
                page = next((page for page in reversed(levels) if page.imagewidth >= wanted_width), levels[0])
                require(page.imagewidth * page.imagelength <= limits.MASK_PIXELS, too_large)
                pixels = page.asarray()
    except Image.DecompressionBombError as error:
        raise WsimilError(too_large) from error
    except (OSError, ValueError, IndexError, RuntimeError) as error:
        raise WsimilError(f"{file} is not a readable mask ({error}). Save it as PNG.") from error
    marked = pixels != 0
    if marked.ndim == 3:
        marked = marked[..., :3].any(-1) & marked[..., 3:].all(-1)
    height, width = marked.shape
    require(
        abs(width * slide_size[1] / slide_size[0] - height) <= 2 + _ASPECT_TOLERANCE * height,
        f"{file} is {width} x {height}, not the shape of its slide ({slide_size[0]} x {slide_size[1]}). "
        "A mask must cover the whole slide.",
    )
    return marked.astype(np.uint8) * 255
