"""Running an encoder on batches of tiles, from many threads at once."""

import logging
import threading

import numpy as np
import torch
from torch import Tensor, nn

from wsimil.devices import has_native_bf16, needing_memory, out_of_memory
from wsimil.errors import WsimilError, require, require_choice
from wsimil.features.loading import Encoder, feature_width, load_encoder
from wsimil.features.optimise import optimised
from wsimil.features.preprocess import Preprocessor, empty_batch

log = logging.getLogger(__name__)

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# On a CPU a batch's activations should stay in cache; a GPU needs enough work to hide its launches.
_BATCH_SIZES = {"cpu": 4, "cuda": 128}


def choose_precision(name: str, device: torch.device) -> str:
    require_choice("--precision", name, ("auto", *PRECISIONS))
    if device.type == "cuda":
        return "fp16" if name == "auto" else name
    require(name != "fp16", "--precision fp16 is for GPUs. On a CPU choose auto, bf16 or fp32.")
    return ("bf16" if has_native_bf16(device) else "fp32") if name == "auto" else name


def choose_batch_size(given: int | str, device: torch.device) -> int:
    if given == "auto":
        return _BATCH_SIZES[device.type]
    require(str(given).isdecimal() and int(given) >= 1, f"--batch-size takes auto or a number from 1, not {given}.")
    return int(given)


class Engine:
    """On a CPU each thread encodes its own batch on its own core, which beats sharing every layer among cores.
    On CUDA the threads take turns to queue work, and read their next batch while the GPU is busy.
    """

    def __init__(self, encoder: Encoder, device: torch.device, precision: str, batch_size: int, dtype: str) -> None:
        self.encoder, self.device, self.precision = encoder, device, precision
        self.batch_size, self.dtype = batch_size, dtype
        self._preprocess = Preprocessor(encoder.preprocessing, device)
        with needing_memory(device):
            self._model = optimised(encoder.model, device, PRECISIONS[precision], batch_size)
        self._tiles_that_fit = batch_size
        self._fp32_model: nn.Module | None = None
        self._gpu_turn, self._fp32_loading = threading.Lock(), threading.Lock()
        self._copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        sample = self._run(self._model, precision, empty_batch(1, encoder.preprocessing.side, device).zero_(), 1)
        self.width = feature_width(encoder.spec, sample.shape)

    def encode(self, tiles: Tensor, reduction: int) -> np.ndarray:
        """Finite features, (n, width) in the storage dtype, for uint8 tiles (n, side, side, 3) from a reader."""
        features = self._run(self._model, self.precision, tiles, reduction)
        if not np.isfinite(features).all() and self.precision != "fp32":
            features = self._run(self._in_fp32(), "fp32", tiles, reduction)
        if not np.isfinite(features).all():
            fix = "Store them with --dtype float32." if self.dtype == "float16" else "Check --weights."
            raise WsimilError(f"{self.encoder.spec.name} gives features that are NaN or infinite, even in fp32. {fix}")
        return features

    def _in_fp32(self) -> nn.Module:
        with self._fp32_loading:
            if self._fp32_model is None:
                log.warning("Some features overflowed in %s. Those batches are redone in fp32.", self.precision)
                model = load_encoder(self.encoder.spec, self.encoder.weights).model
                self._fp32_model = optimised(model, self.device, torch.float32, self.batch_size)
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
        if self._copy_stream is None:
            return self._forward(model, precision, tiles, reduction).numpy()
        with torch.cuda.device(self.device):
            with self._gpu_turn:
                with torch.cuda.stream(self._copy_stream):
                    on_device = tiles.to(self.device, non_blocking=True)
                torch.cuda.current_stream().wait_stream(self._copy_stream)
                on_device.record_stream(torch.cuda.current_stream())
                features = self._forward(model, precision, on_device, reduction).to("cpu", non_blocking=True)
                arrived = torch.cuda.Event(blocking=True)  # sleeps, where the default would spin on a reader's core
                arrived.record()
            arrived.synchronize()
        return features.numpy()

    def _forward(self, model: nn.Module, precision: str, tiles: Tensor, reduction: int) -> Tensor:
        inputs = self._preprocess(tiles, reduction)
        with torch.autocast(self.device.type, PRECISIONS[precision], enabled=precision != "fp32"):
            return model(inputs).to(getattr(torch, self.dtype))
