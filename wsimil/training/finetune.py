"""Features straight from the slides' pixels, by an encoder that is trained along with the model."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from wsimil.cohort.feature_set import describe_features
from wsimil.devices import has_native_bf16
from wsimil.errors import require
from wsimil.features.damage import Damage
from wsimil.features.loading import Encoder, feature_width
from wsimil.features.pixels import tile_reader
from wsimil.features.preprocess import Preprocessor, empty_batch
from wsimil.features.tiled import TiledSlides
from wsimil.slides.slide import Slide
from wsimil.store.tiles import read_coords, read_tiles_header
from wsimil.training.sources import Source

_TILES_AT_ONCE = {"cpu": 16, "cuda": 128}


class EncodedTiles(Source):
    """The encoder stays in evaluation mode. A bag is all one slide, so its own batch statistics would cancel the
    very differences between slides that are to be learnt.
    """

    def __init__(self, tiled: TiledSlides, loaded: Encoder, device: torch.device) -> None:
        tiles = {key: header or read_tiles_header(tiled.files[key]) for key, header in tiled.headers.items()}
        self._files, self.headers, self.device = tiled.files, tiles, device
        self._slides = {slide_id: tiled.slide(slide_id, header) for slide_id, header in tiles.items()}
        self._damaged: dict[str, list[int]] = {}
        self.name, self._preprocessing = loaded.spec.name, loaded.preprocessing
        self._has_bf16 = has_native_bf16(device)
        self._preprocess = Preprocessor(loaded.preprocessing, device)
        self.encoder = loaded.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        sample = self._encode(empty_batch(1, loaded.preprocessing.side, device).zero_().to(device), 1)
        width, geometry = feature_width(loaded.spec, sample.shape), next(iter(self.headers.values())).geometry
        self.description = describe_features(loaded.spec.name, loaded.weights_hash, width, geometry)

    def fresh(self) -> Self:
        twin = copy.copy(self)
        twin.encoder = copy.deepcopy(self.encoder).requires_grad_()
        return twin

    def slide_features(self, slide_id: str, rows: np.ndarray | None) -> Tensor:
        parts = []
        for tiles, reduction, causes in self._read(
            slide_id, self.coords(slide_id)[slice(None) if rows is None else rows]
        ):
            require(not causes, f"{self._slides[slide_id]} can no longer be read as before. Run the command again.")
            # Only the pixels are kept, and encoded again in the backward pass: the activations of the 768 tiles
            # of one step would fill tens of gigabytes.
            tiles = tiles.to(self.device, non_blocking=True)
            parts.append(checkpoint(self._encode, tiles, reduction, use_reentrant=False))
        return torch.cat(parts)

    def slide_count(self, slide_id: str) -> int:
        return self.headers[slide_id].count - len(self._damaged_rows(slide_id))

    def coords(self, slide_id: str) -> np.ndarray:
        return np.delete(read_coords(self._files[slide_id]), self._damaged_rows(slide_id), 0)

    def _damaged_rows(self, slide_id: str) -> list[int]:
        """A slide is read through once before its first use, so that its bags never change."""
        if slide_id not in self._damaged:
            coords = read_coords(self._files[slide_id])
            damage = Damage(self._slides[slide_id], coords)
            for _, _, causes in self._read(slide_id, coords):
                damage.add(causes)
            damage.report()
            self._damaged[slide_id] = sorted(damage.causes)
        return self._damaged[slide_id]

    def _read(self, slide_id: str, coords: np.ndarray) -> Iterator[tuple[Tensor, int, dict[int, str]]]:
        """Each batch of pixels, its reduction, and its damaged tiles."""
        step = _TILES_AT_ONCE[self.device.type]
        with Slide(self._slides[slide_id]) as slide:
            reader = tile_reader(slide, self.headers[slide_id].geometry, coords, self._preprocessing, reference=False)
            for first in range(0, len(coords), step):
                tiles = empty_batch(min(step, len(coords) - first), reader.side, self.device)
                yield tiles, reader.reduction, reader.read(first, tiles.numpy())

    def _encode(self, tiles: Tensor, reduction: int) -> Tensor:
        inputs = self._preprocess(tiles, reduction)
        # Training is in bf16 where that is fast. Predictions are in fp32, so that they hold on another machine.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=torch.is_grad_enabled() and self._has_bf16):
            return self.encoder(inputs).float()
