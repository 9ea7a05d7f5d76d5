"""Keeping a GPU busy from many threads, and choosing the size of its batches."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

from wsimil.devices import free_gpu_bytes

_LARGEST_BATCH = 256  # more gains little, and each reading thread pins a batch of the host's memory
PROBE_BATCH = 8


class GpuQueue:
    """Threads take turns to queue their batches, and read their next while the GPU is busy.

    Tiles arrive on a stream of their own, so that one batch's copy overlaps another's encoding.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._copy_stream = device, torch.cuda.Stream(device)
        self._turn = threading.Lock()
        self._busy: list[float] = []

    @property
    def busy_seconds(self) -> float:
        return sum(self._busy)

    def run(self, forward: Callable[[Tensor], Tensor], tiles: Tensor) -> Tensor:
        """The result is on the host."""
        with torch.cuda.device(self._device):
            # A blocking event sleeps, where the default would spin on a reader's core.
            began, arrived = (torch.cuda.Event(enable_timing=True, blocking=True) for _ in range(2))
            with self._turn:
                with torch.cuda.stream(self._copy_stream):
                    on_device = tiles.to(self._device, non_blocking=True)
                torch.cuda.current_stream().wait_stream(self._copy_stream)
                on_device.record_stream(torch.cuda.current_stream())
                began.record()
                features = forward(on_device).to("cpu", non_blocking=True)
                arrived.record()
            arrived.synchronize()
            self._busy.append(began.elapsed_time(arrived) / 1000)
        return features


def fitting_batch_size(run_probe: Callable[[], object], device: torch.device) -> int:
    """From the memory that a batch of PROBE_BATCH tiles takes."""
    run_probe()  # the first also makes the libraries' workspaces, which do not grow with the batch
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    run_probe()
    bytes_a_tile = (torch.cuda.max_memory_allocated(device) - before) / PROBE_BATCH
    return largest_batch(bytes_a_tile, free_gpu_bytes(device))


def largest_batch(bytes_a_tile: float, free_bytes: int) -> int:
    """A power of two that takes at most half of what is free. The rest is for the batches that wait their turn."""
    fitting = int(min(free_bytes / 2 / max(bytes_a_tile, 1), _LARGEST_BATCH))
    return 2 ** (max(fitting, 1).bit_length() - 1)
