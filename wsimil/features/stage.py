"""The `extract` stage."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import torch

from wsimil.devices import choose_device
from wsimil.errors import WsimilError, differences, require_choice
from wsimil.features.encoders import encoder_spec
from wsimil.features.engine import Engine, choose_batch_size, choose_precision
from wsimil.features.extractor import Extractor
from wsimil.features.loading import load_encoder
from wsimil.features.tiled import TiledSlides
from wsimil.progress import Advance
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides, thread_pool
from wsimil.settings import DEFAULT_ENCODER, DEFAULT_WORK
from wsimil.store.features import read_features_header
from wsimil.store.hdf5 import if_readable
from wsimil.store.jobs import working_in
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
    tiled = TiledSlides(folder, None if slides is None else Path(slides))

    loaded = load_encoder(spec, None if weights is None else Path(weights))
    engine = Engine(loaded, torch_device, precision, batch_size, dtype)
    return extract_with(engine, tiled, folder, reader == "openslide", workers, overwrite)


def extract_with(
    engine: Engine, tiled: TiledSlides, work: Work, reference_pixels: bool, workers: int, overwrite: bool
) -> Report:
    name = engine.encoder.spec.name
    wanted, target = {"encoder": name, "weights_hash": engine.encoder.weights_hash}, work.features(name)
    with working_in(target, (wanted, reference_pixels)), _one_core_each(workers) as pool:
        extractor = Extractor(engine, pool, workers, reference_pixels)
        finished = set() if overwrite else _finished(target, tiled.headers, wanted, reference_pixels)

        def job(slide_id: str, listed: TilesHeader | None) -> SlideJob:
            def run(advance: Advance) -> int:
                header, coords = read_tiles_header(tiled.files[slide_id]), read_coords(tiled.files[slide_id])
                path = tiled.slide(slide_id, header)
                return extractor.extract(path, header, coords, slide_file(target, slide_id), advance)

            return SlideJob(slide_id, run, slide_id in finished, listed.count if listed else 0)

        jobs = [job(*item) for item in tiled.headers.items()]
        return run_slides("extract", jobs, target, _SLIDES_AT_ONCE, "tiles")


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


def _finished(target: Path, tiles: dict[str, TilesHeader | None], wanted: dict[str, str], reference: bool) -> set[str]:
    """The slides whose features come from their present tiles. Refuses to add to features made otherwise."""
    finished = set()
    for slide_id, path in slide_files(target).items():
        if header := if_readable(read_features_header, path):
            other_pixels = reference and header.origin.reader.startswith("direct")
            if changes := differences(vars(header.origin), wanted | ({"reader": "openslide"} if other_pixels else {})):
                raise WsimilError(
                    f"{path} was made with {changes}. Pass --overwrite to redo the features, or choose another --work."
                )
            source = tiles.get(slide_id)
            if source and source.fingerprint == header.origin.tiles_fingerprint:
                finished.add(slide_id)
    return finished
