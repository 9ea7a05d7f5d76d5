"""A panel's measured runs, as the rows of its tables and the marks of its plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wsimil.evaluation.agreement import agreement_estimates
from wsimil.evaluation.estimates import Estimates, paired_differences, pooled
from wsimil.evaluation.evaluator import MeasuredRun
from wsimil.evaluation.scores import scores_of
from wsimil.metric_table import METRIC_KINDS, Column
from wsimil.studies.grid import Panel
from wsimil.studies.tables import Block
from wsimil.visuals.plots import Point, auc_against_aupc, removal_curves


@dataclass(frozen=True)
class PanelResults:
    panel: Panel
    runs: Mapping[str, Sequence[MeasuredRun]]  # by row
    metrics: Sequence[str]
    scores: Sequence[str]

    def blocks(self, pairs: Sequence[tuple[str, str]]) -> dict[str, Block]:
        """This panel's part of each table that has something to show."""
        own = self._pooled()
        pairs = [pair for pair in pairs if set(pair) <= own.keys()]
        tables = {"results": own, "differences": {f"{a} − {b}": paired_differences(own[a], own[b]) for a, b in pairs}}
        if any(METRIC_KINDS[metric].section == "spearman" for metric in self.metrics):
            tables["agreement"] = {
                f"{a} and {b}": pooled(
                    [agreement_estimates(*two) for two in zip(self.runs[a], self.runs[b], strict=False)]
                )
                for a, b in pairs
            }
        return {name: block for name, rows in tables.items() if (block := self._block(rows)).columns}

    def plots(self) -> dict[str, bytes]:
        """PNG files by name; none without removal curves."""
        if not any(METRIC_KINDS[metric].section == "faithfulness" for metric in self.metrics):
            return {}
        points: dict[str, dict[str, Point]] = {score: {} for score in self.scores}
        for title, estimates in self._pooled().items():
            for score in self.scores:
                if aupc := estimates.get(("faithfulness", score, "aupc")):
                    points[score][title] = Point(estimates["classification", "auc"].figure(), aupc.figure())
        curves = {title: self._curves(runs) for title, runs in self.runs.items()}
        return {
            "removal": removal_curves(self.panel.title, curves),
            "auc-aupc": auc_against_aupc(self.panel.title, points),
        }

    def _pooled(self) -> dict[str, Estimates]:
        return {title: pooled([run.estimates for run in runs]) for title, runs in self.runs.items()}

    def _block(self, rows: Mapping[str, Estimates]) -> Block:
        asked = [
            Column(metric, score)
            for metric in self.metrics
            for score in (self.scores if METRIC_KINDS[metric].is_by_score else [""])
        ]
        figures = {title: {c: row[c.key].figure() for c in asked if c.key in row} for title, row in rows.items()}
        figures = {title: own for title, own in figures.items() if own}
        return Block(self.panel, figures, [column for column in asked if any(column in f for f in figures.values())])

    def _curves(self, runs: Sequence[MeasuredRun]) -> dict[str, np.ndarray]:
        """(bags, 101) for each order of removal, on the bags that a model got right."""
        scores, folds = scores_of(runs[0].folds[0]), [results.arrays for run in runs for results in run.removals]
        is_right = np.concatenate([~np.isnan(arrays[f"{scores[0]}/aupc"]) for arrays in folds])
        shown = [score for score in scores if score in self.scores]
        curves = {name: np.concatenate([a[f"{name}/curves"] for a in folds])[is_right] for name in (*shown, "random")}
        return curves | {"random": curves["random"].mean(1)}
