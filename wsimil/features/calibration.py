"""Fitting int8 to the user's tiles, once for a whole feature set."""

import copy
import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, fx

from wsimil.errors import WsimilError, counted, require
from wsimil.features.int8 import Ranges, measure_ranges, quantised
from wsimil.features.loading import Encoder
from wsimil.features.optimise import optimised
from wsimil.features.options import CPU_BATCH_SIZE
from wsimil.features.pixels import tile_reader
from wsimil.features.preprocess import Preprocessor, empty_batch
from wsimil.features.tiled import TiledSlides
from wsimil.slides.slide import Slide
from wsimil.store.features import read_calibration, read_features_header, write_calibration
from wsimil.store.fingerprint import fingerprint
from wsimil.store.hdf5 import if_readable
from wsimil.store.jobs import in_turn
from wsimil.store.tiles import read_coords
from wsimil.store.work import slide_files

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")
_BATCHES = 24  # each from another slide, where there are enough; every fourth is kept for the check
_LEAST_COSINE = 0.99


def hash_with(weights_hash: str, ranges: Ranges | None) -> str:
    """Under each calibration the weights make another encoder, whose features must not be mixed with the rest."""
    return f"{weights_hash}-int8-{fingerprint(json.dumps(ranges, sort_keys=True))[:8]}" if ranges else weights_hash


def calibration_of(folder: Path, encoder: Encoder, tiled: TiledSlides) -> Ranges:
    """The one that the folder has for these weights and this tiling, even under --overwrite, since other jobs may be
    using it. The first job to come makes it.
    """
    purpose = fingerprint(encoder.weights_hash, repr(tiled.tiling))
    with in_turn(folder, "calibration"):
        ranges = read_calibration(folder, purpose) or _from_features(folder, encoder, tiled) or _fitted(encoder, tiled)
        write_calibration(folder, purpose, ranges)
    return ranges


def _from_features(folder: Path, encoder: Encoder, tiled: TiledSlides) -> Ranges | None:
    """A copy of the folder may lack its hidden files."""
    for path in slide_files(folder).values():
        if (header := if_readable(read_features_header, path)) and header.geometry.tiling == tiled.tiling:
            ranges = header.origin.settings.get("int8_ranges")
            if ranges and header.origin.weights_hash == hash_with(encoder.weights_hash, ranges):
                return ranges
    return None


@torch.no_grad()
def _fitted(encoder: Encoder, tiled: TiledSlides) -> Ranges:
    name, has_batch_norm = encoder.spec.name, any(type(m) is torch.nn.BatchNorm2d for m in encoder.model.modules())
    model = has_batch_norm and optimised(copy.deepcopy(encoder.model), _CPU, torch.float32, CPU_BATCH_SIZE)
    if not isinstance(model, fx.GraphModule):
        raise WsimilError(f"--precision int8 is for convolutional encoders such as resnet50, not {name}. Leave it out.")
    batches = list(_sample(encoder, tiled))
    require(bool(batches), "int8 is calibrated on your tiles, and none could be read. Check `wsimil status`.")
    ranges = measure_ranges(model, [batch for number, batch in enumerate(batches) if number % 4 != 1])
    held_out = batches[1::4] or batches
    expected = torch.cat([model(batch) for batch in held_out])
    model = quantised(model, ranges)
    lowest = torch.cosine_similarity(torch.cat([model(batch) for batch in held_out]), expected).min().item()
    require(
        lowest >= _LEAST_COSINE,
        f"In int8, {name}'s features of your tiles fall to a cosine of {lowest:.3f} to fp32, under {_LEAST_COSINE}. "
        "Leave out --precision int8.",
    )
    log.info("Calibrated int8. On %s, the lowest cosine to fp32 is %.4f.", counted(len(expected), "tile"), lowest)
    return ranges


def _sample(encoder: Encoder, tiled: TiledSlides) -> Iterator[Tensor]:
    rng, preprocess = np.random.default_rng(0), Preprocessor(encoder.preprocessing, _CPU)
    with_tiles = [(slide_id, header) for slide_id, header in tiled.headers.items() if header and header.count]
    chosen = [with_tiles[place] for place in rng.permutation(len(with_tiles))[:_BATCHES]]
    for slide_id, header in chosen:
        coords = rng.permutation(read_coords(tiled.files[slide_id]))[: _BATCHES // len(chosen) * CPU_BATCH_SIZE]
        with suppress(WsimilError), Slide(tiled.slide(slide_id, header)) as slide:  # its own job says what is wrong
            reader = tile_reader(slide, header.geometry, coords, encoder.preprocessing, reference=False)
            tiles = empty_batch(len(coords), reader.side, _CPU)
            reader.read(0, tiles.numpy())
            yield from preprocess(tiles, reader.reduction).split(CPU_BATCH_SIZE)
