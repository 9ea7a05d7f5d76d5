"""Choosing the torch device."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wsimil.errors import WsimilError, require
from wsimil.resources import worker_count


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


def free_gpu_bytes(device: torch.device) -> int:
    """0 for a CPU. What torch has freed but holds for its own later use counts as free."""
    if device.type != "cuda":
        return 0
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def use_cores(count: int) -> None:
    """For torch's work in this thread, and in those that start later."""
    torch.get_num_threads()  # a thread's first torch call resets its count, so that call comes first
    torch.set_num_threads(count)


@contextmanager
def within_granted_cores() -> Iterator[None]:
    """torch counts the machine's cores, whatever a container's quota or a job's share."""
    callers = torch.get_num_threads()
    use_cores(min(callers, worker_count(None)))
    try:
        yield
    finally:
        use_cores(callers)


def out_of_memory(device: torch.device, other_fix: str = "") -> WsimilError:
    return WsimilError(
        f"{device} is out of memory. Free it, or run the same command with another --device: finished work is kept."
        f" {other_fix}".rstrip()
    )


@contextmanager
def needing_memory(device: torch.device, other_fix: str = "") -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # on a CPU, torch has no class of error for it
        if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise out_of_memory(device, other_fix) from error
        raise


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
