"""Slide-level metrics, from 0 to 1.

Each takes `weights`, (draws, slides): how often each slide counts in each bootstrap draw. It gives one value
per draw, so a thousand draws cost a few array operations.
"""

import numpy as np

from wsimil.metrics.arrays import mean_of_defined, ratio, weighted_mean


def auc(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With more than two classes, the mean over the classes present of each against the rest."""
    classes = range(probabilities.shape[1])
    if len(classes) == 2:
        # The ratio keeps the order of slides whose larger probability has rounded to 1.
        with np.errstate(divide="ignore"):
            return _binary_auc(labels == 1, probabilities[:, 1] / probabilities[:, 0], weights)
    return mean_of_defined([_binary_auc(labels == label, probabilities[:, label], weights) for label in classes])


def f1(labels: np.ndarray, predicted: np.ndarray, positive: int, weights: np.ndarray) -> np.ndarray:
    actual, called = labels == positive, predicted == positive
    return ratio(2 * (weights @ (actual & called)), weights @ actual + weights @ called)


def macro_f1(labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return mean_of_defined([f1(labels, predicted, label, weights) for label in np.union1d(labels, predicted)])


def accuracy(labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weighted_mean((labels == predicted).astype(float), weights)


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return mean_of_defined([accuracy(labels, predicted, weights * (labels == label)) for label in np.unique(labels)])


def log_loss(bag_logits: np.ndarray, label: int) -> float:
    """−log of the mean probability that a slide's bags, (bags, C), give its label."""
    logits = bag_logits.astype(np.float64)
    log_probabilities = logits[:, label] - np.logaddexp.reduce(logits, axis=1)
    return float(np.log(len(logits)) - np.logaddexp.reduce(log_probabilities))


def best_threshold(is_positive: np.ndarray, probabilities: np.ndarray) -> float:
    """The t for which `probability >= t` has the highest TPR − FPR; among equals, the nearest to 0.5."""
    # The rates change only at a probability, so each stretch of equal thresholds has its point nearest 0.5 here.
    candidates = np.concatenate([[0.5], probabilities, np.nextafter(probabilities, 2)])
    candidates = candidates[np.argsort(np.abs(candidates - 0.5), kind="stable")]
    positives, negatives = np.sort(probabilities[is_positive]), np.sort(probabilities[~is_positive])
    missed, cleared = np.searchsorted(positives, candidates), np.searchsorted(negatives, candidates)
    return float(candidates[np.argmax(cleared * len(positives) - missed * len(negatives))])  # integers tie exactly


def predicted_class(probabilities: np.ndarray, positive: int, threshold: float) -> int:
    if len(probabilities) > 2:
        return int(probabilities.argmax())
    return positive if probabilities[positive] >= threshold else 1 - positive


def _binary_auc(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive scores above a negative, with ties as half."""
    order = np.argsort(scores)
    _, tie_starts = np.unique(scores[order], return_index=True)
    positives, negatives = (
        np.add.reduceat((weights * members)[:, order], tie_starts, axis=1) for members in (is_positive, ~is_positive)
    )
    wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
    return ratio(wins, positives.sum(1) * negatives.sum(1))
