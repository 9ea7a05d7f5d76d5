"""The `extract` stage."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import torch

from wsimil.devices import choose_device
from wsimil.errors import WsimilError, differences, listing, require, require_choice
from wsimil.features.encoders import encoder_spec
from wsimil.features.engine import Engine, choose_batch_size, choose_precision
from wsimil.features.extractor import Extractor
from wsimil.features.loading import load_encoder
from wsimil.progress import Advance
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides, thread_pool
from wsimil.settings import DEFAULT_ENCODER, DEFAULT_WORK
from wsimil.slides.discovery import find_slides
from wsimil.store.features import read_features_header
from wsimil.store.fingerprint import slide_fingerprint
from wsimil.store.hdf5 import if_readable
from wsimil.store.tiles import TilesHeader, read_coords, read_tiles_header
from wsimil.store.work import PathLike, Work, slide_file, slide_files

# While one slide is finished and the next opened, the other keeps the pool busy.
_SLIDES_AT_ONCE = 2


def extract(
    *,
    work: PathLike = DEFAULT_WORK,
    encoder: str = DEFAULT_ENCODER,
    weights: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    batch_size: int | str = "auto",
    dtype: str = "float32",
    reader: str = "auto",
    slides: PathLike | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Encode every tile of every tiled slide. The arguments are those of `wsimil extract`."""
    require_choice("--reader", reader, ("auto", "openslide"))
    require_choice("--dtype", dtype, ("float32", "float16"))
    spec, folder, torch_device = encoder_spec(encoder), Work(work), choose_device(device)
    precision, batch_size = choose_precision(precision, torch_device), choose_batch_size(batch_size, torch_device)
    workers = worker_count(workers)
    tile_files = slide_files(folder.tiles)
    require(bool(tile_files), f"{folder.root} holds no tiles. Run `wsimil tile` first, or pass --work.")
    tiles = {slide_id: if_readable(read_tiles_header, path) for slide_id, path in tile_files.items()}
    one_of_each = {header.geometry.tiling: tile_files[slide_id].name for slide_id, header in tiles.items() if header}
    require(
        len(one_of_each) <= 1,
        f"{folder.tiles} mixes tile sizes or scales, as in {listing(one_of_each.values())}. "
        "Run `wsimil tile --overwrite` on all of its slides, or remove the odd files.",
    )
    moved = None if slides is None else find_slides([Path(slides)])

    loaded = load_encoder(spec, None if weights is None else Path(weights))
    wanted = {"encoder": spec.name, "weights_hash": loaded.weights_hash} | (
        {} if reader == "auto" else {"reader": reader}
    )
    target = folder.features(spec.name)
    finished = set() if overwrite else _finished(target, tiles, wanted)
    engine = Engine(loaded, torch_device, precision, batch_size, dtype)

    with _one_core_each(workers) as pool:
        extractor = Extractor(engine, pool, workers, reference_pixels=reader == "openslide")

        def job(slide_id: str, listed: TilesHeader | None) -> SlideJob:
            def run(advance: Advance) -> int:
                header, coords = read_tiles_header(tile_files[slide_id]), read_coords(tile_files[slide_id])
                path = _tiled_slide(slide_id, header, folder, moved)
                return extractor.extract(path, header, coords, slide_file(target, slide_id), advance)

            return SlideJob(slide_id, run, slide_id in finished, listed.count if listed else 0)

        return run_slides("extract", [job(*item) for item in tiles.items()], target, _SLIDES_AT_ONCE, "tiles")


@contextmanager
def _one_core_each(workers: int) -> Iterator[Executor]:
    callers_threads = torch.get_num_threads()

    def use_one_core() -> None:
        torch.get_num_threads()  # a thread's first torch call resets its count, so that call comes first
        torch.set_num_threads(1)

    try:
        with thread_pool(workers, use_one_core) as pool:
            yield pool
    finally:
        torch.set_num_threads(callers_threads)  # torch keeps the last count for threads that start later


def _finished(target: Path, tiles: dict[str, TilesHeader | None], wanted: dict[str, str]) -> set[str]:
    """The slides whose features come from their present tiles. Refuses to add to features made otherwise."""
    finished = set()
    for slide_id, path in slide_files(target).items():
        if header := if_readable(read_features_header, path):
            if changes := differences(vars(header.origin), wanted):
                raise WsimilError(
                    f"{path} was made with {changes}. Pass --overwrite to redo the features, or choose another --work."
                )
            source = tiles.get(slide_id)
            if source and source.fingerprint == header.origin.tiles_fingerprint:
                finished.add(slide_id)
    return finished


def _tiled_slide(slide_id: str, tiles: TilesHeader, folder: Work, moved: dict[str, Path] | None) -> Path:
    """The very file that was tiled: coordinates mean nothing on another."""
    origin = tiles.origin
    if moved is None:
        places = [folder.root.resolve() / origin.slide_path_from_work, Path(origin.slide_path)]
        missing = f"{origin.slide_path} is no longer there. Pass --slides with the folder that holds it now."
    else:
        places = [moved[slide_id]] if slide_id in moved else []
        missing = f"--slides holds no slide named {Path(origin.slide_path).name}. Give a folder that holds them all."
    present = [path for path in places if path.is_file()]
    require(bool(present), missing)
    for path in present:
        if slide_fingerprint(path) == origin.slide_fingerprint:
            return path
    raise WsimilError(f"{present[-1]} has changed since it was tiled. Run `wsimil tile` again.")
