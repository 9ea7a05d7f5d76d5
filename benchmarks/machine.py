"""This machine, and how fast it can multiply matrices, which no encoder or model can pass."""

import platform
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from wsimil.devices import has_native_bf16, use_cores
from wsimil.features.fusion import can_fuse
from wsimil.resources import worker_count

_ROWS, _INNER, _COLUMNS = 768, 1024, 1024  # large enough to keep the multipliers busy, small enough for the cache
_GPU_SIDE = 16_384
_SECONDS = 1.5


def description() -> str:
    bf16 = ", native bf16" * has_native_bf16(torch.device("cpu"))
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{worker_count(None)} cores ({platform.machine()}, {capability}{bf16}); torch {torch.__version__}"


def product_limit(precision: str) -> float:
    """Operations a second, with every core at a product of its own, by the fastest of torch's routes."""
    threads, cores = torch.get_num_threads(), worker_count(None)
    with ThreadPoolExecutor(cores, initializer=partial(use_cores, 1)) as pool:
        each_route = zip(*map(_routes, [precision] * cores), strict=True)
        rates = [sum(pool.map(_calls_a_second, products)) for products in each_route]
    use_cores(threads)
    return 2 * _ROWS * _INNER * _COLUMNS * max(rates)


def gpu_product_limit(device: torch.device) -> float:
    """Operations a second in float16, for long enough that the GPU settles at its power limit."""
    x = torch.randn(_GPU_SIDE, _GPU_SIDE, dtype=torch.float16, device=device)
    return 2 * _GPU_SIDE**3 * _calls_a_second(lambda: (x @ x)[0, 0].item())


@torch.no_grad()
def operations_a_tile(model: torch.nn.Module, side: int) -> int:
    """In its convolutions and matrix products, attention's included."""
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        model(torch.zeros(1, 3, side, side))
    return counter.get_total_flops()


def _routes(precision: str) -> list[Callable[[], object]]:
    x, weight = torch.randn(_ROWS, _INNER), torch.randn(_COLUMNS, _INNER)
    if precision == "int8":
        ops, scales, zeros = torch.ops.onednn, torch.ones(_COLUMNS), torch.zeros(_COLUMNS, dtype=torch.int64)
        packed, bytes_ = ops.qlinear_prepack(weight.to(torch.int8), list(x.shape)), x.abs().to(torch.uint8)
        return [
            partial(ops.qlinear_pointwise, bytes_, 1.0, 0, packed, scales, zeros, None, 9.0, 0, None, "none", [], "")
        ]
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
    x, weight = x.to(dtype), weight.to(dtype)
    routes: list[Callable[[], object]] = [partial(torch.mm, x, weight.T)]
    if can_fuse(dtype):
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, _ROWS)
        routes.append(partial(torch.ops.mkldnn._linear_pointwise, x, packed, None, "none", [], ""))
    return routes


def _calls_a_second(product: Callable[[], object]) -> float:
    product()
    started, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _SECONDS:
        product()
        count += 1
    return count / seconds
