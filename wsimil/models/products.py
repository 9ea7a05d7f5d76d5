"""Matrix products through oneDNN, where that is faster than torch's default."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_SMALLEST = 64  # along any side; below it, the call costs more than it saves
# oneDNN compiles and keeps a kernel for each shape, and every bag has its own size. Padded, they share a few.
_ROW_STEP = 32
_MOST_ROWS = 2048


def onednn_is_faster() -> bool:
    """On AMD's CPUs it is twice as fast as the default with AVX-512, and a fifth slower with AVX2."""
    return _HAS_AVX512


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch.nn.functional.linear."""
    rows = x.shape[:-1].numel()
    if not _suits(x, weight, rows):
        return linear(x, weight, bias)
    parts = []
    for part in x.flatten(0, -2).split(_MOST_ROWS) if rows > _MOST_ROWS else [x.flatten(0, -2)]:
        missing = -len(part) % _ROW_STEP
        result = _Affine.apply(pad(part, (0, 0, 0, missing)) if missing else part, weight, bias)
        parts.append(result[: len(part)] if missing else result)
    return (torch.cat(parts) if len(parts) > 1 else parts[0]).unflatten(0, x.shape[:-1])


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, for equal stacks of matrices whose sizes do not change from bag to bag."""
    if not _suits(a, b, a.shape[-2]):
        return a @ b
    pairs = zip(a.flatten(0, -3), b.flatten(0, -3), strict=True)
    return torch.stack([_Affine.apply(left, right.T, None) for left, right in pairs]).unflatten(0, a.shape[:-2])


def _suits(x: Tensor, weight: Tensor, rows: int) -> bool:
    is_plain = x.is_cpu and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return onednn_is_faster() and is_plain and min(rows, *weight.shape[-2:]) >= _SMALLEST


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = context.saved_tensors, context.needs_input_grad
        return (
            _Affine.apply(gradient, weight.T, None) if wanted[0] else None,
            _Affine.apply(gradient.T, x.T, None) if wanted[1] else None,
            gradient.sum(0) if wanted[2] else None,
        )
