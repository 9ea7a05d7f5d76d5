"""An epoch's steps."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from wsimil.cohort.bags import Bag, deal
from wsimil.settings import Recipe
from wsimil.training.sources import Source

# Bags (N, D) or (B, N, D), their labels, and their part of the step's bags.
Pass = tuple[Tensor, Tensor, float]


class Epoch:
    """Every tile once, in a new order. Chance comes from torch's generator."""

    def __init__(self, bags: Sequence[Bag], source: Source, recipe: Recipe) -> None:
        self._bags, self._source = bags, source
        self._labels = torch.tensor([bag.label for bag in bags], device=source.device)
        self._samples: list[tuple[int, np.ndarray]] = []
        if recipe.bag_size:
            for index, bag in enumerate(bags):
                seed = int(torch.randint(2**31, ()))
                self._samples += [(index, rows) for rows in deal(source.count(bag), recipe.bag_size, seed)]
        self._batches = torch.randperm(len(self._samples or bags)).split(recipe.batch_size)

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Iterator[Pass]]:
        """Each step's passes, whose gradients add up."""
        passes = self._stacked if self._samples else self._one_by_one
        return (passes(batch.tolist()) for batch in self._batches)

    def _one_by_one(self, batch: list[int]) -> Iterator[Pass]:
        for index in batch:
            yield self._source.features(self._bags[index]), self._labels[index], 1 / len(batch)

    def _stacked(self, batch: list[int]) -> Iterator[Pass]:
        samples = [self._samples[place] for place in batch]
        features = torch.stack([self._source.sample(self._bags[index], rows) for index, rows in samples])
        yield features, self._labels[[index for index, _ in samples]], 1
