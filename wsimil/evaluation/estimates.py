"""Metrics with their bootstrap draws, which can still be pooled and paired; and their form in a JSON file."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from wsimil.evaluation.scores import SCORES
from wsimil.metrics.intervals import ByBag, ByModel

Key = tuple[str, ...]  # the way to a figure, such as ("faithfulness", "attention", "aupc")
Estimates = dict[Key, Any]  # each a ByModel or a ByBag, and under one key always the same of the two

_SECTIONS = ("classification", "faithfulness", "faithfulness_by_class", "localization")


def pooled(runs: Sequence[Estimates]) -> Estimates:
    """As if the runs' models were one run's. The runs must have tested the same bags."""
    return {key: reduce(lambda a, b: a.joined(b), (run[key] for run in runs)) for key in _shared_keys(runs)}


def paired_differences(run: Estimates, baseline: Estimates) -> Estimates:
    """Both met the same draws of patients, so what is only the luck of the draw cancels."""
    return {key: run[key].minus(baseline[key]) for key in _shared_keys([run, baseline])}


def nested_figures(estimates: Mapping[Key, ByModel | ByBag]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for (*way, name), estimate in estimates.items():
        reduce(lambda node, step: node.setdefault(step, {}), way, figures)[name] = estimate.figure()
    return figures


def metric_sections(estimates: Estimates) -> dict[str, Any]:
    """Every section and score has its key, so that a reader need not ask whether it is there."""
    sections: dict[str, Any] = dict.fromkeys(_SECTIONS) | nested_figures(estimates)
    by_class = sections["faithfulness_by_class"] or {}
    for by_score in filter(None, (sections["faithfulness"], sections["localization"], *by_class.values())):
        for score in SCORES:
            by_score.setdefault(score, None)
    return sections


def _shared_keys(runs: Sequence[Estimates]) -> list[Key]:
    return [key for key in runs[0] if all(key in run for run in runs)]
