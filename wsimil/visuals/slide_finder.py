"""The slide behind a slide id, where it is still to be had. Pictures make do without it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from wsimil.slides.discovery import default_slides, find_slides
from wsimil.slides.parts import slide_fingerprint
from wsimil.slides.slide import Slide
from wsimil.store.hdf5 import if_readable
from wsimil.store.predictions import SlidePrediction
from wsimil.store.tiles import TilesHeader, read_tiles_header
from wsimil.store.work import PathLike, Work, slide_files


class SlideFinder:
    """Where it was tiled; else in the named folder of slides, or the default one."""

    def __init__(self, work: Work, folder: PathLike | None = None) -> None:
        self._work, self.tile_files = work, slide_files(work.tiles)
        self._named = None if folder is None else find_slides([Path(folder)], work.folders)

    def tiles(self, slide_id: str) -> TilesHeader | None:
        return if_readable(read_tiles_header, self.tile_files[slide_id]) if slide_id in self.tile_files else None

    def path(self, slide_id: str, fingerprint: str) -> Path | None:
        """Scores over another file would mislead. Imports have no `fingerprint`, and go by the name."""
        for path in self._places(slide_id):
            if path.is_file() and (not fingerprint or slide_fingerprint(path) == fingerprint):
                return path
        return None

    @contextmanager
    def opened(self, tested: SlidePrediction) -> Iterator[Slide | None]:
        if path := self.path(tested.slide_id, tested.slide_fingerprint):
            with Slide(path) as slide:
                yield slide
        else:
            yield None

    def _places(self, slide_id: str) -> Iterator[Path]:
        if header := self.tiles(slide_id):
            yield from self._work.slide_places(header.origin)
        if slide_id in (by_name := self._in_default_folder if self._named is None else self._named):
            yield by_name[slide_id]

    @cached_property
    def _in_default_folder(self) -> dict[str, Path]:
        return default_slides(self._work.folders)
