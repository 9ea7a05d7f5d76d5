"""The curves behind the slide-level metrics, each as x and y from 0 to 1."""

import numpy as np

Curve = tuple[np.ndarray, np.ndarray]


def roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """False against true positive rate. It needs both classes."""
    found, false = _counts(is_positive, scores)
    return np.append(0, false / false[-1]), np.append(0, found / found[-1])


def precision_recall_curve(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """Recall against precision, as steps, so that its area is the average precision."""
    found, false = _counts(is_positive, scores)
    return np.append(0, found / found[-1]).repeat(2)[1:-1], (found / (found + false)).repeat(2)


def calibration_curve(is_positive: np.ndarray, probabilities: np.ndarray, bins: int) -> Curve:
    """For each bin of equal width that is not empty: its mean probability, and its share of positives."""
    numbers = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probabilities)
    counts, sums, hits = (np.bincount(numbers, weights, bins) for weights in (None, probabilities, is_positive))
    return sums[counts > 0] / counts[counts > 0], hits[counts > 0] / counts[counts > 0]


def _counts(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """True and false positives at each threshold, from the highest down."""
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    found = np.cumsum(is_positive[order])[ends]
    return found, ends + 1 - found
