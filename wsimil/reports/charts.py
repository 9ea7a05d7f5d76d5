"""A run's curves, laid out for the SVG in `pages/parts.html`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wsimil.evaluation.evaluator import MeasuredRun
from wsimil.evaluation.scores import scores_of
from wsimil.metrics.curves import Curve, calibration_curve, precision_recall_curve, roc_curve
from wsimil.store.models import read_model_history
from wsimil.store.runs import FinishedFold, bags_tested_by
from wsimil.visuals.colours import LINE_COLOURS, ORDER_COLOURS

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 290, 10, 210
_GREY = ORDER_COLOURS["random"]


@dataclass(frozen=True)
class Line:
    name: str  # lines with one name share a key
    x: np.ndarray
    y: np.ndarray
    colour: str
    opacity: float = 1
    dashed: bool = False
    dotted: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    note: str
    x_most: float = 1
    y_most: float = 1

    @property
    def x_ticks(self) -> list[tuple[str, float]]:
        return [(f"{tick:g}", round(_LEFT + (_RIGHT - _LEFT) * tick / self.x_most, 1)) for tick in _ticks(self.x_most)]

    @property
    def y_ticks(self) -> list[tuple[str, float]]:
        return [
            (f"{tick:g}", round(_BOTTOM - (_BOTTOM - _TOP) * tick / self.y_most, 1)) for tick in _ticks(self.y_most)
        ]

    def placed(self, line: Line) -> list[list[float]]:
        points = np.column_stack(
            [_LEFT + (_RIGHT - _LEFT) * line.x / self.x_most, _BOTTOM - (_BOTTOM - _TOP) * line.y / self.y_most]
        )
        return points[np.isfinite(points).all(1)].round(1).tolist()


def classification_charts(run: MeasuredRun) -> list[Chart]:
    diagonal = Line("", np.arange(2), np.arange(2), _GREY, dashed=True)
    is_binary = len(run.folds[0].origin.classes) == 2
    each = "A line for each model." if is_binary else "Each class against the rest, over all models."
    groups = [[fold] for fold in run.folds] if is_binary else [run.folds]

    def binned(is_class: np.ndarray, probabilities: np.ndarray) -> Curve:
        return calibration_curve(is_class, probabilities, min(max(len(is_class) // 15, 3), 10))

    return [
        Chart(
            title="ROC curve",
            x_label="False positive rate",
            y_label="True positive rate",
            lines=[diagonal, *_lines(run, groups, roc_curve)],
            note=f"The nearer to the top left, the better; the diagonal is chance. {each}",
        ),
        Chart(
            title="Precision and recall",
            x_label="Recall",
            y_label="Precision",
            lines=list(_lines(run, groups, precision_recall_curve)),
            note=f"How many calls are right, as more of the class is found. {each}",
        ),
        Chart(
            title="Calibration",
            x_label="Predicted probability",
            y_label="Share of that class",
            lines=[diagonal, *_lines(run, [run.folds], binned, dotted=True)],
            note="On the diagonal, a probability can be taken at its word. A dot of few slides says little.",
        ),
    ]


def training_charts(folds: Sequence[FinishedFold]) -> list[Chart]:
    histories = [read_model_history(fold.folder.model) for fold in folds]

    def lines(key: str, name: str, colour: str, factor: float = 1) -> list[Line]:
        curves = [factor * history[key] for history in histories]
        return [Line(name, np.arange(len(curve)) + 1, curve, colour, _opacity(len(curves))) for curve in curves]

    losses = lines("train_loss", "training", LINE_COLOURS[0]) + lines("val_loss", "validation", LINE_COLOURS[1])
    epochs, most = max(len(line.x) for line in losses), max(max(line.y.max() for line in losses), 1e-6)
    note = "A validation loss that rises while the training loss falls is overfitting."
    by_auc = lines("val_auc", "validation", LINE_COLOURS[1], 100)
    return [
        Chart("Loss", "Epoch", "Loss", losses, note, epochs, most),
        Chart("Validation AUC", "Epoch", "AUC", by_auc, "Each model keeps its best epoch.", epochs, 100),
    ]


def removal_charts(run: MeasuredRun) -> list[Chart]:
    """For each class by itself: taking tiles away seldom turns a normal slide into a tumour."""
    charts, classes = [], run.folds[0].origin.classes
    right_in = np.array([bag.label if bag.likeliest == bag.label else -1 for bag in bags_tested_by(run.folds)])
    for label in sorted(set(right_in) - {-1}) if run.removals else ():
        lines = []
        for order in (*scores_of(run.folds[0]), "random"):
            curves = np.concatenate([results.arrays[f"{order}/curves"] for results in run.removals])[right_in == label]
            mean = curves.reshape(-1, curves.shape[-1]).mean(0)
            lines.append(Line(order, np.arange(len(mean)), mean, ORDER_COLOURS[order], dashed=order == "random"))
        note = "A faithful score falls sooner than random order. The mean of the slides that were classified rightly."
        charts.append(
            Chart(f"Removal: {classes[label]}", "Top tiles removed (%)", "Probability of the class", lines, note, 100)
        )
    return charts


def _lines(
    run: MeasuredRun,
    groups: Sequence[Sequence[FinishedFold]],
    curve: Callable[[np.ndarray, np.ndarray], Curve],
    dotted: bool = False,
) -> Iterator[Line]:
    classes = run.folds[0].origin.classes
    for number, label in enumerate([run.positive] if len(classes) == 2 else range(len(classes))):
        for folds in groups:
            bags = bags_tested_by(folds)
            is_class = np.array([bag.label == label for bag in bags])
            if 0 < is_class.sum() < len(bags):
                x, y = curve(is_class, np.array([bag.probabilities[label] for bag in bags]))
                colour = LINE_COLOURS[number % len(LINE_COLOURS)]
                yield Line(classes[label], x, y, colour, _opacity(len(groups)), dotted=dotted)


def _opacity(lines: int) -> float:
    return 1 if lines == 1 else 0.55


def _ticks(most: float) -> list[float]:
    power = 10 ** math.floor(math.log10(most / 5))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 5.5 >= most)
    return [round(step * number, 9) for number in range(math.floor(most / step + 1e-9) + 1)]
