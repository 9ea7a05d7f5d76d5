"""From a batch of uint8 tiles to an encoder's input, on whichever device holds the batch."""

import torch
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import resize_image

from wsimil.features.encoders import Preprocessing


def empty_batch(count: int, side: int, device: torch.device) -> Tensor:
    """On the host, for a reader to fill; pinned if it is bound for a GPU."""
    return torch.empty((count, side, side, 3), dtype=torch.uint8, pin_memory=device.type == "cuda")


class Preprocessor:
    def __init__(self, settings: Preprocessing, device: torch.device) -> None:
        self._size = [settings.side, settings.side]
        self._kept = slice(settings.margin, settings.side - settings.margin)
        self._interpolation = InterpolationMode(settings.interpolation)
        # One value per number of an image row: a loop over rows vectorises, one over three channels does not.
        row = settings.side - 2 * settings.margin
        mean, std = (torch.tensor(each, device=device).repeat(row) for each in (settings.mean, settings.std))
        self._scale, self._shift = 1 / (255 * std), -mean / std

    def resize(self, tiles: Tensor, reduction: int) -> Tensor:
        """uint8 (n, side, side, 3) at the encoder's size: antialiased and rounded, as PIL does it."""
        images = tiles.permute(0, 3, 1, 2)
        resized = resize_image(images, self._size, self._interpolation)
        if reduction > 1:
            # Half-size decoding has blurred already. Antialiasing again is too soft for fine texture, and not at all
            # too harsh for edges; the mean of the two stays nearest to PIL's resize of the full-size pixels.
            resized = _mean(resized, resize_image(images, self._size, self._interpolation, antialias=False))
        return resized.permute(0, 2, 3, 1)[:, self._kept, self._kept]

    def __call__(self, tiles: Tensor, reduction: int) -> Tensor:
        """float32 (n, 3, side, side), channels-last."""
        resized = self.resize(tiles, reduction)
        rows = resized.flatten(2).float().mul_(self._scale).add_(self._shift)
        return rows.view(resized.shape).permute(0, 3, 1, 2)


def _mean(a: Tensor, b: Tensor) -> Tensor:
    """Rounded half to even, without leaving uint8: going through floats costs more than both resizes."""
    differing = a ^ b
    floor = (a & b) + (differing >> 1)
    return floor + (differing & floor & 1)
