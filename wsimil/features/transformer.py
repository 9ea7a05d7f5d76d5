"""Rewriting timm's vision transformers for inference."""

from typing import Any

import torch
from timm.layers import GELU, Attention, LayerScale, Mlp
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn


def plain_blocks(model: nn.Module) -> list[Block]:
    """Those whose every step is known here."""
    return [block for block in model.modules() if type(block) is Block and type(block.attn) is Attention]


def keep_class_token_only(model: nn.Module, blocks: list[Block]) -> None:
    """If the class token is the output, the last block need not project or transform the other tokens."""
    is_output = type(model) is VisionTransformer and model.global_pool == "token" and model.attn_pool is None
    if is_output and isinstance(model.blocks, nn.Sequential) and model.blocks[-1] in blocks:
        model.blocks[-1] = _LastBlock(model.blocks[-1])


class _FirstToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, :1]


class _LastBlock(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block
        block.attn.proj = nn.Sequential(_FirstToken(), block.get_submodule("attn.proj"))

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens)))
        return token + block.ls2(block.mlp(block.norm2(token)))


def fold_layer_scales(block: Block) -> None:
    """Into the layers before them. Not for float16, in which such small weights would vanish."""
    for name, layer in (("ls1", block.attn.proj), ("ls2", getattr(block.mlp, "fc2", None))):
        if type(scale := getattr(block, name)) is LayerScale and type(layer) is nn.Linear:
            layer.weight.data = layer.weight * scale.gamma[:, None]
            if layer.bias is not None:
                layer.bias.data = layer.bias * scale.gamma
            setattr(block, name, nn.Identity())


def pack_linears(block: Block, rows: int) -> None:
    """For oneDNN's product, which takes GELU along."""
    mlp = block.mlp
    if type(mlp) is Mlp and _is_exact_gelu(mlp.act) and type(first := mlp.fc1) is nn.Linear:
        mlp.set_submodule("fc1", _PackedLinear(first, rows, "gelu"))
        mlp.act = nn.Identity()
    for name, layer in list(block.named_modules()):
        if type(layer) is nn.Linear:
            block.set_submodule(name, _PackedLinear(layer, rows, "none"))


def _is_exact_gelu(layer: nn.Module) -> bool:
    return type(layer) in (nn.GELU, GELU) and getattr(layer, "approximate", "none") == "none"


class _PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear, rows: int, activation: str) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, rows)
        self._bias, self._activation = layer.bias, activation

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self._packed.dtype)
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self._bias, self._activation, [], "none")


def attend_by_products(block: Block) -> None:
    """For bf16 on a CPU, where torch's fused attention is no faster than in float32, and two products are."""
    extras = (getattr(block.attn, name, None) for name in ("q_norm", "k_norm", "norm", "gate"))
    if all(extra is None or type(extra) is nn.Identity for extra in extras):
        block.attn = _ProductAttention(block.attn)


class _ProductAttention(nn.Module):
    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads, self.scale = (
            attention.qkv,
            attention.proj,
            attention.num_heads,
            attention.scale,
        )

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        qkv = self.qkv(tokens).unflatten(-1, (3, self.heads, -1))  # (n, tokens, 3, heads, width)
        mixed = torch.empty_like(qkv[:, :, 0])
        for image, target in zip(qkv, mixed, strict=True):  # one image's scores stay in cache
            queries, keys, values = image.permute(1, 2, 0, 3).contiguous()
            # The softmax ignores what all keys share. Left in, it makes scores so large that bf16 blurs them.
            keys -= keys.mean(1, keepdim=True)
            scores = torch.bmm(queries.mul_(self.scale), keys.mT)
            target.copy_(torch.bmm(scores.softmax(-1), values).transpose(0, 1))
        return self.proj(mixed.flatten(2))
