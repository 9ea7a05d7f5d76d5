"""Decoding a slide's stored JPEG tiles on the GPU, for hosts with too few cores to feed it."""

import torch
from torch import Tensor
from torchvision import io

from wsimil.errors import require
from wsimil.slides.direct import DirectReader
from wsimil.slides.formats.contract import BACKGROUND
from wsimil.slides.padding import BLACK, SAMPLE_STEP

# In grey levels, on average. Decoders upsample colour in their own ways; a wrong colour space is off by far more.
_TOLERANCE = 4


class DeviceReader:
    """It reads the plain cases, and leaves the rest to the host's reader."""

    def __init__(self, direct: DirectReader, device: torch.device) -> None:
        # torchvision has announced that its decoders will go.
        require(hasattr(io, "decode_jpeg"), "This torchvision has no JPEG decoder. Leave out --reader nvjpeg.")
        self._direct, self._device = direct, device

    def agrees_with(self, reference: Tensor) -> bool:
        """`reference` has the first squares, as the host decodes them."""
        own = self.read(0, len(reference))
        return own is not None and (own.cpu().float() - reference).abs().mean().item() <= _TOLERANCE

    def read(self, first: int, count: int) -> Tensor | None:
        """uint8 (count, side, side, 3) on the device; None if there may be damage or padding among them."""
        streams, parts = self._direct.stored(first, count)
        if not streams or not all(stream.endswith(b"\xff\xd9") for stream in streams):  # JPEG's end marker
            return None
        try:
            encoded = [torch.frombuffer(bytearray(stream), dtype=torch.uint8) for stream in streams]
            decoded = io.decode_jpeg(encoded, io.ImageReadMode.RGB, self._device)
            side = self._direct.side
            squares = torch.full((count, side, side, 3), BACKGROUND, dtype=torch.uint8, device=self._device)
            for square, target, stream, source in parts:
                squares[square][target] = decoded[stream].permute(1, 2, 0)[source]
        except RuntimeError:
            return None
        return None if squares[:, ::SAMPLE_STEP, ::SAMPLE_STEP].amax(-1).min() <= BLACK else squares
