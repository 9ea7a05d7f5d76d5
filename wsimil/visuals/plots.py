"""Plots of faithfulness, as PNG. They are drawn without pyplot, so no window opens and no state is shared."""

import io
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure as Canvas

from wsimil.metrics.intervals import Figure
from wsimil.visuals.colours import LINE_COLOURS, ORDER_COLOURS

_MARKERS = "os^Dv<>PXp"
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_PLOTS_ACROSS = 4


class Point(NamedTuple):
    auc: Figure
    aupc: Figure


@rc_context(_STYLE)
def removal_curves(title: str, models: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """A plot per model, from the curves (bags, 101) of each order of removal."""
    across = min(len(models), _PLOTS_ACROSS)
    down = math.ceil(len(models) / across)
    canvas = Canvas((max(2.7 * across, 6), 2.2 * down + 1.2), layout="constrained")
    lines = {}
    for place, (name, orders) in enumerate(models.items(), 1):
        axes = canvas.add_subplot(down, across, place, xlim=(0, 100), ylim=(0, 1.02), title=name)
        for order, curves in orders.items():
            if len(curves):
                colour, style = ORDER_COLOURS[order], "--" if order == "random" else "-"
                (lines[order],) = axes.plot(curves.mean(0), style, color=colour)
                axes.fill_between(range(101), *np.percentile(curves, [25, 75], axis=0), color=colour, alpha=0.15, lw=0)
    shown = [order for order in ORDER_COLOURS if order in lines]
    canvas.legend([lines[o] for o in shown], shown, loc="outside upper right", ncols=3, frameon=False)
    canvas.suptitle(title, x=0.01, ha="left", fontweight="bold")
    canvas.supxlabel("Top tiles removed (%). Mean and middle half of the slides classified rightly.", fontsize=10)
    canvas.supylabel("Probability of the true class", fontsize=10)
    return _png(canvas)


@rc_context(_STYLE)
def auc_against_aupc(title: str, scores: Mapping[str, Mapping[str, Point]]) -> bytes:
    """A plot per tile score, with a mark and its 95% intervals for each model."""
    names = list(dict.fromkeys(name for points in scores.values() for name in points))
    canvas = Canvas((4.2 * len(scores) + 2.4, max(4.2, 0.22 * len(names))), layout="constrained")
    plots = canvas.subplots(1, len(scores), sharex=True, sharey=True, squeeze=False)[0]
    marks = {}
    for axes, (score, points) in zip(plots, scores.items(), strict=True):
        axes.set(title=", ".join(filter(None, (title, f"by {score}"))), xlabel="AUPC (lower is more faithful)")
        for name, (auc, aupc) in points.items():
            if auc["mean"] is not None and aupc["mean"] is not None:
                colour, marker = (each[names.index(name) % len(each)] for each in (LINE_COLOURS, _MARKERS))
                axes.plot(aupc["ci95"] or [], [auc["mean"]] * len(aupc["ci95"] or []), color=colour, alpha=0.3, lw=1)
                axes.plot([aupc["mean"]] * len(auc["ci95"] or []), auc["ci95"] or [], color=colour, alpha=0.3, lw=1)
                (marks[name],) = axes.plot(aupc["mean"], auc["mean"], marker, color=colour, mec="white", ms=8, zorder=3)
    plots[0].set_ylabel("AUC")
    shown = [name for name in names if name in marks]
    canvas.legend([marks[name] for name in shown], shown, loc="outside right center", frameon=False)
    return _png(canvas)


def _png(canvas: Canvas) -> bytes:
    picture = io.BytesIO()
    canvas.savefig(picture, format="png", dpi=150)
    return picture.getvalue()
