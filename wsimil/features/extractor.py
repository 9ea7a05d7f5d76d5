"""Extracting one slide: its batches go through a pool that all slides share, and are written in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from wsimil.devices import use_cores
from wsimil.features.calibration import hash_with
from wsimil.features.damage import Damage
from wsimil.features.engine import Engine
from wsimil.features.int8 import Ranges
from wsimil.features.loading import Encoder
from wsimil.features.nvjpeg import DeviceReader
from wsimil.features.options import EngineOptions
from wsimil.features.pixels import tile_reader
from wsimil.features.preprocess import empty_batch
from wsimil.features.tiled import TiledSlides
from wsimil.progress import Advance
from wsimil.resources import worker_count
from wsimil.slides.direct import DirectReader
from wsimil.slides.reader import SquareReader, fastest_reader
from wsimil.slides.slide import Slide
from wsimil.store.features import FeaturesOrigin, write_features
from wsimil.store.tiles import Geometry, read_coords, read_tiles_header
from wsimil.store.work import slide_file

Encoded = tuple[np.ndarray, dict[int, str]]  # a batch's features, and its damaged tiles


@dataclass(frozen=True)
class Extraction:
    """All that another process needs to make the same features."""

    encoder: str
    weights: Path | None
    weights_hash: str
    options: EngineOptions
    int8_ranges: Ranges | None
    workers: int | None
    target: Path


class Extractor:
    def __init__(self, encoder: Encoder, extraction: Extraction) -> None:
        self.extraction, self._workers = extraction, worker_count(extraction.workers)
        self.engine = Engine(encoder, extraction.options, extraction.int8_ranges)
        self._callers_threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._workers, initializer=partial(use_cores, 1))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        use_cores(self._callers_threads)

    def extract(self, tiled: TiledSlides, slide_id: str, advance: Advance) -> int:
        tiles, coords = read_tiles_header(tiled.files[slide_id]), read_coords(tiled.files[slide_id])
        engine, path, geometry = self.engine, tiled.slide(slide_id, tiles), tiles.geometry
        with Slide(path) as slide:
            reader, on_gpu = self._readers(slide, geometry, coords)
            origin = FeaturesOrigin(
                encoder=engine.encoder.spec.name,
                weights_hash=hash_with(engine.encoder.weights_hash, self.extraction.int8_ranges),
                slide_fingerprint=tiles.origin.slide_fingerprint,
                tiles_fingerprint=tiles.fingerprint,
                reader="direct-nvjpeg" if on_gpu else reader.name,
                precision=engine.precision,
                device=str(engine.device),
                batch_size=engine.batch_size,
                workers=self._workers,
                settings=tiles.origin.settings | self._settings,
            )
            damage, target = Damage(path, coords), slide_file(self.extraction.target, slide_id)
            batches = self._batches(partial(self._encode, reader, on_gpu), len(coords), damage, advance)
            write_features(target, batches, engine.width, engine.dtype, len(coords), coords, geometry, origin)
        damage.report()
        return len(coords) - len(damage.causes)

    def _readers(
        self, slide: Slide, geometry: Geometry, coords: np.ndarray
    ) -> tuple[SquareReader, DeviceReader | None]:
        asked, device = self.extraction.options.reader, self.engine.device
        if asked == "nvjpeg":
            level, side = geometry.patch_level, geometry.patch_size
            direct = fastest_reader(slide, level, coords, side)
            if isinstance(direct, DirectReader) and direct.is_on_whole_pixels:
                sample, on_gpu = empty_batch(min(len(coords), 8), side, device), DeviceReader(direct, device)
                fastest_reader(slide, level, coords[: len(sample)], side).read(0, sample.numpy())
                if on_gpu.agrees_with(sample):
                    return direct, on_gpu
        return tile_reader(slide, geometry, coords, self.engine.encoder.preprocessing, asked == "openslide"), None

    @property
    def _settings(self) -> dict[str, object]:
        weights, ranges = self.engine.encoder.weights, self.extraction.int8_ranges
        return {
            "precision": self.engine.precision,
            "dtype": self.engine.dtype,
            "reference_pixels": self.extraction.options.reader == "openslide",
            "weights": str(weights.absolute()) if weights else "",
        } | ({"int8_ranges": ranges} if ranges else {})

    def _batches(
        self, encode: Callable[[int, int], Encoded], count: int, damage: Damage, advance: Advance
    ) -> Iterator[np.ndarray]:
        """Each batch's features in order, with enough batches under way to keep every worker busy."""
        size = self.engine.batch_size
        firsts = deque(range(0, count, size))
        under_way: deque[Future[Encoded]] = deque()
        while firsts or under_way:
            while firsts and len(under_way) < 2 * self._workers:
                first = firsts.popleft()
                under_way.append(self._pool.submit(encode, first, min(size, count - first)))
            features, causes = under_way.popleft().result()
            damage.add(causes)
            advance(len(features))
            yield features

    def _encode(self, reader: SquareReader, on_gpu: DeviceReader | None, first: int, count: int) -> Encoded:
        tiles, causes = on_gpu.read(first, count) if on_gpu else None, {}
        if tiles is None:
            tiles = empty_batch(count, reader.side, self.engine.device)
            causes = reader.read(first, tiles.numpy())
        features = self.engine.encode(tiles, reader.reduction)
        features[[row - first for row in causes]] = np.nan
        return features, causes
