"""Slides that are several files: MRXS, a file beside a folder, and DICOM, a file per level."""

import stat
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from wsimil.errors import require
from wsimil.store.fingerprint import file_fingerprint, fingerprint

_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_UNREADABLE = ""


def slide_fingerprint(path: Path) -> str:
    parts = _parts(path)
    return file_fingerprint(path) if parts == [path] else fingerprint(*sorted(map(file_fingerprint, parts)))


def require_whole(path: Path) -> None:
    """Refuse what no decoder would explain: an empty file, or a slide that has lost some of its files."""
    status = path.stat()
    require(stat.S_ISREG(status.st_mode), f"{path} is not an ordinary file. Move it out of the slides.")
    require(status.st_size > 0, f"{path} is an empty file. Copy or download it again.")
    if path.suffix.lower() == ".mrxs":
        require(
            (path.with_suffix("") / "Slidedat.ini").is_file(),
            f"{path} has no folder named {path.stem} beside it with its Slidedat.ini and pixels. Copy that folder too.",
        )
    # OpenSlide would pass over a damaged level, and show the slide at a lower resolution.
    for part in _parts(path) if _is_dicom(path) else ():
        require(_series_of(part) != _UNREADABLE, f"{part} is truncated, damaged or not DICOM. Copy it again.")


def dicom_slides(folder: Path) -> list[list[Path]]:
    """The files of each slide in a folder, in order of name. DICOM files that are no slide's are left out."""
    by_series = defaultdict(list)
    for path in sorted(folder.glob("[!.]*")):
        if _is_dicom(path) and (series := _series_of(path)) is not None:
            by_series[series].append(path)
    unreadable, slides = by_series.pop(_UNREADABLE, []), list(by_series.values())
    return [sorted(slides[0] + unreadable)] if len(slides) == 1 else slides + [[path] for path in unreadable]


def _parts(path: Path) -> list[Path]:
    if path.suffix.lower() == ".mrxs":
        return [path, *(part for part in path.with_suffix("").glob("[!.]*") if part.suffix.lower() == ".dat")]
    if _is_dicom(path):
        return next((files for files in dicom_slides(path.parent) if path in files), [path])
    return [path]


def _is_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def _series_of(path: Path) -> str | None:
    if not path.is_file():
        return _UNREADABLE
    status = path.stat()
    return _read_series(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=100_000)  # a folder of many slides is listed once for each of them
def _read_series(path: Path, *_version: int) -> str | None:
    from pydicom.filereader import read_partial  # takes longer to load than a slide takes to tile

    try:
        with path.open("rb") as file:
            header = read_partial(file, stop_when=lambda tag, *_: tag > 0x0020000E)  # the series' UID
        return str(header.SeriesInstanceUID) if header.SOPClassUID == _WHOLE_SLIDE_CLASS else None
    except Exception:  # pydicom passes on whatever a broken header makes its parser raise
        return _UNREADABLE
