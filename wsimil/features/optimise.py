"""Rewriting an encoder for fast inference, without changing what it computes."""

import logging

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse as fold_batch_norm

from wsimil.features import transformer
from wsimil.features.fusion import can_fuse, fuse_convolutions
from wsimil.models.products import onednn_is_faster

log = logging.getLogger(__name__)

_USUAL_TOKENS = 197  # a hint for the weights' layout; any number works


def optimised(model: nn.Module, device: torch.device, dtype: torch.dtype, batch_size: int) -> nn.Module:
    """Takes `model` apart. Run the result under autocast unless `dtype` is float32."""
    model, use_onednn = _folded(model), device.type == "cpu" and can_fuse(dtype)
    blocks = transformer.plain_blocks(model)
    for block in blocks if use_onednn else ():
        transformer.fold_layer_scales(block)
    exact = _convert_weights(model, dtype)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if isinstance(model, fx.GraphModule) and use_onednn:
        return fuse_convolutions(model, batch_size)  # these ignore autocast, and keep their weights' dtype
    for name in exact:
        model.set_submodule(name, _InFloat32(model.get_submodule(name), dtype))
    for block in blocks if use_onednn and onednn_is_faster() else ():
        transformer.pack_linears(block, batch_size * _USUAL_TOKENS)
        if dtype == torch.bfloat16:
            transformer.attend_by_products(block)
    transformer.keep_class_token_only(model, blocks)
    return model


def _convert_weights(model: nn.Module, dtype: torch.dtype) -> list[str]:
    """Once, where autocast would do it for every batch. Returns the layers that are left in float32."""
    names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    # The first layer finds small differences between near-white pixels, which bf16 rounds away.
    exact = names[:1] if dtype == torch.bfloat16 else []
    for name in names[len(exact) :]:
        model.get_submodule(name).to(dtype)
    return exact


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
