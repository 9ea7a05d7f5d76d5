"""From a slide file to 224 px uint8 tiles on one core, opening included: wsimil's reader against OpenSlide with PIL."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

import wsimil
from benchmarks.plain import plain_tiles
from benchmarks.setting import Setting
from benchmarks.timing import heading, in_turns, row, seconds_of
from wsimil.devices import use_cores
from wsimil.features.encoders import ENCODERS
from wsimil.features.options import CPU_BATCH_SIZE
from wsimil.features.pixels import tile_reader
from wsimil.features.preprocess import Preprocessor, empty_batch
from wsimil.slides.slide import Slide
from wsimil.store.tiles import read_coords, read_tiles_header

_PREPROCESSING = ENCODERS["resnet50"].preprocessing
_CPU = torch.device("cpu")


def beside_openslide(setting: Setting) -> None:
    heading("Slide", "wsimil, tiles/s", "OpenSlide with PIL", "Ratio")
    threads = torch.get_num_threads(), cv2.getNumThreads()
    use_cores(1), cv2.setNumThreads(1)
    for number, slide in enumerate(setting.slides):
        tiled = wsimil.tile(slide, work=str(number))
        tile_file = next(tiled.folder.glob("*.h5"))
        measures = (partial(seconds_of, partial(read, tile_file)) for read in (_with_wsimil, _with_openslide))
        own, plain = (tiled.tiles / seconds for seconds in in_turns(*measures, rounds=5))
        row(slide.stem, f"{own:,.0f}", f"{plain:,.0f}", f"{own / plain:.1f}x")
    use_cores(threads[0]), cv2.setNumThreads(threads[1])


@torch.inference_mode()
def _with_wsimil(tile_file: Path) -> None:
    header, coords, preprocessor = (
        read_tiles_header(tile_file),
        read_coords(tile_file),
        Preprocessor(_PREPROCESSING, _CPU),
    )
    with Slide(Path(header.origin.slide_path)) as slide:
        reader = tile_reader(slide, header.geometry, coords, _PREPROCESSING, reference=False)
        for first in range(0, len(coords), CPU_BATCH_SIZE):
            tiles = empty_batch(min(CPU_BATCH_SIZE, len(coords) - first), reader.side, _CPU)
            reader.read(first, tiles.numpy())
            preprocessor.resize(tiles, reader.reduction)


def _with_openslide(tile_file: Path) -> None:
    for tile in plain_tiles(tile_file):
        np.asarray(tile)
