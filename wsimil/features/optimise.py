"""Rewriting an encoder for fast inference, without changing what it computes."""

import logging

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse as fold_batch_norm

from wsimil.features.fusion import can_fuse, fuse_convolutions

log = logging.getLogger(__name__)


def optimised(model: nn.Module, device: torch.device, dtype: torch.dtype, batch_size: int) -> nn.Module:
    """Takes `model` apart. Run the result under autocast unless `dtype` is float32."""
    model = _folded(model).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    layers = [(name, layer) for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    # The first layer finds small differences between near-white pixels, which bf16 rounds away.
    exact = dict(layers[:1]) if dtype == torch.bfloat16 else {}
    for _, layer in layers[len(exact) :]:
        layer.to(dtype)  # once, where autocast would do it for every batch
    if isinstance(model, fx.GraphModule) and device.type == "cpu" and can_fuse(dtype):
        return fuse_convolutions(model, batch_size)  # these ignore autocast, and keep their weights' dtype
    for name, layer in exact.items():
        model.set_submodule(name, _InFloat32(layer, dtype))
    return model


class _InFloat32(nn.Module):
    def __init__(self, layer: nn.Module, output_dtype: torch.dtype) -> None:
        super().__init__()
        self.layer, self.output_dtype = layer, output_dtype

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.layer(x).to(self.output_dtype)


def _folded(model: nn.Module) -> nn.Module:
    if not any(type(layer) is nn.BatchNorm2d for layer in model.modules()):
        return model
    try:
        return fold_batch_norm(model, inplace=True)
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        log.debug("The encoder cannot be traced (%s), so it runs with its batch norm unfolded.", error)
        return model
