"""The metrics as tables show them."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class MetricKind(NamedTuple):
    section: str  # of metrics.json
    title: str
    meaning: str
    decimals: int = 1

    @property
    def is_by_score(self) -> bool:
        return self.section in ("faithfulness", "localization")


_BY_SECTION: dict[str, dict[str, Any]] = {
    "classification": {
        "auc": ("AUC", "How often a slide of a class scores above one that is not; 50 is chance."),
        "f1": ("F1", "High only if most positive slides are found and most positive calls are right."),
        "f1_macro": ("Macro F1", "The mean of every class's F1."),
        "accuracy": ("Accuracy", "The share of slides that are classified rightly."),
        "balanced_accuracy": ("Balanced accuracy", "Accuracy as if every class were equally common."),
    },
    "faithfulness": {
        "aupc": ("AUPC", "How much of a prediction is left as its top tiles are removed; lower is more faithful."),
        "aopcr": ("AOPCR", "How much more removing the top tiles hurts than removing random ones; 0 is no better."),
        "aopcr_millet": ("MILLET AOPCR", "The same in logits, over the first half of the tiles.", 2),
    },
    "localization": {
        "auprc": ("AUPRC", "How well the score ranks annotated tumour above the other tiles of tumour slides."),
        "pg@5": ("PG@5", "The share of tumour slides with annotated tumour among their five top tiles."),
        "best_f1": ("Best F1", "How well the top tiles match the annotated tumour, at the best threshold."),
        "froc": ("FROC", "The share of lesions found while allowing a few false alarms a slide."),
        "auprc_per_slide": ("AUPRC per slide", "AUPRC on each tumour slide by itself, averaged."),
        "auprc_all_slides": ("AUPRC, all slides", "AUPRC with the tiles of the other classes' slides included."),
    },
    "spearman": {
        "all_slides": ("Spearman, all slides", "How alike two models rank a slide's tiles; 100 is the same order."),
        "positive_slides": ("Spearman, positive slides", "How alike two models rank the tiles of positive slides."),
        "positive_tiles": ("Spearman, tumour tiles", "How alike two models rank the annotated tumour's tiles."),
    },
}
METRIC_KINDS = {name: MetricKind(section, *row) for section, rows in _BY_SECTION.items() for name, row in rows.items()}

_ONLY_IN_THE_FILE = ("f1_macro", "auprc_per_slide", "auprc_all_slides")


class Column(NamedTuple):
    metric: str
    score: str  # empty for a metric that has none

    @property
    def kind(self) -> MetricKind:
        return METRIC_KINDS[self.metric]

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.kind.section, self.score, self.metric)))

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.kind.title, self.score)))


def figures_in(sections: dict[str, Any]) -> Iterator[tuple[str, MetricKind, str, Any]]:
    """The main figures of a metrics.json, each after its metric's name and kind, and its tile score."""
    for name, kind in METRIC_KINDS.items():
        section = sections.get(kind.section) or {}
        for score, figures in (section if kind.is_by_score else {"": section}).items():
            if figures and name in figures and name not in _ONLY_IN_THE_FILE:
                yield name, kind, score, figures[name]
