"""From a slide file to 224 px uint8 tiles, opening included: wsimil's reader against OpenSlide with PIL."""

import time
from pathlib import Path

import cv2
import numpy as np
import openslide
import torch
from PIL import Image

from wsimil.features.encoders import ENCODERS
from wsimil.features.pixels import tile_reader
from wsimil.features.preprocess import Preprocessor
from wsimil.slides.slide import Slide
from wsimil.store.tiles import Geometry, read_coords, read_tiles_header

PREPROCESSING = ENCODERS["resnet50"].preprocessing
SIDE = PREPROCESSING.side
BATCH = 4
ROUNDS = 3


def read_with_wsimil(path: Path, geometry: Geometry, coords: np.ndarray) -> None:
    preprocessor = Preprocessor(PREPROCESSING, torch.device("cpu"))
    with Slide(path) as slide:
        reader = tile_reader(slide, geometry, coords, PREPROCESSING, reference=False)
        for first in range(0, len(coords), BATCH):
            tiles = torch.empty((min(BATCH, len(coords) - first), reader.side, reader.side, 3), dtype=torch.uint8)
            reader.read(first, tiles.numpy())
            preprocessor.resize(tiles, reader.reduction)


def read_with_openslide(path: Path, geometry: Geometry, coords: np.ndarray) -> None:
    with openslide.OpenSlide(path) as slide:
        for corner in coords.tolist():
            region = slide.read_region(corner, geometry.patch_level, (geometry.patch_size,) * 2)
            np.asarray(region.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def compare_reading(slides: Path, work: Path) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    headers = {path: read_tiles_header(path) for path in (work / "tiles").glob("*.h5")}
    jobs = [(Path(header.origin.slide_path), header.geometry, read_coords(path)) for path, header in headers.items()]
    seconds: dict[object, list[float]] = {read_with_wsimil: [], read_with_openslide: []}
    for _ in range(ROUNDS):  # in turns, so that a slow spell of the machine falls on both
        for read in (read_with_wsimil, read_with_openslide):
            started = time.perf_counter()
            for job in jobs:
                read(*job)
            seconds[read].append(time.perf_counter() - started)
    ours, plain = (sum(header.count for header in headers.values()) / np.median(each) for each in seconds.values())
    print(f"  {slides}: wsimil {ours:.0f} tiles/s, OpenSlide with PIL {plain:.0f} tiles/s: {ours / plain:.2f}x")
