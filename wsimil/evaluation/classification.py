"""How well a run's models classify their test bags."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from wsimil.evaluation.estimates import Estimates
from wsimil.metrics.classification import accuracy, auc, balanced_accuracy, f1, macro_f1
from wsimil.metrics.intervals import ByModel, PatientDraws
from wsimil.store.runs import FinishedFold, bags_tested_by, slides_tested_by


def classification_estimates(folds: Sequence[FinishedFold], positive: int, draws: PatientDraws) -> Estimates:
    values = defaultdict(list)
    for fold in folds:
        bags = bags_tested_by([fold])
        labels, predicted = np.array([(bag.label, bag.predicted) for bag in bags]).T
        probabilities = np.array([bag.probabilities for bag in bags])
        weights = draws.weights(bag.bag_id for bag in bags)
        macro = macro_f1(labels, predicted, weights)
        values["auc"].append(auc(labels, probabilities, weights))
        values["f1"].append(f1(labels, predicted, positive, weights) if probabilities.shape[1] == 2 else macro)
        values["f1_macro"].append(macro)
        values["accuracy"].append(accuracy(labels, predicted, weights))
        values["balanced_accuracy"].append(balanced_accuracy(labels, predicted, weights))
    tested = {slide.bag_id for slide in slides_tested_by(folds)}
    return {("classification", name): ByModel.percent(by_model, len(tested)) for name, by_model in values.items()}
