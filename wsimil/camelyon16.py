"""What Camelyon16's file names and its README say, and its tables do not."""

import re
from collections.abc import Collection

_NAME = re.compile(r"(normal|tumor|test)_(\d{3})", re.IGNORECASE)
_LAST_NUMBERS = {"normal": 160, "tumor": 111, "test": 130}
_PARTLY_ANNOTATED = {
    "test_114",
    *(f"tumor_{n:03}" for n in (10, 15, 18, 20, 25, 29, 33, 34, 44, 46, 51, 54, 55, 56, 67, 79, 85, 92, 95, 110)),
}


def series_of(slide_id: str) -> str | None:
    """normal, tumor or test; None for a slide that is not Camelyon16's."""
    name = _NAME.fullmatch(slide_id)
    return name[1].lower() if name and 1 <= int(name[2]) <= _LAST_NUMBERS[name[1].lower()] else None


def official_split(slide_ids: Collection[str]) -> dict[str, str]:
    series = {slide_id: series_of(slide_id) for slide_id in slide_ids}
    return {slide_id: "test" if name == "test" else "train" for slide_id, name in series.items() if name}


def partly_annotated(slide_ids: Collection[str]) -> list[str]:
    """None unless most of the slides are Camelyon16's: another cohort may have a tumor_010 of its own."""
    is_camelyon16 = 2 * len(official_split(slide_ids)) > len(slide_ids)
    return [slide_id for slide_id in slide_ids if is_camelyon16 and slide_id.lower() in _PARTLY_ANNOTATED]
