"""How an encoder is to be run. What is `auto` is settled on the machine that runs it."""

from dataclasses import dataclass

import torch

from wsimil.devices import has_native_bf16, require_device_name
from wsimil.errors import require, require_choice
from wsimil.features.fusion import can_fuse

CPU_BATCH_SIZE = 4  # so that a batch's activations stay in cache


@dataclass(frozen=True)
class EngineOptions:
    device: str = "auto"
    precision: str = "auto"
    batch_size: int | None = None
    dtype: str = "float32"
    reader: str = "auto"
    compile: bool = False
    cuda_graphs: bool = False

    def __post_init__(self) -> None:
        require_device_name(self.device)
        require_choice("--precision", self.precision, ("auto", "fp32", "bf16", "fp16", "int8"))
        require_choice("--dtype", self.dtype, ("float32", "float16"))
        require_choice("--reader", self.reader, ("auto", "openslide", "nvjpeg"))

    def precision_on(self, device: torch.device) -> str:
        """Refuses the options that this device cannot follow."""
        if device.type == "cuda":
            require(self.precision != "int8", "--precision int8 is for CPUs. Leave it out, or pass --device cpu.")
            return "fp16" if self.precision == "auto" else self.precision
        for_gpus = {
            "--precision fp16": self.precision == "fp16",
            "--reader nvjpeg": self.reader == "nvjpeg",
            "--compile": self.compile,
            "--cuda-graphs": self.cuda_graphs,
        }
        for option, is_asked in for_gpus.items():
            require(not is_asked, f"{option} is for GPUs, and this runs on a CPU. Leave it out.")
        require(self.precision != "int8" or can_fuse(torch.float32), "int8 features need an x86 CPU with AVX2.")
        return ("bf16" if has_native_bf16(device) else "fp32") if self.precision == "auto" else self.precision


def parse_batch_size(given: int | str) -> int | None:
    if given == "auto":
        return None
    require(str(given).isdecimal() and int(given) >= 1, f"--batch-size takes auto or a number from 1, not {given}.")
    return int(given)
