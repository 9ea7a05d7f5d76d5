"""Slide ids, and how text that people type is matched."""

import re
import unicodedata
from collections.abc import Container

SLIDE_EXTENSIONS = (
    *(".ome.tiff", ".ome.tif"),  # before .tif, which they end in
    *(".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"),
)


def slide_id_of(file_name: str, extensions: tuple[str, ...] = SLIDE_EXTENSIONS) -> str:
    """A file name less one known extension; other dots are part of the id."""
    name = unicodedata.normalize("NFC", file_name)  # macOS stores accents decomposed
    extension = next((known for known in extensions if name.lower().endswith(known)), "")
    return name.removesuffix(name[len(name) - len(extension) :])


def match_slide_id(typed: str, known: Container[str]) -> str:
    """The slide that a table's cell means: it may hold a bare id, a file name or a path."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", typed)[-1])
    return name if name in known else slide_id_of(name, (*SLIDE_EXTENSIONS, ".h5", ".pt"))


def folded(text: str) -> str:
    """What is left of a label or a patient id without case, spacing, a full stop or a spreadsheet's `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).split()).casefold().removesuffix(".")
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def folder_name(text: str) -> str:
    """A name that stays one visible folder on every file system."""
    return re.sub(r"[^\w.+=@-]+", "-", text).strip(".-") or "unnamed"
