"""Finding slide files."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.names import SLIDE_EXTENSIONS, slide_id_of

log = logging.getLogger(__name__)


def find_slides(places: Iterable[Path]) -> dict[str, Path]:
    """The slides among these files and in these folders, by id."""
    places = list(places)
    for place in places:
        require(place.exists(), f"{place} does not exist. Name the slides, or the folder that holds them.")
    paths = (path for place in places for path in (_slides_in(place, set()) if place.is_dir() else [place]))
    slides = by_slide_id((slide_id_of(path.name), path) for path in paths)
    require(bool(slides), f"No slides in {listing(places)}. wsimil looks for {', '.join(SLIDE_EXTENSIONS[2:])}.")
    return slides


def by_slide_id(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """In order of id. Two files with one id are refused."""
    found: dict[str, Path] = {}
    for slide_id, path in files:
        first = found.setdefault(slide_id, path)
        if first.resolve() != path.resolve():
            raise WsimilError(f"{first} and {path} would both have the id {slide_id}. Rename one of them.")
    return dict(sorted(found.items()))


def _slides_in(folder: Path, visited: set[Path]) -> Iterator[Path]:
    # Cohorts are often folders of links, so links are followed; `visited` ends their loops.
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except PermissionError:
        log.warning("%s may not be read, so any slides in it are left out.", folder)
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _slides_in(Path(entry.path), visited)
        elif entry.name.lower().endswith(SLIDE_EXTENSIONS):
            yield Path(entry.path)
