"""Array steps that the metrics share. NaN means undefined throughout."""

from collections.abc import Sequence
from typing import Literal

import numpy as np


def softmax(logits: np.ndarray) -> np.ndarray:
    """In float64, where confident slides still keep their order."""
    powers = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def ranking(scores: np.ndarray) -> np.ndarray:
    """Indices from the highest score down; ties go by index."""
    return np.argsort(-scores, kind="stable")


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator == 0, np.nan, denominator)


def mean_of_defined(values: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Over the first axis."""
    return ratio(np.nansum(values, axis=0), (~np.isnan(np.asarray(values))).sum(axis=0))


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the defined values (n,), for each row of weights (draws, n)."""
    return ratio(weights @ np.nan_to_num(values), weights @ ~np.isnan(values))


def weighted_counts(
    slides: Sequence[np.ndarray], cuts: np.ndarray, weights: np.ndarray, side: Literal["left", "right"] = "right"
) -> np.ndarray:
    """How many of the slides' sorted values are at or below each cut (`left`: below), (draws, cuts)."""
    return weights @ np.array([np.searchsorted(values, cuts, side) for values in slides], float)
