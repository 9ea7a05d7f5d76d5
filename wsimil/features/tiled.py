"""A work folder's tile files, and the slides that they were made from."""

import copy
from pathlib import Path
from typing import Self

from wsimil.errors import WsimilError, listing, require
from wsimil.slides.discovery import find_slides
from wsimil.slides.parts import slide_fingerprint
from wsimil.store.hdf5 import if_readable
from wsimil.store.tiles import TilesHeader, read_tiles_header
from wsimil.store.work import Work, slide_files


class TiledSlides:
    def __init__(self, work: Work, moved_to: Path | None, only: dict[str, Path] | None = None) -> None:
        """With `only`, just those slides, which are at those paths."""
        self.files = {key: path for key, path in slide_files(work.tiles).items() if only is None or key in only}
        require(bool(self.files), f"{work.root} holds no tiles. Run `wsimil tile` first, or pass --work.")
        self.headers = {slide_id: if_readable(read_tiles_header, path) for slide_id, path in self.files.items()}
        one_of_each = {header.geometry.tiling: self.files[key].name for key, header in self.headers.items() if header}
        require(
            len(one_of_each) <= 1,
            f"{work.tiles} mixes tile sizes or scales, as in {listing(one_of_each.values())}. "
            "Run `wsimil tile --overwrite` on all of its slides, or remove the odd files.",
        )
        self.tiling = next(iter(one_of_each), None)
        self._work, self._moved = work, only if moved_to is None else find_slides([moved_to], work.folders)

    def only(self, slide_id: str) -> Self:
        """Small enough to be sent to a worker with each slide."""
        one = copy.copy(self)
        one.files, one.headers = {slide_id: self.files[slide_id]}, {slide_id: self.headers[slide_id]}
        if self._moved:
            one._moved = {slide_id: self._moved[slide_id]} if slide_id in self._moved else {}
        return one

    def slide(self, slide_id: str, tiles: TilesHeader) -> Path:
        """The very file that was tiled: coordinates mean nothing on another."""
        origin = tiles.origin
        if self._moved is None:
            places = self._work.slide_places(origin)
            missing = f"{origin.slide_path} is no longer there. Pass --slides with the folder that holds it now."
        else:
            places = [self._moved[slide_id]] if slide_id in self._moved else []
            missing = f"--slides holds no slide named {Path(origin.slide_path).name}. Give a folder that has them all."
        present = [path for path in places if path.is_file()]
        require(bool(present), missing)
        for path in present:
            if slide_fingerprint(path) == origin.slide_fingerprint:
                return path
        raise WsimilError(f"{present[-1]} has changed since it was tiled. Run `wsimil tile` again.")
