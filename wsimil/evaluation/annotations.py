"""A folder of annotation files, by slide."""

from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np
import shapely

from wsimil.errors import WsimilError, require, require_choice
from wsimil.evaluation.asap import ROLES, read_tumour
from wsimil.metrics.froc import Lesions
from wsimil.names import match_slide_id, slide_id_of
from wsimil.store.fingerprint import fingerprint


class Annotations:
    """Each file is read, and laid over its slide's tiles, once, however many models and runs were tested on them."""

    def __init__(self, folder: Path, group_roles: Mapping[str, str]) -> None:
        require(folder.is_dir(), f"{folder} is not a folder. Give --annotations the folder of ASAP XML files.")
        for group, role in group_roles.items():
            require_choice(f"--group {group}:", role, ROLES)
        self.folder, self._group_roles = folder, group_roles
        self._paths = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() == ".xml"]
        self._read: dict[Path, shapely.Geometry] = {}
        self.on_tiles: dict[tuple[Path, str], tuple[np.ndarray, Lesions | None]] = {}  # by file and tile grid

    def files(self, slide_ids: Container[str]) -> dict[str, Path]:
        """The files of those of these slides that have one: `a.xml` or `a.svs.xml`."""
        found: dict[str, Path] = {}
        for path in self._paths:
            slide_id = match_slide_id(slide_id_of(path.name, (".xml",)), slide_ids)
            if slide_id in slide_ids and found.setdefault(slide_id, path) != path:
                raise WsimilError(f"{found[slide_id]} and {path} both annotate {slide_id}. Remove one.")
        return found

    def tumour(self, path: Path) -> shapely.Geometry:
        if path not in self._read:
            self._read[path] = read_tumour(path, self._group_roles)
        return self._read[path]

    def fingerprint(self, slide_ids: Container[str]) -> str:
        return fingerprint(*(path.read_bytes() for path in self.files(slide_ids).values()), repr(self._group_roles))
