"""A trained model's verdict on a slide or patient: from the whole bag, or from sampled bags of the size it knows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsimil.cohort.bags import deal
from wsimil.metrics.arrays import softmax
from wsimil.metrics.contribution import contribution
from wsimil.models.base import AttentionMIL, MILModel
from wsimil.models.heads import AffineHead, PoolingHead, Shares
from wsimil.settings import Recipe


@dataclass(frozen=True)
class Verdict:
    logits: np.ndarray  # (..., C): the mean over the sampled bags
    probabilities: np.ndarray  # (..., C): the mean over them, or the share of their votes


@dataclass(frozen=True)
class Predictor:
    """The model must be in evaluation mode."""

    model: MILModel
    recipe: Recipe

    @property
    def pooling_head(self) -> PoolingHead | None:
        """The head, if the verdict on any part of a bag follows from its tiles' unchanged scores and values."""
        model = self.model
        if isinstance(model, AttentionMIL) and model.tiles_are_independent and not self.recipe.bag_size:
            return model.head if isinstance(model.head, PoolingHead) else None
        return None

    @torch.no_grad()
    def embed(self, features: Tensor) -> Tensor:
        return self.model.embed(features)

    def dealt(self, tiles: Tensor) -> Tensor:
        """(..., N, H) as (..., bags, size, H). The same tiles always fall into the same bags."""
        size = self.recipe.bag_size
        return tiles[..., deal(tiles.shape[-2], size), :] if size else tiles.unsqueeze(-3)

    @torch.no_grad()
    def bag_logits(self, embeddings: Tensor) -> np.ndarray:
        """(..., N, H) to (..., bags, C)."""
        return _array(self.model.aggregate(self.dealt(embeddings)).logits)

    def verdict(self, bag_logits: np.ndarray) -> Verdict:
        votes = bag_logits.argmax(-1, keepdims=True) == np.arange(bag_logits.shape[-1])
        return Verdict(bag_logits.mean(-2), (votes if self.recipe.vote else softmax(bag_logits)).mean(-2))

    @torch.no_grad()
    def explain(self, features: Tensor) -> tuple[Verdict, dict[str, np.ndarray]]:
        """With the tile scores that the model has, named as in `TileScores`."""
        explanation = self.model.explain(self.dealt(self.embed(features)))
        verdict, count = self.verdict(_array(explanation.logits)), len(features)
        tiles = _array(self.dealt(torch.arange(count)[:, None])).ravel()
        first_places = np.unique(tiles, return_index=True)[1]  # a tile that fills up the last bag is in two

        def by_tile(values: Tensor) -> np.ndarray:
            return _array(values.flatten(0, 1))[first_places]

        named = {"attention": explanation.attention, "attention_across_slides": explanation.attention_across_slides}
        scores = {name: by_tile(values) for name, values in named.items() if values is not None}
        if shares := explanation.shares:
            tile_logits, log_scales = by_tile(shares.tile_logits), by_tile(shares.log_weights + shares.log_total)
            evidence = [contribution(log_scales, tile_logits, verdict.logits, c) for c in range(len(verdict.logits))]
            scores |= {"share": _mean_over_bags(shares, tiles, count), "contribution": np.column_stack(evidence)}
            if isinstance(self.pooling_head, AffineHead) and self._branches(features) == 1:
                scores["tile_logits"] = tile_logits
        return verdict, scores

    def _branches(self, features: Tensor) -> int:
        return len(self.model(features[:1]).attention)


def _mean_over_bags(shares: Shares, tiles: np.ndarray, count: int) -> np.ndarray:
    signed = _array(shares.signed())  # (bags, size, C)
    return np.column_stack([np.bincount(tiles, each.ravel(), count) for each in np.moveaxis(signed, -1, 0)]) / len(
        signed
    )


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()
