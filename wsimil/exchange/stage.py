"""The `import` stage."""

import logging
from contextlib import suppress
from pathlib import Path

from wsimil.errors import WsimilError, require
from wsimil.exchange.coords_in import CoordsImport
from wsimil.exchange.features_in import FeaturesImport
from wsimil.exchange.finding import Found, find_files
from wsimil.exchange.placing import Placer
from wsimil.exchange.reading import stated_encoder
from wsimil.names import name_key
from wsimil.resources import worker_count
from wsimil.runner import Report, run_slides
from wsimil.settings import DEFAULT_WORK
from wsimil.store.foreign import read_foreign_header
from wsimil.store.hdf5 import require_not_newer
from wsimil.store.jobs import working_in
from wsimil.store.work import PathLike, Work

log = logging.getLogger(__name__)


def import_features(
    folder: PathLike,
    *,
    encoder: str | None = None,
    work: PathLike = DEFAULT_WORK,
    coords: bool = False,
    slides: PathLike | None = None,
    slide_mpp: float | PathLike | None = None,
    patches: PathLike | None = None,
    tile_side: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Copy another tool's features, or its coordinates, into the work folder. The arguments are `wsimil import`'s."""
    require(tile_side is None or tile_side >= 1, f"--tile-side must be 1 or more, not {tile_side}.")
    require(not (patches and tile_side), "--patches and --tile-side both give the tiles' size. Keep one.")
    place, threads = Work(work), worker_count(workers)
    found = find_files(Path(folder), encoder, Path(patches) if patches else None, coords, place.root)
    target = place.features(_encoder_name(found, folder, encoder)) if found.has_features else place.tiles
    require(
        all(files.main.resolve().parent != target.resolve() for files in found.by_slide.values()),
        f"{folder} is where the import would be written. Choose another --work or --encoder.",
    )
    placer = Placer.asked(found.by_slide, place, slides, slide_mpp, tile_side)
    with working_in(target):
        copying = (
            FeaturesImport(target, found.by_slide, placer, overwrite)
            if found.has_features
            else CoordsImport(place, found.by_slide, placer, overwrite)
        )
        # Coordinates go one at a time, so that the first slide by name sets the folder's tiling.
        report = run_slides("import", copying.jobs(), target, threads if found.has_features else 1)
    copying.report()
    return report


def _encoder_name(found: Found, folder: PathLike, given: str | None) -> str:
    stated, first = found.encoder, next(iter(found.by_slide.values())).main
    with suppress(WsimilError):
        stated = stated or stated_encoder(read_foreign_header(first))
    if not given:
        require_not_newer(first)
        require(bool(stated), f"{folder} does not say which encoder made its features. Name them with --encoder.")
    elif name_key(stated) not in name_key(given):  # resnet50-trident is a fair name for resnet50's
        log.warning(
            "%s holds features from %s, which are imported under the name %s. "
            "If you meant other features, check the folder; to keep their name, leave out --encoder.",
            folder,
            stated,
            given,
        )
    return given or stated
