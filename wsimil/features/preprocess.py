"""From a batch of uint8 tiles to an encoder's input, on whichever device holds the batch."""

import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import resize_image

from wsimil.features.encoders import Preprocessing


class Preprocessor:
    def __init__(self, settings: Preprocessing, device: torch.device) -> None:
        self._size = [settings.side, settings.side]
        self._interpolation = InterpolationMode(settings.interpolation)
        # One value per number of an image row: a loop over rows vectorises, one over three channels does not.
        mean, std = (torch.tensor(each, device=device).repeat(settings.side) for each in (settings.mean, settings.std))
        self._scale, self._shift = 1 / (255 * std), -mean / std

    def resize(self, tiles: Tensor) -> Tensor:
        """uint8 (n, side, side, 3) at the encoder's size: antialiased and rounded, as PIL does it."""
        return resize_image(tiles.permute(0, 3, 1, 2), self._size, self._interpolation).permute(0, 2, 3, 1)

    def __call__(self, tiles: Tensor) -> Tensor:
        """float32 (n, 3, side, side), channels-last."""
        resized = self.resize(tiles)
        rows = resized.flatten(2).float().mul_(self._scale).add_(self._shift)
        return rows.view(resized.shape).permute(0, 3, 1, 2)
