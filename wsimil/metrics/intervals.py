"""Means, spreads and bootstrap intervals, on the papers' scale of 0 to 100."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from wsimil.metrics.arrays import mean_of_defined, weighted_mean

DRAWS = 1000


class Figure(TypedDict):
    mean: float | None
    std: float | None
    ci95: list[float] | None
    n: int


class PatientDraws:
    """Patients drawn with replacement, once for all models. Row 0 is the cohort as it is."""

    def __init__(self, case_ids: Iterable[str]) -> None:
        self._columns = {case: column for column, case in enumerate(sorted(set(case_ids)))}
        patients = len(self._columns)
        drawn = np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), DRAWS)
        self._counts = np.vstack([np.ones(patients), drawn])

    def weights(self, case_ids: Iterable[str]) -> np.ndarray:
        """How often each of these patients' slides counts, (1 + DRAWS, slides)."""
        return self._counts[:, [self._columns[case] for case in case_ids]]


def over_models(values: Sequence[np.ndarray], slides: int) -> Figure:
    """From each model's value in each draw."""
    by_model = np.reshape(values, (-1, 1 + DRAWS))
    return _figure(by_model[:, 0], mean_of_defined(by_model)[1:], slides)


def over_slides(values: np.ndarray, weights: np.ndarray) -> Figure:
    """From each slide's value."""
    return _figure(values, weighted_mean(values, weights)[1:], len(values))


def _figure(observed: np.ndarray, drawn: np.ndarray, slides: int) -> Figure:
    observed, drawn = (100 * values[~np.isnan(values)] for values in (observed, drawn))
    return Figure(
        mean=float(observed.mean()) if len(observed) else None,
        std=float(observed.std()) if len(observed) > 1 else None,
        ci95=np.percentile(drawn, [2.5, 97.5]).tolist() if len(drawn) and slides > 1 else None,
        n=slides,
    )
