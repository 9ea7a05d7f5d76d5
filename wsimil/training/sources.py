"""Where a bag's features come from."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from wsimil.cohort.bags import Bag
from wsimil.cohort.feature_set import FeatureSet
from wsimil.cohort.members import Headers
from wsimil.devices import free_gpu_bytes
from wsimil.training.parallel import STEP_BYTES_A_TILE


class Source(ABC):
    name: str  # for the run's name
    headers: Headers
    description: dict[str, Any]  # the encoder, its weights, the features' width and the tiles' scale
    device: torch.device
    encoder: nn.Module  # trained along with the model

    @abstractmethod
    def fresh(self) -> Self:
        """As it was before any training."""

    @abstractmethod
    def slide_features(self, slide_id: str, rows: np.ndarray | None) -> Tensor:
        """float32 (tiles, width) on the device: all of a slide's, or those of these rising rows."""

    @abstractmethod
    def coords(self, slide_id: str) -> np.ndarray | None: ...

    def share_memory_among(self, processes: int) -> None:  # noqa: B027
        """Call it before sending copies to so many."""

    def slide_count(self, slide_id: str) -> int:
        return self.headers[slide_id].count

    def count(self, bag: Bag) -> int:
        return sum(map(self.slide_count, bag.slide_ids))

    def features(self, bag: Bag) -> Tensor:
        return _joined([self.slide_features(slide_id, None) for slide_id in bag.slide_ids])

    def sample(self, bag: Bag, rows: np.ndarray) -> Tensor:
        """These rows of the bag, which may repeat."""
        distinct, places = np.unique(rows, return_inverse=True)
        parts, start = [], 0
        for slide_id in bag.slide_ids:
            stop = start + self.slide_count(slide_id)
            if len(own := distinct[(start <= distinct) & (distinct < stop)]):
                parts.append(self.slide_features(slide_id, own - start))
            start = stop
        return _joined(parts)[places]


class StoredFeatures(Source):
    def __init__(self, name: str, features: FeatureSet, device: torch.device) -> None:
        self.name, self.headers, self.description = name, features.headers, features.description
        self._features, self.device, self.encoder = features, device, nn.Identity()
        self._on_gpu: dict[str, Tensor] = {}
        self._gpu_bytes_left: int | None = None  # asked of the GPU that trains, which may be another process's

    def share_memory_among(self, processes: int) -> None:
        self._features.bytes_left //= processes

    def fresh(self) -> Self:
        return self

    def slide_features(self, slide_id: str, rows: np.ndarray | None) -> Tensor:
        if slide_id not in self._on_gpu and self._takes_room_on_gpu(self._features.headers[slide_id].nbytes):
            self._on_gpu[slide_id] = torch.from_numpy(self._features.read(slide_id)).to(self.device)
        if (kept := self._on_gpu.get(slide_id)) is not None:
            return (kept if rows is None else kept[rows]).float()
        return torch.from_numpy(self._features.features(slide_id, rows)).to(self.device).float()

    def _takes_room_on_gpu(self, size: int) -> bool:
        """Copying a bag there takes longer than its step. The bags get what the largest step is sure to leave."""
        if self._gpu_bytes_left is None:
            largest = max(header.count for header in self.headers.values())
            free = free_gpu_bytes(self.device)
            self._gpu_bytes_left = min(free // 2, free - largest * STEP_BYTES_A_TILE)
        if size > self._gpu_bytes_left:
            return False
        self._gpu_bytes_left -= size
        return True

    def coords(self, slide_id: str) -> np.ndarray | None:
        return self._features.coords(slide_id)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)  # cat would copy a lone part
