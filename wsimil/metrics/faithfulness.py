"""Whether a prediction rests on the tiles that a score ranks first."""

import numpy as np

from wsimil.metrics.arrays import softmax

STEPS = 100
RANDOM_ORDERS = 3
_MILLET_STEPS = slice(0, 51, 5)


def removed_counts(tiles: int) -> np.ndarray:
    """How many tiles are gone at 0%, 1%, ..., 99%."""
    return np.arange(STEPS) * tiles // STEPS


def pooled_after_removal(attention: np.ndarray, values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Each branch's softmax-weighted mean of the values at each step: (K, N) and (N, H) to (100, K, H).

    The tiles that go at one step are pooled once, as a block. Each step then pools the blocks that are left, by
    the logarithms of their weights: once the top tiles are gone, exp(u) of the rest may underflow.
    """
    starts, steps = np.unique(removed_counts(len(order)), return_inverse=True)
    sizes = np.diff(starts, append=len(order))
    scores = attention[:, order].astype(np.float64)
    peaks = np.maximum.reduceat(scores, starts, axis=1)  # (K, blocks)
    weights = np.exp(scores - peaks.repeat(sizes, axis=1))
    totals = np.add.reduceat(weights, starts, axis=1)
    blocks = (slice(start, start + size) for start, size in zip(starts.tolist(), sizes.tolist(), strict=True))
    weights = weights.astype(values.dtype)  # so that the values are not converted
    means = np.stack([weights[:, block] @ values[order[block]] for block in blocks], axis=1) / totals[..., None]

    is_left = np.arange(len(starts)) >= steps[:, None]  # (100, blocks)
    return (softmax(np.where(is_left, (peaks + np.log(totals))[:, None], -np.inf)) @ means).swapaxes(0, 1)


def aupc(curves: np.ndarray) -> np.ndarray:
    """The mean of each curve (..., 101) relative to its start. Lower is more faithful; it can pass 1."""
    return (curves / curves[..., :1]).mean(-1)


def aopcr(curves: np.ndarray, random_curves: np.ndarray) -> np.ndarray:
    """How much more a ranking's removal hurts than random removal, (..., orders, 101). Higher is more faithful."""
    return aupc(random_curves).mean(-1) - aupc(curves)


def aopcr_millet(logits: np.ndarray, random_logits: np.ndarray) -> np.ndarray:
    """MILLET's AOPCR: how much lower the logit is than under random removal, on average at 0%, 5%, ..., 50%."""
    return random_logits[..., _MILLET_STEPS].mean((-2, -1)) - logits[..., _MILLET_STEPS].mean(-1)
