"""Running an encoder on batches of tiles, from many threads at once."""

import logging
import threading
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from wsimil.devices import choose_device, needing_memory, out_of_memory
from wsimil.errors import WsimilError
from wsimil.features.fixed_batch import FixedBatch
from wsimil.features.gpu import PROBE_BATCH, GpuQueue, fitting_batch_size
from wsimil.features.int8 import Ranges, quantised
from wsimil.features.loading import Encoder, feature_width, load_encoder
from wsimil.features.optimise import optimised
from wsimil.features.options import CPU_BATCH_SIZE, EngineOptions
from wsimil.features.preprocess import Preprocessor, empty_batch

log = logging.getLogger(__name__)

# int8 starts from the float32 model, and keeps its first layer.
_FLOATS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}


class Engine:
    """On a CPU each thread encodes its own batch on its own core, which beats sharing every layer among cores."""

    def __init__(self, encoder: Encoder, options: EngineOptions, int8_ranges: Ranges | None = None) -> None:
        self.encoder, self.dtype, self.device = encoder, options.dtype, choose_device(options.device)
        self.precision = options.precision_on(self.device)
        self.gpu = GpuQueue(self.device) if self.device.type == "cuda" else None
        self.batch_size = options.batch_size or (PROBE_BATCH if self.gpu else CPU_BATCH_SIZE)
        self._tiles_that_fit = self.batch_size
        self._fp32_model: nn.Module | None = None
        self._fp32_loading = threading.Lock()
        with needing_memory(self.device):
            self._preprocess = Preprocessor(encoder.preprocessing, self.device)
            self._model = optimised(encoder.model, self.device, _FLOATS[self.precision], self.batch_size)
            if int8_ranges:
                self._model = quantised(self._model, int8_ranges)
            self.width = feature_width(encoder.spec, self._encode_blanks(1).shape)
            if self.gpu and not options.batch_size:
                self.batch_size = fitting_batch_size(partial(self._encode_blanks, PROBE_BATCH), self.device)
                self._tiles_that_fit = self.batch_size
            if options.compile or options.cuda_graphs:
                self._fix_batch(options.compile, options.cuda_graphs)

    def encode(self, tiles: Tensor, reduction: int) -> np.ndarray:
        """Finite features, (n, width) in the storage dtype, for uint8 tiles (n, side, side, 3) from a reader."""
        features = self._run(self._model, self.precision, tiles, reduction)
        if not np.isfinite(features).all() and self.precision != "fp32":
            features = self._run(self._in_fp32(), "fp32", tiles, reduction)
        if not np.isfinite(features).all():
            fix = "Store them with --dtype float32." if self.dtype == "float16" else "Check --weights."
            raise WsimilError(f"{self.encoder.spec.name} gives features that are NaN or infinite, even in fp32. {fix}")
        return features

    def _blanks(self, count: int) -> Tensor:
        return empty_batch(count, self.encoder.preprocessing.side, self.device).zero_()

    def _encode_blanks(self, count: int) -> np.ndarray:
        return self._run(self._model, self.precision, self._blanks(count), 1)

    @torch.inference_mode()
    def _fix_batch(self, compiled: bool, captured: bool) -> None:
        full_batch = self._preprocess(self._blanks(self.batch_size).to(self.device), 1)
        with torch.cuda.device(self.device), self._autocast(self.precision):
            self._model = fixed = FixedBatch(self._model, full_batch, compiled)
            if captured:
                fixed.capture()

    def _in_fp32(self) -> nn.Module:
        with self._fp32_loading:
            if self._fp32_model is None:
                log.warning("Some features overflowed in %s. Those batches are redone in fp32.", self.precision)
                # Not optimised: torch.fx traces by patching every module, those in other threads too.
                self._fp32_model = load_encoder(self.encoder.spec, self.encoder.weights).model.to(self.device)
            return self._fp32_model

    def _run(self, model: nn.Module, precision: str, tiles: Tensor, reduction: int) -> np.ndarray:
        """In smaller parts from now on, if the GPU runs out of memory. It may be shared, and have less than before."""
        while True:
            size = min(self._tiles_that_fit, len(tiles))
            try:
                return np.concatenate([self._run_part(model, precision, part, reduction) for part in tiles.split(size)])
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise out_of_memory(self.device) from error
            if size <= self._tiles_that_fit:  # else another thread has lowered it already
                self._tiles_that_fit = size // 2
                log.warning("%s ran out of memory, so batches are cut to %d tiles.", self.device, size // 2)

    @torch.inference_mode()
    def _run_part(self, model: nn.Module, precision: str, tiles: Tensor, reduction: int) -> np.ndarray:
        def forward(on_device: Tensor) -> Tensor:
            inputs = self._preprocess(on_device, reduction)
            with self._autocast(precision):
                return model(inputs).to(getattr(torch, self.dtype))

        return (self.gpu.run(forward, tiles) if self.gpu else forward(tiles)).numpy()

    def _autocast(self, precision: str) -> AbstractContextManager[object]:
        # The weights are converted already, so there is nothing to cache, and a CUDA graph could not bear it.
        dtype = _FLOATS[precision]
        return torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)
