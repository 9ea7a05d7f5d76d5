"""Whether a prediction rests on the tiles that a score ranks first."""

import numpy as np

from wsimil.metrics.arrays import softmax

STEPS = 100
RANDOM_ORDERS = 3


def removal_curve(
    attention: np.ndarray, tile_logits: np.ndarray, blank_logits: np.ndarray, order: np.ndarray, label: int
) -> np.ndarray:
    """The probability of `label` with the first 0%, 1%, ..., 99% of `order` removed, then for an all-zero bag.

    A bag's logits are the attention-weighted mean of its tiles' logits, and no tile's values depend on the
    others. So running sums from the last tile backwards give every step without running the model again.
    """
    scores = attention[order[::-1]].astype(np.float64)  # (N,)
    logits = tile_logits[order[::-1]].astype(np.float64)  # (N, C)
    last_kept = len(order) - 1 - np.arange(STEPS) * len(order) // STEPS
    # Summed as logarithms: once the top tiles are gone, exp(u) of the rest may underflow. That needs positive
    # logits, and adding one number to all of them changes no probability.
    total = np.logaddexp.accumulate(scores)[last_kept]
    weighted = np.logaddexp.accumulate(scores[:, None] + np.log(logits - logits.min() + 1))[last_kept]
    return softmax(np.vstack([np.exp(weighted - total[:, None]), blank_logits]))[:, label]


def aupc(curves: np.ndarray) -> np.ndarray:
    """The mean of each curve (..., 101) relative to its start. Lower is more faithful; it can pass 1."""
    return (curves / curves[..., :1]).mean(-1)


def aopcr(curves: np.ndarray, random_curves: np.ndarray) -> np.ndarray:
    """How much more a ranking's removal hurts than random removal, (..., orders, 101). Higher is more faithful."""
    return aupc(random_curves).mean(-1) - aupc(curves)
