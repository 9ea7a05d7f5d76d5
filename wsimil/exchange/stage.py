"""The `import` stage."""

import logging
from collections import Counter
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.exchange.clam import ClamFiles, find_clam_files, read_bag
from wsimil.progress import Advance
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_WORK
from wsimil.store.features import FeaturesHeader, FeaturesOrigin, read_features_header, write_features
from wsimil.store.fingerprint import file_fingerprint, fingerprint
from wsimil.store.hdf5 import if_readable
from wsimil.store.work import PathLike, Work, slide_file, slide_files

log = logging.getLogger(__name__)

# In place of the hash of weights that wsimil never saw. It keeps these features apart from extracted ones.
_IMPORTED = "imported"


def import_features(
    folder: PathLike,
    *,
    encoder: str,
    work: PathLike = DEFAULT_WORK,
    patches: PathLike | None = None,
    tile_side: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Copy CLAM's features into the work folder, named `encoder`. The arguments are those of `wsimil import`."""
    require(tile_side is None or tile_side >= 1, f"--tile-side must be 1 or more, not {tile_side}.")
    require(not (patches and tile_side), "--patches and --tile-side both give the tiles' size. Keep one.")
    sources, target = find_clam_files(Path(folder), Path(patches) if patches else None), Work(work).features(encoder)
    require(
        all(files.features.resolve().parent != target.resolve() for files in sources.values()),
        f"{folder} is where the import would be written. Choose another --work or --encoder.",
    )
    present = {
        key: header for key, path in slide_files(target).items() if (header := if_readable(read_features_header, path))
    }
    _refuse_mixing(target, {key: present[key] for key in present.keys() - (sources.keys() if overwrite else set())})
    guessed_sides: list[int] = []

    def job(slide_id: str, files: ClamFiles) -> SlideJob:
        def run(_: Advance) -> int:
            bag, before = read_bag(files, tile_side), None if overwrite else present.get(slide_id)
            content = fingerprint(bag.features)
            if before and before.origin.slide_fingerprint != content:
                raise WsimilError(
                    f"{slide_file(target, slide_id)} holds other features than {files.features}. "
                    "Choose another --encoder name, or pass --overwrite to replace them."
                )
            if before and before.geometry.patch_size_level0 and bag.coords is None:
                return before.count  # the same features are there already, and with their coordinates
            origin = FeaturesOrigin(target.name, _IMPORTED, content, _source(files, tile_side), "clam")
            count, width = bag.features.shape
            path, dtype = slide_file(target, slide_id), bag.features.dtype.name
            write_features(path, [bag.features], width, dtype, count, bag.coords, bag.geometry, origin)
            if bag.coords is not None and not (files.patches or tile_side):
                guessed_sides.append(bag.geometry.patch_size_level0)
            return count

        stored = None if overwrite else present.get(slide_id)
        return SlideJob(slide_id, run, bool(stored and stored.origin.tiles_fingerprint == _source(files, tile_side)))

    report = run_slides("import", [job(*item) for item in sources.items()], target, worker_count(workers))
    if sides := Counter(filter(None, guessed_sides)):
        log.warning(
            "CLAM's feature files state no tile size, so the step of each grid is taken for it: %s level-0 pixels. "
            "If the tiles overlap, import again with --patches or --tile-side. Only localisation needs it.",
            listing(side for side, _ in sides.most_common()),
        )
    return report


def _source(files: ClamFiles, tile_side: int | None) -> str:
    return fingerprint(*(file_fingerprint(path) for path in (files.features, files.patches) if path), repr(tile_side))


def _refuse_mixing(target: Path, kept: dict[str, FeaturesHeader]) -> None:
    extracted = sorted(slide_id for slide_id, header in kept.items() if header.origin.weights_hash != _IMPORTED)
    require(
        not extracted,
        f"{target} holds features that wsimil extracted ({listing(extracted, 3)}), which imported ones cannot be "
        "told to match. Choose another --encoder name.",
    )
