"""An open slide: its geometry, its metadata and its reference pixels."""

import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from wsimil.errors import WsimilError
from wsimil.slides.formats.contract import SlideFacts
from wsimil.slides.parts import require_whole
from wsimil.slides.process import ReaderDiedError, ReaderProcess
from wsimil.slides.tiff import JpegPage, survey_tiff

# For these, a level is a TIFF page as it is stored. Other makes overlap or stitch their tiles.
_PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff", "tiff")


class Slide:
    """Any thread may read it. Each that does so at the same moment gets a reader process of its own."""

    def __init__(self, path: Path) -> None:
        require_whole(path)
        self.path, self._tiff = path, survey_tiff(path)
        self._readers: list[ReaderProcess] = []  # those that have this slide open and are not in use
        self._closed = False
        try:
            self.facts: SlideFacts = self._call("open")
        except BaseException:
            self.close()
            raise
        self.level_sizes, self.downsamples = self.facts.level_sizes, self.facts.downsamples
        self.size = self.level_sizes[0]
        # A second process would decode all of it again.
        self._turn = threading.Lock() if self.facts.decoded_whole else nullcontext()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._readers.pop().give_back()

    @property
    def library_version(self) -> str:
        """OpenSlide's."""
        return str(self._call("version"))

    def jpeg_page(self, level: int) -> JpegPage | None:
        """The TIFF page behind a level, where there is no doubt which it is."""
        pages = self._tiff.jpeg_pages
        if self.facts.vendor == "philips":  # its pages are padded to whole tiles, and are its levels in order
            return pages[level].cropped(self.level_sizes[level]) if len(pages) == len(self.level_sizes) else None
        pages = [page for page in pages if page.size == self.level_sizes[level]]
        return pages[0] if len(pages) == 1 and self.facts.vendor in _PLAIN_TIFF_VENDORS else None

    def read(self, corner: tuple[int, int], level: int, side: int, resize: tuple[int, str] | None = None) -> np.ndarray:
        """A square of `side` level pixels whose top-left `corner` is in level-0 pixels, as RGB.

        `resize` is a side and the name of a PIL filter. Raises DamagedTileError if part of it cannot be decoded.
        """
        new_side, filter_name = resize or (side, "nearest")
        with self._turn:
            pixels = self._call("read", corner, level, side, new_side, filter_name)
        return np.frombuffer(pixels, np.uint8).reshape(new_side, new_side, 3)

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return self._call_once(method, *arguments)
        except ReaderDiedError:
            pass  # something else may have killed or suspended it, so the slide gets a second chance
        try:
            return self._call_once(method, *arguments, fresh=True)
        except ReaderDiedError as error:
            raise WsimilError(
                f"The reader of {self.path} {error}, twice. Copy the slide again, or convert it to a tiled TIFF."
            ) from error

    def _call_once(self, method: str, *arguments: object, fresh: bool = False) -> Any:
        reader = None
        with suppress(IndexError):
            reader = None if fresh else self._readers.pop()
        if reader is None:
            reader = ReaderProcess() if fresh else ReaderProcess.take()
            try:
                facts = reader.call("open", self.path.absolute(), self._tiff.needs_tifffile)
            except WsimilError, OSError:
                reader.give_back()
                raise
        try:
            return facts if method == "open" else reader.call(method, *arguments)
        finally:
            if reader.is_alive:
                self._readers.append(reader)
            if self._closed:  # while this thread was reading
                self.close()
