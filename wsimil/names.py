"""Slide ids, and how text that people type is matched."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from itertools import chain
from pathlib import Path

from wsimil.errors import require

IMAGE_EXTENSIONS = (".png", ".jpg", ".jpeg")
SLIDE_EXTENSIONS = (
    *(".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs", ".dcm"),
    *IMAGE_EXTENSIONS,
)
_SLIDE_ENDINGS = (".ome.tiff", ".ome.tif", *SLIDE_EXTENSIONS)  # before .tif, which they end in
FEATURE_EXTENSIONS = (".h5", ".pt")


def slide_id_of(file_name: str, extensions: tuple[str, ...] = _SLIDE_ENDINGS) -> str:
    """A file name less one known extension; other dots are part of the id."""
    name = unicodedata.normalize("NFC", file_name)  # macOS stores accents decomposed
    extension = next((known for known in extensions if name.lower().endswith(known)), "")
    return name.removesuffix(name[len(name) - len(extension) :])


def require_utf8_id(slide_id: str, path: Path) -> None:
    """An id goes into tables and pages, which hold only text. Python keeps a name's other bytes as surrogates."""
    require(not re.search(r"[\ud800-\udfff]", slide_id), f"{path} has a name that is not valid UTF-8. Rename it.")


def slide_matcher(known: Collection[str]) -> Callable[[str], str]:
    """Finds the slide that a table's cell means: it may hold a bare id, a file name or a path, in any case.

    Text that means none of the `known` slides gives the id that it would have.
    """
    counts = Counter(slide_id.casefold() for slide_id in known)
    by_any_case = {slide_id.casefold(): slide_id for slide_id in known if counts[slide_id.casefold()] == 1}

    def match(typed: str) -> str:
        name = unicodedata.normalize("NFC", re.split(r"[/\\]", typed.rstrip("/\\"))[-1])
        readings = [name, slide_id_of(name, FEATURE_EXTENSIONS)]
        readings.append(slide_id_of(readings[1]))
        exact = (reading for reading in readings if reading in known)
        loose = (by_any_case[reading.casefold()] for reading in readings if reading.casefold() in by_any_case)
        return next(chain(exact, loose), readings[-1])

    return match


def folded(text: str) -> str:
    """What is left of a label or a patient id without case, spacing, a full stop or a spreadsheet's `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold().removesuffix(".")
    if re.fullmatch(r"-?\d(\.\d+)?e[+-]\d\d", text):  # as NumPy's savetxt writes 1
        text = f"{float(text):.15g}"
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def name_key(name: str) -> str:
    """`Slide ID`, `slide_id` and `slideId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def file_stem(text: str, unsafe: str = "") -> str:
    """Text as part of a visible file's name. Unlike in `folder_name`, different texts stay different."""
    return re.sub(rf"^\.|[/\\\0-\x1f{re.escape(unsafe)}]", lambda found: f"%{ord(found[0]):02X}", text)


def folder_name(text: str) -> str:
    """A name that stays one visible folder on every file system."""
    return re.sub(r"[^\w.+=@-]+", "-", text).strip(".-") or "unnamed"
