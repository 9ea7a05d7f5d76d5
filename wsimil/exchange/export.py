"""The `export` stage."""

import logging
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from wsimil.errors import listing, require, require_choice
from wsimil.exchange import clam, stamp, trident
from wsimil.exchange.marks import ENCODER_MARK, geometry_mark, is_earlier_export
from wsimil.exchange.outgoing import Outgoing
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_WORK, EXPORT_FORMATS
from wsimil.store.atomic import write_bytes
from wsimil.store.features import read_feature_coords, read_features, read_features_header
from wsimil.store.hdf5 import if_readable
from wsimil.store.jobs import working_in
from wsimil.store.tiles import read_coords, read_tiles_header
from wsimil.store.work import PathLike, Work, slide_files

log = logging.getLogger(__name__)

_LAYOUTS = dict(zip(EXPORT_FORMATS, (clam, trident, stamp), strict=True))


def export(
    folder: PathLike,
    *,
    format: str,
    work: PathLike = DEFAULT_WORK,
    encoder: str | None = None,
    coords: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Write features and coordinates as another tool does. The arguments are those of `wsimil export`."""
    require_choice("--format", format, EXPORT_FORMATS)
    require(not (coords and encoder), "--coords leaves the features out. Leave out --encoder too.")
    place, target = Work(work), Path(folder)
    require(not target.is_file(), f"{folder} is a file. Give a folder.")
    tiles = slide_files(place.tiles)
    has_features = not coords and (encoder or not tiles or place.encoders())
    features = slide_files(place.find_features(encoder)) if has_features else {}
    require(bool(tiles or features), f"{place.root} holds no tiles. Run `wsimil tile` first, or pass --work.")
    require(bool(features) or format != "stamp", "STAMP has no files of coordinates alone. Export features.")

    if unencoded := sorted(tiles.keys() - features.keys()) if features else []:
        log.warning("No features to export for %s. Run `wsimil extract` first.", listing(unencoded))

    with _Folders() as folders:
        exporter = _Exporter(_LAYOUTS[format], target, folders, tiles, features, overwrite)
        jobs = [exporter.job(slide_id) for slide_id in sorted({*tiles, *features})]
        report = run_slides("export", jobs, target, worker_count(workers))
    slide_list = target / "process_list_autogen.csv"
    if format == "clam" and (
        overwrite or not slide_list.exists() or slide_list.read_text("utf-8").startswith(clam.slide_list({}))
    ):
        write_bytes(slide_list, clam.slide_list({key: exporter.file_name(key) for key in report.done}).encode())
    return report


class _Folders(ExitStack):
    """Those that an export works in, which clears away a killed one's temporary files.

    The target itself is not among them: it may be `.`, above other jobs that are writing theirs.
    """

    def __init__(self) -> None:
        super().__init__()
        self._entered: set[Path] = set()
        self._lock = threading.Lock()

    def work_in(self, folder: Path) -> None:
        with self._lock:
            if folder not in self._entered:
                self.enter_context(working_in(folder, "export"))
                self._entered.add(folder)


@dataclass(frozen=True)
class _Exporter:
    layout: ModuleType
    target: Path
    folders: _Folders
    tiles: dict[str, Path]
    features: dict[str, Path]
    overwrite: bool

    def job(self, slide_id: str) -> SlideJob:
        return SlideJob(slide_id, lambda _: self._write(self._read(slide_id)))

    def file_name(self, slide_id: str) -> str:
        header = if_readable(read_tiles_header, self.tiles[slide_id]) if slide_id in self.tiles else None
        return slide_id + (Path(header.origin.slide_path).suffix if header else "")

    def _read(self, slide_id: str) -> Outgoing:
        """Coordinates come with the features where there are any, since damaged tiles are left out of both."""
        if slide_id not in self.features:
            path = self.tiles[slide_id]
            geometry = read_tiles_header(path).geometry
            return Outgoing(slide_id, path, "", None, read_coords(path), geometry, geometry_mark(geometry))
        path = self.features[slide_id]
        header, encoder = read_features_header(path), path.parent.name
        if slide_id in self.tiles and not header.origin.is_imported:
            require(
                header.origin.tiles_fingerprint == read_tiles_header(self.tiles[slide_id]).fingerprint,
                f"{path} is stale: its slide was tiled again. Run `wsimil extract` first.",
            )
        mark = geometry_mark(header.geometry) | {ENCODER_MARK: encoder}
        return Outgoing(slide_id, path, encoder, read_features(path), read_feature_coords(path), header.geometry, mark)

    def _write(self, bag: Outgoing) -> int:
        paths = self.layout.paths(self.target, bag)
        for kind, path in paths.items() if not self.overwrite else ():
            # A .pt file can bear no mark, so its .h5 speaks for it.
            marked = paths["h5_files"] if kind == "pt_files" else path
            require(
                not path.exists() or is_earlier_export(marked, None if kind == "patches" else bag.encoder),
                f"{path} holds other work. Pass --overwrite to replace it, or choose another folder.",
            )
        for kind, path in paths.items():
            self.folders.work_in(path.parent)
            self.layout.write(kind, path, bag)
        return bag.count
