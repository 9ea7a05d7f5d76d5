"""How well a run's models classify their test slides."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from wsimil.metrics.classification import accuracy, auc, balanced_accuracy, f1, macro_f1
from wsimil.metrics.intervals import Figure, PatientDraws, over_models
from wsimil.store.runs import FinishedFold


def classification_figures(folds: Sequence[FinishedFold], positive: int, draws: PatientDraws) -> dict[str, Figure]:
    values = defaultdict(list)
    for fold in folds:
        slides = fold.predictions.slides
        labels, predicted = np.array([(slide.label, slide.predicted) for slide in slides]).T
        probabilities = np.array([slide.probabilities for slide in slides])
        weights = draws.weights(slide.case_id for slide in slides)
        macro = macro_f1(labels, predicted, weights)
        values["auc"].append(auc(labels, probabilities, weights))
        values["f1"].append(f1(labels, predicted, positive, weights) if probabilities.shape[1] == 2 else macro)
        values["f1_macro"].append(macro)
        values["accuracy"].append(accuracy(labels, predicted, weights))
        values["balanced_accuracy"].append(balanced_accuracy(labels, predicted, weights))
    tested = {slide.slide_id for fold in folds for slide in fold.predictions.slides}
    return {name: over_models(by_model, len(tested)) for name, by_model in values.items()}
