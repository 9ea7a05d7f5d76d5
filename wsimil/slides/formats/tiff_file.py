"""Through tifffile: OME-TIFF, and TIFF without tiles or with a codec such as WebP.

OpenSlide refuses the latter. Of the former it sees neither the pyramid nor the pixel size, and it takes a first
channel for a grey picture.
"""

import math
import re
from collections import OrderedDict
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import tifffile
from defusedxml import ElementTree
from PIL import Image

from wsimil.errors import WsimilError, require
from wsimil.slides.formats.contract import (
    BACKGROUND,
    DamagedTileError,
    SlideFacts,
    not_colour,
    require_size,
    unreadable,
)
from wsimil.slides.formats.spans import spans

_UM_PER_OME_UNIT = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_COLOUR_SPACES = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR, tifffile.PHOTOMETRIC.MINISBLACK)
_JPEG_CODES = (6, 7, 33007, 34892)  # the compressions that tifffile hands to libjpeg
_CACHE_BYTES = 128 << 20
_Plane = tifffile.TiffPage | tifffile.TiffFrame


class TiffFile:
    def __init__(self, path: Path) -> None:
        self._cache: OrderedDict[tuple[int, int], np.ndarray] = OrderedDict()
        try:
            self._open(path)
        except WsimilError, OSError:
            raise
        except Exception as error:  # tifffile passes on whatever a broken tag makes its parser raise
            raise unreadable(path, error) from error

    def _open(self, path: Path) -> None:
        self._tiff = tifffile.TiffFile(path)
        # tifffile also lists the images of other files that OME's XML names.
        own = [each for each in self._tiff.series if any(map(self._holds, each.pages))]
        series = max(own, key=lambda each: each.keyframe.imagewidth)  # labels and thumbnails may come first
        mpp = self._ome_mpp(series.keyframe) or _aperio_mpp(series.keyframe) or _resolution_mpp(series.keyframe)
        self._levels = [[plane for plane in level.pages if plane is not None] for level in series.levels]
        require(
            all(map(self._holds, self._levels[0])),
            f"{path} keeps some of its channels in other files. Convert it to a single OME-TIFF.",
        )
        first, channels = series.keyframe, series.sizes.get("C", 1)
        _require_colour(path, first, channels)
        if len(series.pages) != channels:
            raise not_colour(path, "a stack of several images")
        if any(len(planes) != channels for planes in self._levels):
            raise unreadable(path, "one of its channels is missing")
        self._pages = [level.keyframe for level in series.levels]  # which describe all of a level's planes
        sizes = tuple((page.imagewidth, page.imagelength) for page in self._pages)
        for page, planes, size in zip(self._pages, self._levels, sizes, strict=True):
            require_size(path, size, (page.tilewidth, page.tilelength) if page.is_tiled else None)
            _require_decoder(path, page)
            if not all(_lists_every_segment(page, plane) for plane in planes):
                raise unreadable(path, "its tags do not say where all of its pixels are")
        # Writers halve and round, so the ratio of the sizes is only near the true downsample.
        ratios = [(sizes[0][0] / width + sizes[0][1] / height) / 2 for width, height in sizes]
        downsamples = tuple(float(round(ratio) if abs(round(ratio) / ratio - 1) < 0.02 else ratio) for ratio in ratios)
        whole = not first.is_tiled and first.rowsperstrip * first.imagewidth * 3 > _CACHE_BYTES
        self.facts = SlideFacts("tifffile", "tiff", sizes, downsamples, mpp, decoded_whole=whole)

    def read(self, corner: tuple[int, int], level: int, side: int) -> Image.Image:
        planes, (width, height) = self._levels[level], self.facts.level_sizes[level]
        page = self._pages[level]
        tile_width, tile_height = (page.tilewidth, page.tilelength) if page.is_tiled else (width, page.rowsperstrip)
        across, down = -(-width // tile_width), -(-height // tile_height)
        # Colours are interleaved, or apart within one page, or on a page each.
        layers = [(plane, n * across * down) for plane in planes for n in range(page.shaped[0])]
        square = np.full((side, side, len(layers) * page.shaped[-1]), BACKGROUND, np.uint8)
        x, y = (round(position / self.facts.downsamples[level]) for position in corner)
        for row, source_rows, target_rows in spans(y, side, tile_height, height):
            for column, source_columns, target_columns in spans(x, side, tile_width, width):
                for channel, (plane, first) in enumerate(layers):
                    if (pixels := self._segment(page, plane, first + row * across + column)) is not None:
                        channels = slice(channel, channel + pixels.shape[-1])
                        square[target_rows, target_columns, channels] = pixels[source_rows, source_columns]
        if page.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,):  # which is not alpha
            square = square[..., :3]
        is_ycbcr = page.photometric == tifffile.PHOTOMETRIC.YCBCR and page.compression not in _JPEG_CODES
        if is_ycbcr:  # only libjpeg converts it by itself
            return Image.frombytes("YCbCr", (side, side), square.tobytes()).convert("RGB")
        return Image.fromarray(square)

    def _segment(self, page: tifffile.TiffPage, plane: _Plane, index: int) -> np.ndarray | None:
        """A stored tile or strip, (height, width, samples); None if the file leaves it out."""
        key = id(plane), index
        if key not in self._cache:
            if not plane.databytecounts[index]:
                return None
            file = plane.parent.filehandle
            file.seek(plane.dataoffsets[index])
            stored = file.read(plane.databytecounts[index])
            try:
                decoded = page.decode(stored, index, jpegtables=plane.jpegtables, jpegheader=page.jpegheader)[0]
            except (RuntimeError, ValueError) as error:  # imagecodecs' errors are RuntimeErrors
                raise DamagedTileError(str(error)) from error
            self._cache[key] = np.asarray(decoded)[0]
            # Three at least, lest an image with one strip per colour be decoded again for each square.
            while len(self._cache) > max(_CACHE_BYTES // self._cache[key].nbytes, 3):
                self._cache.popitem(last=False)
        self._cache.move_to_end(key)
        return self._cache[key]

    def _holds(self, plane: _Plane | None) -> bool:
        return plane is not None and plane.parent is self._tiff

    def _ome_mpp(self, page: tifffile.TiffPage) -> tuple[float, float] | None:
        if not self._tiff.ome_metadata:
            return None
        root = ElementTree.fromstring(self._tiff.ome_metadata)

        def is_in_this_file(pixels: Element) -> bool:
            files = (data.find("{*}UUID") for data in pixels.findall("{*}TiffData"))
            return any(
                file is None or file.text == root.get("UUID") or file.get("FileName") == self._tiff.filename
                for file in files
            )

        # A series' number is not its image's: tifffile passes over images without pixels.
        as_wide = root.findall(f"{{*}}Image/{{*}}Pixels[@SizeX='{page.imagewidth}']")
        if (pixels := max(as_wide, key=is_in_this_file, default=None)) is None:
            return None
        across, down = (
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * _UM_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        return (across, down or across) if across else None


def _require_colour(path: Path, page: tifffile.TiffPage, channels: int) -> None:
    if page.photometric not in _COLOUR_SPACES:
        space = getattr(page.photometric, "name", "unknown")
        raise not_colour(path, "CMYK" if space == "SEPARATED" else f"in {space} colours")
    layouts = [(1, 3), (3, 1)]
    if page.photometric != tifffile.PHOTOMETRIC.MINISBLACK:  # where a fourth sample is a stain, and not alpha
        layouts.append((1, 4))
    if page.dtype != np.uint8 or (channels, page.samplesperpixel) not in layouts:
        colours = channels * page.samplesperpixel
        raise not_colour(path, f"{page.bitspersample}-bit {f'with {colours} channels' if colours > 1 else 'greyscale'}")


def _require_decoder(path: Path, page: tifffile.TiffPage) -> None:
    """Or else each tile would be taken for damaged."""
    codec = getattr(page.compression, "name", f"codec {page.compression}")
    fix = "which wsimil cannot decode. Convert it to a tiled TIFF with JPEG compression."
    require(page.compression in tifffile.TIFF.DECOMPRESSORS, f"{path} is compressed with {codec}, {fix}")
    require(
        page.compression in _JPEG_CODES or not page.is_subsampled,
        f"{path} has subsampled colours in {codec}, {fix}",
    )


def _lists_every_segment(page: tifffile.TiffPage, plane: _Plane) -> bool:
    offsets, lengths = plane.dataoffsets, plane.databytecounts
    are_whole = all(isinstance(number, int) for number in (*page.shaped, *page.chunks, *offsets, *lengths))
    is_arranged = page.planarconfig in tuple(tifffile.PLANARCONFIG)
    return are_whole and is_arranged and 0 < math.prod(page.chunked) <= min(len(offsets), len(lengths))


def _aperio_mpp(page: tifffile.TiffPage) -> tuple[float, float] | None:
    stated = page.is_svs and re.search(r"\|\s*MPP\s*=\s*(\d*\.?\d+)\s*(\||$)", page.description)
    return (float(stated[1]),) * 2 if stated else None


def _resolution_mpp(page: tifffile.TiffPage) -> tuple[float | None, float | None]:
    if "XResolution" not in page.tags or page.resolutionunit == tifffile.RESUNIT.NONE:
        return None, None
    across, down = (1 / count if count else None for count in page.get_resolution(tifffile.RESUNIT.MICROMETER))
    return across, down
