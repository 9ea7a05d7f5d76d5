"""The `extract` stage."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from wsimil.devices import choose_device, every_gpu
from wsimil.errors import differences, require
from wsimil.features.calibration import calibration_of, hash_with
from wsimil.features.encoders import encoder_spec
from wsimil.features.extractor import Extraction, Extractor
from wsimil.features.int8 import Ranges
from wsimil.features.loading import Encoder, load_encoder
from wsimil.features.on_worker import extract_on_worker
from wsimil.features.options import EngineOptions, parse_batch_size
from wsimil.features.tiled import TiledSlides
from wsimil.progress import Advance
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_ENCODER, DEFAULT_WORK
from wsimil.shards import WHOLE, Shard
from wsimil.store.features import FeaturesHeader, read_features_header
from wsimil.store.jobs import working_in
from wsimil.store.work import PathLike, Work, kept_headers, slide_file
from wsimil.workers.connect import connect
from wsimil.workers.contract import Workers
from wsimil.workers.processes import Processes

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
    shard: str | None = None,
    scheduler: str | None = None,
    compile: bool = False,
    cuda_graphs: bool = False,
    overwrite: bool = False,
) -> Report:
    """Encode every tile of every tiled slide. The arguments are those of `wsimil extract`."""
    options = EngineOptions(device, precision, parse_batch_size(batch_size), dtype, reader, compile, cuda_graphs)
    spec, own, cores = encoder_spec(encoder), Shard.parse(shard), worker_count(workers)
    if not scheduler:
        options.precision_on(choose_device(device))

    def place(given: PathLike) -> Path:
        return Path(given).absolute() if scheduler else Path(given)  # its workers have other working directories

    folder, gpus = Work(place(work)), every_gpu(device)
    tiled = TiledSlides(folder, None if slides is None else place(slides))
    elsewhere: Workers | None = None
    if scheduler:
        elsewhere = connect(scheduler, folder.root)
    elif len(gpus) > 1:
        workers = max(cores // len(gpus), 1)
        elsewhere = Processes(gpus, workers, _SLIDES_AT_ONCE)
    with elsewhere or nullcontext():
        loaded = load_encoder(spec, None if weights is None else place(weights))
        return extract_with(loaded, options, tiled, folder, workers, overwrite, own=own, elsewhere=elsewhere)


def extract_with(
    encoder: Encoder,
    options: EngineOptions,
    tiled: TiledSlides,
    work: Work,
    workers: int | None,
    overwrite: bool,
    *,
    int8_ranges: Ranges | None = None,
    own: Shard = WHOLE,
    elsewhere: Workers | None = None,
) -> Report:
    name, target = encoder.spec.name, work.features(encoder.spec.name)
    is_int8, is_reference = options.precision == "int8", options.reader == "openslide"
    with working_in(target, (name, encoder.weights_hash, is_int8, int8_ranges, is_reference)):
        kept = {} if overwrite else kept_headers(read_features_header, target)
        _require_alike(
            target,
            kept,
            {"encoder": name, "precision": _kind(options.precision)}
            | ({"reader": "openslide"} if is_reference else {}),
        )
        if is_int8 and not int8_ranges:
            int8_ranges = calibration_of(target, encoder, tiled)
        _require_alike(target, kept, {"weights_hash": hash_with(encoder.weights_hash, int8_ranges)})
        extraction = Extraction(name, encoder.weights, encoder.weights_hash, options, int8_ranges, workers, target)

        def run(extract_one: Callable[[TiledSlides, str, Advance], int], doers: int | Workers) -> Report:
            jobs = [
                SlideJob(
                    slide_id,
                    partial(extract_one, tiled.only(slide_id), slide_id),
                    bool(tiles and slide_id in kept and kept[slide_id].origin.tiles_fingerprint == tiles.fingerprint),
                    tiles.count if tiles else 0,
                )
                for slide_id, tiles in tiled.headers.items()
                if slide_id in own
            ]
            return run_slides("extract", jobs, target, doers, "tiles")

        if elsewhere:
            return run(partial(extract_on_worker, extraction), elsewhere)
        with closing(Extractor(encoder, extraction)) as extractor:
            gpu = extractor.engine.gpu
            warming = gpu.busy_seconds if gpu else 0
            report = run(extractor.extract, _SLIDES_AT_ONCE)
    if gpu and report.tiles:
        report.waiting = max(1 - (gpu.busy_seconds - warming) / report.seconds, 0)
    return report


def _require_alike(target: Path, kept: dict[str, FeaturesHeader], wanted: dict[str, object]) -> None:
    """Refuses to add to features that were made otherwise."""
    for slide_id, header in kept.items():
        origin = header.origin
        reader = origin.reader if origin.reader.startswith("direct") else "openslide"  # or another format's reference
        changes = differences(vars(origin) | {"reader": reader, "precision": _kind(origin.precision)}, wanted)
        require(
            not changes,
            f"{slide_file(target, slide_id)} was made with {changes}. "
            "Pass --overwrite to redo the features, or choose another --work.",
        )


def _kind(precision: str) -> str:
    """The floating-point precisions agree closely enough to be mixed."""
    return "int8" if precision == "int8" else "floating point"
