"""One oneDNN call for a convolution and what follows it, so that its output is written to memory once."""

import operator

import torch
from torch import Tensor, fx, nn


def can_fuse(dtype: torch.dtype) -> bool:
    """These calls go straight to oneDNN's x86 kernels, with no fallback where the CPU lacks them."""
    has_kernels = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return has_kernels and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())


class FusedConv(nn.Module):
    """conv(x), with ReLU if asked, or ReLU(conv(x) + residual), with the weights kept in oneDNN's layout."""

    def __init__(self, conv: nn.Conv2d, relu: bool, batch_size: int) -> None:
        super().__init__()
        self.conv, self.activation, self.batch_size = conv, "relu" if relu else "none", batch_size
        self._packed: Tensor | None = None

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        conv, ops = self.conv, torch.ops.mkldnn
        layout = (conv.padding, conv.stride, conv.dilation, conv.groups)
        if self._packed is None:  # the best layout depends on the input's size, known only now
            self._packed = ops._reorder_convolution_weight(conv.weight, *layout, [self.batch_size, *x.shape[1:]])
        x = x.to(conv.weight.dtype)
        if residual is None:
            return ops._convolution_pointwise(x, self._packed, conv.bias, *layout, self.activation, [], "")
        return ops._convolution_pointwise.binary(
            x, residual.to(x.dtype), self._packed, conv.bias, *layout, "add", 1.0, "relu", [], None
        )


def fuse_convolutions(model: fx.GraphModule, batch_size: int) -> fx.GraphModule:
    """Rewrite conv, conv + ReLU and conv + add + ReLU in place. Batch norm must be folded already."""

    def module_of(node: fx.Node | None) -> nn.Module | None:
        return model.get_submodule(str(node.target)) if node and node.op == "call_module" else None

    def only_user(node: fx.Node) -> fx.Node | None:
        return next(iter(node.users)) if len(node.users) == 1 else None

    graph = model.graph
    for node in graph.nodes:
        if isinstance(module_of(node), nn.Identity | nn.Dropout):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)

    for node in list(graph.nodes):
        conv = module_of(node)
        if type(conv) is not nn.Conv2d or conv.padding_mode != "zeros" or isinstance(conv.padding, str):
            continue
        chain, inputs = [node], [node.args[0]]
        user = only_user(node)
        # An add that ends in ReLU is a residual block's, where both sides have one shape.
        is_add = user and user.target is operator.add and len(user.all_input_nodes) == 2
        if user and is_add and type(module_of(only_user(user))) is nn.ReLU:
            chain.append(user)
            inputs += [other for other in user.all_input_nodes if other is not node]
            user = only_user(user)
        relu = type(module_of(user)) is nn.ReLU
        chain += [user] if relu else []
        model.add_submodule(f"fused_{node.name}", FusedConv(conv, relu, batch_size))
        with graph.inserting_after(chain[-1]):
            chain[-1].replace_all_uses_with(graph.call_module(f"fused_{node.name}", tuple(inputs)))
        for replaced in reversed(chain):
            graph.erase_node(replaced)
    model.recompile()
    return model
