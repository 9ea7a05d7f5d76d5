import numpy as np
import pytest
from sklearn import calibration, metrics

from wsimil.metrics.curves import calibration_curve, precision_recall_curve, roc_curve


@pytest.mark.parametrize("seed", range(5))
def test_curves_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(60).round(1 + seed % 2)  # with ties
    truth = rng.random(60) < scores
    assert np.allclose(roc_curve(truth, scores), metrics.roc_curve(truth, scores, drop_intermediate=False)[:2])
    recall, precision = precision_recall_curve(truth, scores)
    assert np.trapezoid(precision, recall) == pytest.approx(metrics.average_precision_score(truth, scores))
    assert np.allclose(
        calibration_curve(truth, scores, 7),
        calibration.calibration_curve(truth, scores, n_bins=7, strategy="uniform")[::-1],
    )
