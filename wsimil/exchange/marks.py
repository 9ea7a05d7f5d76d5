"""Attributes that other tools pass over, by which wsimil knows a file that it exported."""

import json
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from wsimil.errors import WsimilError
from wsimil.store.foreign import Attributes, read_foreign_header
from wsimil.store.tiles import Geometry

ENCODER_MARK = "wsimil_encoder"

_GEOMETRY_MARK = "wsimil_geometry"


def geometry_mark(geometry: Geometry) -> dict[str, str]:
    return {_GEOMETRY_MARK: json.dumps(asdict(geometry))}


def own_geometry(stated: Attributes) -> Geometry | None:
    """Of a file that wsimil exported, or one from another work folder."""
    own = json.loads(stated[_GEOMETRY_MARK]) if _GEOMETRY_MARK in stated else stated
    if "requested_mpp" not in own:
        return None
    return Geometry(**{field.name: field.type(own[field.name]) for field in fields(Geometry)})  # type: ignore[operator]


def is_earlier_export(path: Path, encoder: str | None) -> bool:
    """Of this encoder's features, if one is named."""
    with suppress(WsimilError):
        stated = read_foreign_header(path).attributes
        return _GEOMETRY_MARK in stated and encoder in (None, stated.get(ENCODER_MARK))
    return False
