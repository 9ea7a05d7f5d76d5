"""Finding slide files."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from wsimil.errors import WsimilError, counted, listing, require
from wsimil.names import IMAGE_EXTENSIONS, SLIDE_EXTENSIONS, slide_id_of
from wsimil.settings import DEFAULT_SLIDES
from wsimil.slides.parts import dicom_slides
from wsimil.store.work import output_folders_in

log = logging.getLogger(__name__)

Found = tuple[str, Path]

_SIDE_WORDS = "masks?|tissue|evaluation|thumb(nail)?|label|macro|map|preview|overview|(attention|contribution).*"
_SIDE_FILE = re.compile(rf"(.+?)([-_. ]+({_SIDE_WORDS}))+", re.IGNORECASE)


def find_slides(places: Iterable[Path], leave_out: Iterable[Path] = (), may_be_none: bool = False) -> dict[str, Path]:
    """The slides among these files and in these folders, by id. Folders to `leave_out` are not searched."""
    places, visited = list(places), {folder.resolve() for folder in leave_out}
    for place in places:
        require(place.exists(), f"{place} does not exist. Name the slides, or the folder that holds them.")
    named = [_named_slide(place) for place in places if not place.is_dir()]
    visited -= {place.resolve() for place in places}
    searched = [slide for place in places if place.is_dir() for slide in _slides_in(place, visited)]
    slides = by_slide_id([*named, *_without_side_files(searched)])
    require(
        bool(slides) or may_be_none,
        f"No slides in {listing(places)}. wsimil looks for {', '.join(SLIDE_EXTENSIONS)}.",
    )
    return slides


def default_slides(leave_out: Iterable[Path]) -> dict[str, Path]:
    """Those in the default folder, which may be empty or missing."""
    return find_slides(filter(Path.is_dir, [Path(DEFAULT_SLIDES)]), leave_out, may_be_none=True)


def by_slide_id(files: Iterable[Found]) -> dict[str, Path]:
    """In order of id. Two files with one id are refused."""
    found: dict[str, Path] = {}
    for slide_id, path in files:
        first = found.setdefault(slide_id, path)
        if first != path and first.resolve() != path.resolve():
            raise WsimilError(f"{first} and {path} would both have the id {slide_id}. Rename one of them.")
    return dict(sorted(found.items()))


def _slides_in(folder: Path, visited: set[Path]) -> Iterator[Found]:
    # Cohorts are often folders of links, so links are followed; `visited` ends their loops.
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        entries = sorted((entry for entry in os.scandir(folder) if entry.name[0] != "."), key=lambda entry: entry.name)
    except PermissionError:
        log.warning("%s may not be read, so any slides in it are left out.", folder)
        return
    names = {entry.name.lower() for entry in entries}
    # Hamamatsu's VMS keeps a slide's pixels in JPEG files beside it.
    not_slides = (".dcm", *(IMAGE_EXTENSIONS if any(name.endswith((".vms", ".vmu")) for name in names) else ()))
    outputs = output_folders_in(folder)
    for entry in entries:
        name = entry.name.lower()
        if entry.is_dir():
            if f"{name}.mrxs" not in names and Path(entry.path) not in outputs:
                yield from _slides_in(Path(entry.path), visited)
        elif name.endswith(SLIDE_EXTENSIONS) and not name.endswith(not_slides):
            yield slide_id_of(entry.name), Path(entry.path)
    if any(name.endswith(".dcm") for name in names):
        yield from (slide for slide, _ in _dicom_in(folder))


def _named_slide(path: Path) -> Found:
    series = _dicom_in(path.parent) if path.suffix.lower() == ".dcm" else []
    return next((slide for slide, files in series if path in files), (slide_id_of(path.name), path))


def _dicom_in(folder: Path) -> list[tuple[Found, list[Path]]]:
    """Scanners give every slide's files the same few names, so a slide alone in a folder is named after the folder."""
    slides, own_name = dicom_slides(folder), Path(os.path.abspath(folder)).name  # noqa: PTH100, a link keeps its name
    return [((slide_id_of(own_name if len(slides) == 1 else files[0].name), files[0]), files) for files in slides]


def _without_side_files(found: list[Found]) -> list[Found]:
    """`a.jpg`, `a_label.png` and `a_mask.tif` belong to `a.svs`."""
    ids = {slide_id.casefold() for slide_id, _ in found}
    scans = {slide_id.casefold() for slide_id, path in found if not path.name.lower().endswith(IMAGE_EXTENSIONS)}

    def is_side_file(slide_id: str, path: Path) -> bool:
        name, suffixed = path.name.lower(), _SIDE_FILE.fullmatch(slide_id.casefold())
        if suffixed and slide_id_of(suffixed[1]) in ids and name.endswith((*IMAGE_EXTENSIONS, ".tif", ".tiff")):
            return True
        return name.endswith(IMAGE_EXTENSIONS) and slide_id_of(slide_id.casefold()) in scans

    side_files = {path for slide_id, path in found if is_side_file(slide_id, path)}
    if side_files:
        count = counted(len(side_files), "picture")
        log.info("%s of other slides left out (%s). Name one to tile it.", count, listing(sorted(side_files), 3))
    return [(slide_id, path) for slide_id, path in found if path not in side_files]
