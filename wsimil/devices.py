"""Choosing the torch device."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wsimil.errors import WsimilError, require


def require_device_name(name: str) -> None:
    is_known = re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name)
    require(bool(is_known), f"--device takes auto, cpu, cuda or cuda:N, not {name}.")


def choose_device(name: str) -> torch.device:
    """Of several GPUs, the first."""
    require_device_name(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cpu":
        return device
    index, count = device.index or 0, torch.cuda.device_count()
    require(index < count, f"--device {name} is not there: torch sees {count} GPUs. Pass --device cpu or auto.")
    return torch.device("cuda", index)


def every_gpu(name: str) -> list[str]:
    """Unless --device names one device: each visible GPU, as CUDA_VISIBLE_DEVICES would name it."""
    count = torch.cuda.device_count() if name in ("auto", "cuda") and torch.cuda.is_available() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return visible.replace(" ", "").split(",")[:count] if visible else list(map(str, range(count)))


def out_of_memory(device: torch.device, other_fix: str = "") -> WsimilError:
    return WsimilError(
        f"{device} is out of memory. Free it, or run the same command with another --device: finished work is kept."
        f" {other_fix}".rstrip()
    )


@contextmanager
def needing_memory(device: torch.device, other_fix: str = "") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise out_of_memory(device, other_fix) from error


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
