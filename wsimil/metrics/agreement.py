"""How far two models agree on which tiles matter."""

import numpy as np
from scipy.stats import rankdata

from wsimil.metrics.arrays import ratio


def spearman(first: np.ndarray, second: np.ndarray) -> float:
    """Ties share their mean rank. NaN unless each has two distinct scores."""
    a, b = (rankdata(scores) - (len(scores) + 1) / 2 for scores in (first, second))
    return float(ratio(a @ b, np.sqrt((a @ a) * (b @ b))))
