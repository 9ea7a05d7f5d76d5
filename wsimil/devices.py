"""Choosing the torch device."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wsimil.errors import WsimilError, require


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    require(
        bool(re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name)), f"--device takes auto, cpu, cuda or cuda:N, not {name}."
    )
    device = torch.device(name)
    if device.type == "cpu":
        return device
    index, count = device.index or 0, torch.cuda.device_count()
    require(index < count, f"--device {name} is not there: torch sees {count} GPUs. Pass --device cpu or auto.")
    return torch.device("cuda", index)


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
