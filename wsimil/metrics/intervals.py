"""Means, spreads and bootstrap intervals, of one run and of the difference between two."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self, TypedDict

import numpy as np

from wsimil.metrics.arrays import mean_of_defined, weighted_mean

DRAWS = 1000


class Figure(TypedDict):
    mean: float | None
    std: float | None
    ci95: list[float] | None
    n: int


class PatientDraws:
    """Patients drawn with replacement. The same patients always get the same draws; row 0 is the cohort as it is."""

    def __init__(self, case_of_bag: Mapping[str, str]) -> None:
        columns = {case: column for column, case in enumerate(sorted(set(case_of_bag.values())))}
        self._columns = {bag: columns[case] for bag, case in case_of_bag.items()}
        self._counts = _counts(len(columns))

    def weights(self, bag_ids: Iterable[str]) -> np.ndarray:
        """How often each of these bags counts, (1 + DRAWS, bags)."""
        return self._counts[:, [self._columns[bag] for bag in bag_ids]]


@dataclass(frozen=True)
class ByModel:
    """A metric that each model has one value of."""

    values: np.ndarray  # (models, 1 + DRAWS)
    slides: int

    @classmethod
    def percent(cls, fractions: Sequence[np.ndarray], slides: int) -> Self:
        return cls(100 * np.reshape(fractions, (-1, 1 + DRAWS)), slides)

    def figure(self) -> Figure:
        return _figure(self.values[:, 0], mean_of_defined(self.values)[1:], self.slides)

    def joined(self, other: Self) -> Self:
        return replace(self, values=np.vstack([self.values, other.values]))

    def minus(self, other: Self) -> Self:
        """Model by model; with unequal numbers of them, only the means can be paired."""
        if len(self.values) == len(other.values):
            return replace(self, values=self.values - other.values)
        return replace(self, values=(mean_of_defined(self.values) - mean_of_defined(other.values))[None])


@dataclass(frozen=True)
class ByBag:
    """A metric that each bag has. One that several models tested counts once, with their mean."""

    values: Mapping[str, list[float]]
    draws: PatientDraws

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, float]], draws: PatientDraws) -> Self:
        """From each model's (bag, value), of which the undefined ones are left out."""
        values: dict[str, list[float]] = {}
        for bag, value in pairs:
            if not np.isnan(value):
                values.setdefault(bag, []).append(value)
        return cls(values, draws)

    def figure(self) -> Figure:
        means = np.array([self._mean(bag) for bag in self.values])
        return _figure(means, weighted_mean(means, self.draws.weights(self.values))[1:], len(means))

    def joined(self, other: Self) -> Self:
        return self.of(((bag, v) for own in (self, other) for bag in own.values for v in own.values[bag]), self.draws)

    def minus(self, other: Self) -> Self:
        """On the bags that both have."""
        shared = (bag for bag in self.values if bag in other.values)
        return self.of(((bag, self._mean(bag) - other._mean(bag)) for bag in shared), self.draws)

    def _mean(self, bag: str) -> float:
        return sum(self.values[bag]) / len(self.values[bag])


@lru_cache(maxsize=1)  # a study keeps the draws of all its runs, which can then share one array
def _counts(patients: int) -> np.ndarray:
    drawn = np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), DRAWS)
    return np.vstack([np.ones(patients), drawn])


def _figure(observed: np.ndarray, drawn: np.ndarray, slides: int) -> Figure:
    observed, drawn = (values[~np.isnan(values)] for values in (observed, drawn))
    return Figure(
        mean=float(observed.mean()) if len(observed) else None,
        std=float(observed.std()) if len(observed) > 1 else None,
        ci95=np.percentile(drawn, [2.5, 97.5]).tolist() if len(drawn) and slides > 1 else None,
        n=slides,
    )
