"""A folder of annotation files, by slide."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from wsimil import camelyon16
from wsimil.errors import listing, require
from wsimil.names import slide_matcher
from wsimil.outlines.files import OUTLINE_EXTENSIONS, DrawnFile, files_by_slide, list_files
from wsimil.outlines.reading import TUMOUR_ROLES, read_region
from wsimil.settings import DEFAULT_ANNOTATIONS
from wsimil.store.fingerprint import Fingerprint
from wsimil.store.work import PathLike

if TYPE_CHECKING:  # it brings scipy, which takes longer to load than a heatmap takes to draw
    from wsimil.metrics.froc import Lesions


class OnTiles(NamedTuple):
    is_tumour: np.ndarray
    lesions: Lesions | None
    uncovered: float  # the tumour's area outside every tile, in level-0 pixels


class Annotations:
    """Each file is read, and laid over its slide's tiles, once, however many models and runs were tested on them."""

    def __init__(self, folder: Path, groups: Mapping[str, str] | None, partly_annotated: Sequence[str] | None) -> None:
        require(folder.exists(), f"{folder} is not a folder. Give --annotations the folder of XML or GeoJSON files.")
        self.folder, self._roles, self._partly_annotated = folder, TUMOUR_ROLES.with_given(groups), partly_annotated
        self._files = list_files(folder, OUTLINE_EXTENSIONS)
        self._read: dict[tuple[DrawnFile, tuple[int, int]], shapely.Geometry] = {}
        self.on_tiles: dict[tuple[DrawnFile, str], OnTiles] = {}  # by file and tile grid

    def files(self, slide_ids: Collection[str]) -> dict[str, DrawnFile]:
        return files_by_slide(self._files, slide_ids)

    def tumour(self, file: DrawnFile, bounds_corner: tuple[int, int] = (0, 0)) -> shapely.Geometry:
        if (file, bounds_corner) not in self._read:
            self._read[file, bounds_corner] = read_region(file, self._roles, bounds_corner)
        return self._read[file, bounds_corner]

    def partly_annotated(self, slide_ids: Collection[str]) -> set[str]:
        """Those on which a tile outside the outlines may be tumour too."""
        if self._partly_annotated is None:
            return set(camelyon16.partly_annotated(slide_ids))
        named = set(map(slide_matcher([*slide_ids, "none"]), self._partly_annotated)) - {"none"}
        unknown = named - {*slide_ids, *self.files(named)}
        require(not unknown, f"--partly-annotated {listing(sorted(unknown))} names no annotated slide. Check the id.")
        return named

    def fingerprint(self, slide_ids: Collection[str]) -> str:
        content = Fingerprint()
        for slide_id, file in sorted(self.files(slide_ids).items()):
            content.add(slide_id, file.read())
        return str(content)


def find_annotations(
    folder: PathLike | None, groups: Mapping[str, str] | None = None, partly_annotated: Sequence[str] | None = None
) -> Annotations | None:
    """The named folder, or the default one if it is there."""
    if folder is None and not Path(DEFAULT_ANNOTATIONS).is_dir():
        return None
    return Annotations(Path(DEFAULT_ANNOTATIONS if folder is None else folder), groups, partly_annotated)
