"""The tile scores that are evaluated."""

import numpy as np

from wsimil.store.predictions import TileScores

SCORES = ("attention", "contribution")


def tile_score(tiles: TileScores, score: str, target: int) -> np.ndarray:
    """(N,). Attention is the same for every class; contribution is for `target`."""
    return tiles.attention if score == "attention" else tiles.contribution[:, target]
