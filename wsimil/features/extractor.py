"""Extracting one slide: its batches go through a pool that all slides share, and are written in order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsimil.features.damage import Damage
from wsimil.features.engine import Engine
from wsimil.features.pixels import tile_reader
from wsimil.features.preprocess import empty_batch
from wsimil.progress import Advance
from wsimil.slides.reader import SquareReader
from wsimil.slides.slide import Slide
from wsimil.store.features import FeaturesOrigin, write_features
from wsimil.store.tiles import TilesHeader


@dataclass(frozen=True)
class Extractor:
    engine: Engine
    pool: Executor
    workers: int
    reference_pixels: bool

    def extract(self, path: Path, tiles: TilesHeader, coords: np.ndarray, target: Path, advance: Advance) -> int:
        engine, geometry = self.engine, tiles.geometry
        with Slide(path) as slide:
            reader = tile_reader(slide, geometry, coords, engine.encoder.preprocessing, self.reference_pixels)
            origin = FeaturesOrigin(
                encoder=engine.encoder.spec.name,
                weights_hash=engine.encoder.weights_hash,
                slide_fingerprint=tiles.origin.slide_fingerprint,
                tiles_fingerprint=tiles.fingerprint,
                reader=reader.name,
                precision=engine.precision,
                device=str(engine.device),
                batch_size=engine.batch_size,
                workers=self.workers,
                settings=tiles.origin.settings | self._settings,
            )
            damage = Damage(path, coords)
            batches = self._batches(reader, len(coords), damage, advance)
            write_features(target, batches, engine.width, engine.dtype, len(coords), coords, geometry, origin)
        damage.report()
        return len(coords) - len(damage.causes)

    @property
    def _settings(self) -> dict[str, object]:
        engine, weights = self.engine, self.engine.encoder.weights
        numbers = {"precision": engine.precision, "dtype": engine.dtype, "reference_pixels": self.reference_pixels}
        return numbers | {"weights": str(weights.absolute()) if weights else ""}

    def _batches(self, reader: SquareReader, count: int, damage: Damage, advance: Advance) -> Iterator[np.ndarray]:
        """Each batch's features in order, with enough batches under way to keep every worker busy."""
        firsts = deque(range(0, count, self.engine.batch_size))
        under_way: deque[Future[tuple[np.ndarray, dict[int, str]]]] = deque()
        while firsts or under_way:
            while firsts and len(under_way) < 2 * self.workers:
                first = firsts.popleft()
                under_way.append(
                    self.pool.submit(self._encode, reader, first, min(self.engine.batch_size, count - first))
                )
            features, causes = under_way.popleft().result()
            damage.add(causes)
            advance(len(features))
            yield features

    def _encode(self, reader: SquareReader, first: int, count: int) -> tuple[np.ndarray, dict[int, str]]:
        tiles = empty_batch(count, reader.side, self.engine.device)
        causes = reader.read(first, tiles.numpy())
        features = self.engine.encode(tiles, reader.reduction)
        features[[row - first for row in causes]] = np.nan
        return features, causes
