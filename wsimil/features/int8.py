"""Running a convolutional encoder on 8-bit integers, with oneDNN's kernels."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn

from wsimil.features.fusion import FusedConv

Ranges = Mapping[str, list[float]]  # the lowest and highest value at each node of the graph, by its name

# Without VNNI, x86 adds two products in 16 bits, which 8-bit weights would overflow. With 7 every CPU agrees.
_LARGEST_WEIGHT = 63


def int8_convolutions(model: fx.GraphModule) -> list[fx.Node]:
    """Not the first, which finds small differences between near-white pixels."""
    called = (node for node in model.graph.nodes if node.op == "call_module")
    return [node for node in called if isinstance(model.get_submodule(str(node.target)), FusedConv)][1:]


@torch.inference_mode()
def measure_ranges(model: fx.GraphModule, batches: Iterable[Tensor]) -> Ranges:
    """The mean of the batches' extremes: to clip a rare value costs less than a coarse grid does."""
    watched = {node.name for conv in int8_convolutions(model) for node in (conv, *conv.all_input_nodes)}
    extremes: dict[str, list[tuple[float, float]]] = {name: [] for name in sorted(watched)}

    class Watcher(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            values = super().run_node(node)
            if node.name in watched:
                # Not as tensors: kept among the large ones, they would stop the heap from using those again.
                extremes[node.name].append((min(values.amin().item(), 0), max(values.amax().item(), 0)))
            return values

    for batch in batches:
        Watcher(model).run(batch)
    return {name: torch.tensor(pairs, dtype=torch.float32).mean(0).tolist() for name, pairs in extremes.items()}


def quantised(model: nn.Module, ranges: Ranges) -> fx.GraphModule:
    """Rewrite a fused float32 model in place. Between two convolutions, values stay in 8 bits."""
    assert isinstance(model, fx.GraphModule)
    graph, convs = model.graph, int8_convolutions(model)
    grids, order = {name: _Grid(*limits) for name, limits in ranges.items()}, {n: i for i, n in enumerate(graph.nodes)}
    # oneDNN adds to a residual in place, which is safe once nothing else needs it.
    keeps = {
        conv: conv.args[0] is conv.args[-1] or any(order[user] > order[conv] for user in conv.all_input_nodes[-1].users)
        for conv in convs
    }
    for conv in convs:
        fused, inputs = model.get_submodule(str(conv.target)), [grids[node.name] for node in conv.all_input_nodes]
        assert isinstance(fused, FusedConv)
        model.set_submodule(str(conv.target), _Int8Conv(fused, inputs, grids[conv.name], keeps[conv]))
    for node in [node for node in graph.nodes if node.name in grids]:
        if others := [user for user in node.users if (user in convs) != (node in convs)]:
            grid = grids[node.name]
            with graph.inserting_after(node):
                converted = graph.call_function(
                    _to_float if node in convs else _to_uint8, (node, grid.scale, grid.zero)
                )
            for user in others:
                user.replace_input_with(node, converted)
    model.recompile()
    return model


class _Grid:
    """A byte b stands for (b − zero)·scale."""

    def __init__(self, low: float, high: float) -> None:
        self.scale = (high - low) / 255 or 1.0
        self.zero = round(-low / self.scale)


def _to_uint8(values: Tensor, scale: float, zero: int) -> Tensor:
    return (values / scale).add_(zero + 0.5).clamp_(0, 255).to(torch.uint8)


def _to_float(values: Tensor, scale: float, zero: int) -> Tensor:
    return values.float().sub_(zero).mul_(scale)


def _rounded(weights: Tensor) -> Tensor:
    """So that the errors within each kernel cancel: neighbouring pixels are alike, and would add them up."""
    exact = weights.flatten(2) if weights.shape[2:].numel() > 1 else weights.flatten(1)
    floors = exact.floor()
    places = (floors - exact).argsort(dim=-1, stable=True).argsort(-1)  # the largest remainder first
    return (floors + (places < (exact - floors).sum(-1, keepdim=True).round())).view(weights.shape)


class _Int8Conv(nn.Module):
    def __init__(self, fused: FusedConv, inputs: list[_Grid], output: _Grid, keeps_residual: bool) -> None:
        super().__init__()
        conv = fused.conv
        self._inputs, self._output, self._keeps_residual = inputs, output, keeps_residual
        self._layout, self._activation = (conv.stride, conv.padding, conv.dilation, conv.groups), fused.activation
        self._batch_size, self._bias = fused.batch_size, conv.bias
        self._scales = conv.weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / _LARGEST_WEIGHT
        self._zeros = torch.zeros(len(self._scales), dtype=torch.int64)
        self._weight = _rounded(conv.weight / self._scales.view(-1, 1, 1, 1)).to(torch.int8).contiguous()
        self._packed: Tensor | None = None

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        ops, source, added = torch.ops.onednn, self._inputs[0], self._inputs[-1]
        if self._packed is None:
            shape = [self._batch_size, *x.shape[1:]]
            self._packed = ops.qconv_prepack(
                self._weight, self._scales, source.scale, source.zero, *self._layout, shape
            )
        operands = (x, source.scale, source.zero, self._packed, self._scales, self._zeros)
        rest = (self._bias, *self._layout, self._output.scale, self._output.zero, None)
        if residual is None:
            return ops.qconv_pointwise(*operands, *rest, self._activation, [], "")
        residual = residual.to(memory_format=torch.channels_last, copy=self._keeps_residual)
        return ops.qconv2d_pointwise.binary(
            *operands, residual, *rest, added.scale, added.zero, "sum", 1.0, "relu", [], ""
        )
