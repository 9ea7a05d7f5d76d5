"""Each tile's signed evidence for a class, for models that pool by attention and have a linear head."""

import numpy as np


def margins(tile_logits: np.ndarray, slide_logits: np.ndarray, target: int) -> np.ndarray:
    """m_i, for `target` against its strongest rival on this slide. The slide's own margin is exactly Σ a_i m_i."""
    rival = np.where(np.arange(len(slide_logits)) == target, -np.inf, slide_logits).argmax()
    return tile_logits[:, target].astype(np.float64) - tile_logits[:, rival]


def contribution(attention: np.ndarray, tile_logits: np.ndarray, slide_logits: np.ndarray, target: int) -> np.ndarray:
    """sign(m_i)·softplus(u_i + log|m_i|), which is exp(u_i)·m_i on a scale that cannot overflow.

    Within a slide it has the order and signs of the shares a_i m_i. Unlike them it does not shrink when a
    lesion is large, so it can be compared across slides.
    """
    margin = margins(tile_logits, slide_logits, target)
    with np.errstate(divide="ignore"):
        return np.sign(margin) * np.logaddexp(0, attention + np.log(np.abs(margin)))
