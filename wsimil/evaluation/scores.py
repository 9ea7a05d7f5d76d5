"""The tile scores that are evaluated."""

import numpy as np

from wsimil.store.predictions import TileScores
from wsimil.store.runs import FinishedFold

SCORES = ("attention", "contribution")


def scores_of(fold: FinishedFold) -> list[str]:
    return [score for score in SCORES if score in fold.predictions.tile_datasets]


def tile_score(tiles: TileScores, score: str, target: int, across_slides: bool = False) -> np.ndarray:
    """(N,), for the class `target` where the score depends on the class."""
    values = getattr(tiles, score)
    if across_slides and score == "attention" and tiles.attention_across_slides is not None:
        values = tiles.attention_across_slides
    return values[:, target if values.shape[1] > 1 else 0]
