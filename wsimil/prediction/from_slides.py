"""Raw slides, made into bags as the run's own were."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from wsimil.devices import has_native_bf16
from wsimil.errors import require
from wsimil.features.calibration import hash_with
from wsimil.features.encoders import encoder_spec
from wsimil.features.loading import encoder_from_state, load_encoder
from wsimil.features.options import EngineOptions
from wsimil.features.stage import extract_with
from wsimil.features.tiled import TiledSlides
from wsimil.prediction.from_features import add_own_file
from wsimil.prediction.inputs import NewSlide, NewSlides
from wsimil.settings import PRESETS
from wsimil.slides.stage import tile
from wsimil.store.features import IMPORTED
from wsimil.store.models import read_model_weights
from wsimil.store.runs import FinishedFold
from wsimil.store.work import PathLike, Work, slide_file
from wsimil.training.finetune import EncodedTiles

log = logging.getLogger(__name__)

_TILE_OPTIONS = {
    "saturation": "saturation",
    "min_area_mm2": "min_area",
    "min_tissue": "min_tissue",
    "keep_ink": "keep_ink",
}


def from_slides(
    paths: Mapping[str, Path],
    folds: Sequence[FinishedFold],
    out: Work,
    device: torch.device,
    weights: PathLike | None,
    **options: Any,
) -> NewSlides:
    """Tiles and features go into `out`, where a second call finds them. `options` are for `tile`."""
    trained_on, made_with = folds[0].origin.feature_set, folds[0].outcome.inputs
    require(
        not trained_on["weights_hash"].startswith(IMPORTED),
        "This run was trained on imported features, which wsimil cannot make. Give feature files from the same tool.",
    )
    spec, is_finetuned = encoder_spec(trained_on["encoder"]), folds[0].origin.recipe["finetune"]
    require(not (weights and is_finetuned), "A fine-tuned run has its own encoder. Leave out --weights.")
    int8_ranges = made_with.get("int8_ranges")
    encoder = None if is_finetuned else load_encoder(spec, _weights_file(weights, made_with))
    require(
        encoder is None or hash_with(encoder.weights_hash, int8_ranges) == trained_on["weights_hash"],
        f"These weights of {spec.name} are not those that the run was trained with "
        f"({made_with.get('weights') or 'the downloaded ones'}). Give --weights the same file.",
    )
    scale = {"size": trained_on["size"], "mpp": trained_on["mpp"], "overlap": trained_on["overlap"]}
    segmentation = _segmentation_options(made_with["segmentation"], options["regions"])
    tiling = scale | segmentation | options | {"mpp_tolerance": made_with["mpp_tolerance"]}
    new = NewSlides(failed=tile(paths.values(), work=out.root, **tiling).failed)
    wanted = [slide_id for slide_id in paths if slide_id not in new.failed]
    if not wanted:
        return new
    tiled = TiledSlides(out, None, {slide_id: paths[slide_id] for slide_id in wanted})
    if encoder is None:
        _add_tiles(new, tiled, folds, device)
        return new

    as_trained, workers, overwrite = _engine_options(made_with, device), options["workers"], options["overwrite"]
    new.failed |= extract_with(encoder, as_trained, tiled, out, workers, overwrite, int8_ranges=int8_ranges).failed
    for slide_id in wanted:
        if slide_id not in new.failed:
            add_own_file(new, slide_id, slide_file(out.features(spec.name), slide_id), folds[0])
    return new


def _engine_options(made_with: Mapping[str, Any], device: torch.device) -> EngineOptions:
    precision = made_with["precision"]
    is_at_hand = {"fp16": device.type == "cuda", "bf16": has_native_bf16(device)}.get(precision, True)
    return EngineOptions(
        "cpu" if precision == "int8" else str(device),
        precision if is_at_hand else "fp32",
        dtype=made_with["dtype"],
        reader="openslide" if made_with["reference_pixels"] else "auto",
    )


def _add_tiles(new: NewSlides, tiled: TiledSlides, folds: Sequence[FinishedFold], device: torch.device) -> None:
    spec = encoder_spec(folds[0].origin.feature_set["encoder"])
    states = {fold.folder: read_model_weights(fold.folder.model, "encoder") for fold in folds}
    sources = {place: EncodedTiles(tiled, encoder_from_state(spec, state), device) for place, state in states.items()}
    first = sources[folds[0].folder]
    for slide_id, header in first.headers.items():
        if header.count:
            features = partial(lambda key, fold: sources[fold.folder].slide_features(key, None), slide_id)
            new.ready[slide_id] = NewSlide(
                header.origin.slide_fingerprint, header.geometry, partial(first.coords, slide_id), features
            )
        else:
            new.empty.append(slide_id)


def _weights_file(given: PathLike | None, made_with: Mapping[str, Any]) -> Path | None:
    """The file that the run's features were made with, if this machine has it."""
    if given is None and made_with["weights"] and Path(made_with["weights"]).is_file():
        return Path(made_with["weights"])
    return None if given is None else Path(given)


def _segmentation_options(stored: Mapping[str, Any], regions: PathLike | None) -> dict[str, Any]:
    if regions is not None:
        return {"min_tissue": stored.get("min_tissue")}
    for name, preset in PRESETS.items():
        if all(stored.get(key) == value for key, value in asdict(preset).items() if key not in _TILE_OPTIONS):
            return {"preset": name} | {option: stored[key] for key, option in _TILE_OPTIONS.items()}
    log.warning("The run's tiles came from --regions or another tool. These slides' whole tissue is tiled instead.")
    return {}
