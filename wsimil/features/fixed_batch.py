"""torch.compile and CUDA graphs, both of which want every batch to have one size."""

import torch
from torch import Tensor, nn


class FixedBatch(nn.Module):
    """Each batch is copied into the same buffer, so its callers must take turns.

    The rows past a short batch keep what they held, which no other row's features depend on.
    """

    def __init__(self, model: nn.Module, full_batch: Tensor, compiled: bool) -> None:
        super().__init__()
        self._model, self._inputs = torch.compile(model, dynamic=False) if compiled else model, full_batch
        self._graph: torch.cuda.CUDAGraph | None = None
        self._outputs = self._model(self._inputs)

    def capture(self) -> None:
        """From now on, one launch replays all of the model's kernels."""
        side, current = torch.cuda.Stream(), torch.cuda.current_stream()
        side.wait_stream(current)
        with torch.cuda.stream(side):  # capture needs a warm-up away from the default stream
            for _ in range(3):
                self._model(self._inputs)
        current.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._outputs = self._model(self._inputs)
        self._graph = graph

    def forward(self, inputs: Tensor) -> Tensor:
        self._inputs[: len(inputs)] = inputs
        if self._graph is None:
            return self._model(self._inputs)[: len(inputs)]
        self._graph.replay()
        return self._outputs[: len(inputs)].clone()
