"""The metrics as tables show them."""

from typing import NamedTuple


class MetricKind(NamedTuple):
    section: str  # of metrics.json
    title: str
    decimals: int = 1

    @property
    def is_by_score(self) -> bool:
        return self.section in ("faithfulness", "localization")


METRIC_KINDS = {
    "auc": MetricKind("classification", "AUC"),
    "f1": MetricKind("classification", "F1"),
    "f1_macro": MetricKind("classification", "Macro F1"),
    "accuracy": MetricKind("classification", "Accuracy"),
    "balanced_accuracy": MetricKind("classification", "Balanced accuracy"),
    "aupc": MetricKind("faithfulness", "AUPC"),
    "aopcr": MetricKind("faithfulness", "AOPCR"),
    "aopcr_millet": MetricKind("faithfulness", "MILLET AOPCR", 2),
    "auprc": MetricKind("localization", "AUPRC"),
    "pg@5": MetricKind("localization", "PG@5"),
    "best_f1": MetricKind("localization", "Best F1"),
    "froc": MetricKind("localization", "FROC"),
    "auprc_per_slide": MetricKind("localization", "AUPRC per slide"),
    "auprc_all_slides": MetricKind("localization", "AUPRC, all slides"),
    "all_slides": MetricKind("spearman", "Spearman, all slides"),
    "positive_slides": MetricKind("spearman", "Spearman, positive slides"),
    "positive_tiles": MetricKind("spearman", "Spearman, tumour tiles"),
}
