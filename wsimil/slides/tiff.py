"""The JPEG tiles that a TIFF stores, found with tifffile and decoded without OpenSlide."""

from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import simplejpeg
import tifffile

from wsimil import limits
from wsimil.errors import WsimilError, require
from wsimil.slides.formats.contract import require_size

_START_OF_IMAGE = b"\xff\xd8"
# A TIFF states its colour space outside the JPEG stream. An Adobe marker, whose last byte is the space, tells libjpeg.
_ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_ADOBE_SPACES = {tifffile.PHOTOMETRIC.RGB: b"\x00", tifffile.PHOTOMETRIC.YCBCR: b"\x01"}
_OPENSLIDE_CODECS = {
    tifffile.COMPRESSION[name] for name in ("NONE", "JPEG", "LZW", "PACKBITS", "DEFLATE", "ADOBE_DEFLATE", "ZSTD")
}
_APERIO_JPEG_2000 = {33003, 33005}  # which OpenSlide decodes only in Aperio's own files


@dataclass(frozen=True)
class JpegPage:
    """One tiled, JPEG-compressed image of a TIFF. `offsets` and `lengths` have a row per row of tiles."""

    size: tuple[int, int]
    tile_size: tuple[int, int]
    offsets: np.ndarray
    lengths: np.ndarray
    preamble: bytes

    def cropped(self, size: tuple[int, int]) -> JpegPage | None:
        return replace(self, size=size) if size[0] <= self.size[0] and size[1] <= self.size[1] else None

    def stream(self, file: BinaryIO, row: int, column: int) -> bytes:
        """One stored tile as a JPEG file of its own."""
        file.seek(self.offsets.item(row, column) + len(_START_OF_IMAGE))
        return self.preamble + file.read(max(self.lengths.item(row, column) - len(_START_OF_IMAGE), 0))

    def decode(self, file: BinaryIO, row: int, column: int, reduction: int) -> np.ndarray:
        """One stored tile as RGB, `reduction` (1, 2, 4 or 8) times smaller. Raises ValueError if it is damaged."""
        stream = self.stream(file, row, column)
        width, height = self.tile_size[0] // reduction, self.tile_size[1] // reduction
        # With a buffer of the right size, a stream that declares a vast image is refused instead of allocated.
        pixels = np.empty((height, width, 3), np.uint8)
        decoded = simplejpeg.decode_jpeg(stream, min_width=width, min_height=height, buffer=pixels)
        if decoded.shape != pixels.shape:
            raise ValueError("its size is not the one that the file declares")
        return pixels


@dataclass(frozen=True)
class TiffSurvey:
    jpeg_pages: list[JpegPage] = field(default_factory=list)  # those that can be decoded directly
    needs_tifffile: bool = False  # unless it turns out to be in a scanner's own format, other than Aperio's


def survey_tiff(path: Path) -> TiffSurvey:
    """Refuses a file whose pixels run past its end."""
    if path.suffix.lower() not in (".svs", ".tif", ".tiff"):
        return TiffSurvey()
    try:
        with tifffile.TiffFile(path) as tiff:
            pages = [page.aspage() for page in islice(tiff.pages, limits.TIFF_PAGES + 1)]
            first = pages[0]
            pages += [level.aspage() for level in islice(first.pages or (), limits.TIFF_PAGES)]  # OME's pyramid
            require(
                len(pages) <= limits.TIFF_PAGES,
                f"{path} holds over the limit of {limits.TIFF_PAGES:,} images. Save the slide alone.",
            )
            found = [_jpeg_page(page, tiff.filehandle.size, path) for page in pages]
            return TiffSurvey([page for page in found if page], not _suits_openslide(pages))
    except WsimilError, OSError:
        raise
    except Exception:  # tifffile passes on whatever a broken tag makes its parser raise
        return TiffSurvey()  # OpenSlide has the last word on what is a slide


def _suits_openslide(pages: list[tifffile.TiffPage]) -> bool:
    """It makes a picture of any tiled TIFF: from the high bytes of 16-bit samples, or the first of many channels."""
    first, space = pages[0], tifffile.PHOTOMETRIC
    has_alpha = first.samplesperpixel == 4 and first.extrasamples != (tifffile.EXTRASAMPLE.UNSPECIFIED,)
    is_rgb = first.photometric in (space.RGB, space.YCBCR) and (first.samplesperpixel == 3 or has_alpha)
    is_cmyk = first.photometric == space.SEPARATED and first.samplesperpixel == 4
    is_aperio = first.description.startswith("Aperio")  # OpenSlide's own test
    codecs = _OPENSLIDE_CODECS | (_APERIO_JPEG_2000 if is_aperio else set())
    return (
        first.is_tiled
        and first.bitspersample == 8
        and (is_rgb or is_cmyk)
        and all(page.compression in codecs for page in pages if page.is_tiled)
        and (is_aperio or not (first.is_ome or first.subifds))
    )


def _jpeg_page(page: tifffile.TiffPage, file_size: int, path: Path) -> JpegPage | None:
    if page.is_tiled:
        require_size(path, (page.imagewidth, page.imagelength), (page.tilewidth, page.tilelength))
    offsets, lengths = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
    needed = int((offsets + lengths).max(initial=0))
    if needed > file_size:
        raise WsimilError(
            f"{path} is truncated: it has {file_size:,} bytes of at least {needed:,}. Copy or download it again."
        )
    plain_colour = page.samplesperpixel == 3 and page.bitspersample == 8 and page.planarconfig == 1
    space = _ADOBE_SPACES.get(page.photometric)  # type: ignore[call-overload]
    if not (page.is_tiled and page.compression == tifffile.COMPRESSION.JPEG and plain_colour and space):
        return None
    shape = (-(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth))
    shared_tables = (page.jpegtables or b"")[2:-2]  # less their own start and end markers
    return JpegPage(
        (page.imagewidth, page.imagelength),
        (page.tilewidth, page.tilelength),
        offsets.reshape(shape),
        lengths.reshape(shape),
        _START_OF_IMAGE + _ADOBE_MARKER + space + shared_tables,
    )
