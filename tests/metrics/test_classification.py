import numpy as np
import pytest
from sklearn import metrics as sk

from wsimil.metrics.classification import accuracy, auc, balanced_accuracy, best_threshold, f1, macro_f1
from wsimil.metrics.intervals import DRAWS, ByBag, ByModel, PatientDraws


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("seed", range(5))
def test_each_draw_equals_scikit_learn_on_the_repeated_slides(classes, seed):
    rng = np.random.default_rng(seed)
    labels, predicted = rng.integers(classes, size=(2, 80))
    votes = rng.integers(1, 4, (80, classes))  # few values, so many ties
    probabilities = votes / votes.sum(1, keepdims=True)
    for counts in (np.ones(80, int), rng.integers(0, 4, 80)):
        y, called, p = (np.repeat(values, counts, axis=0) for values in (labels, predicted, probabilities))
        weights = counts[None].astype(float)
        expected_auc = sk.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr")
        assert auc(labels, probabilities, weights) == pytest.approx(expected_auc)
        assert f1(labels, predicted, 1, weights) == pytest.approx(sk.f1_score(y == 1, called == 1))
        assert macro_f1(labels, predicted, weights) == pytest.approx(sk.f1_score(y, called, average="macro"))
        assert accuracy(labels, predicted, weights) == pytest.approx(sk.accuracy_score(y, called))
        assert balanced_accuracy(labels, predicted, weights) == pytest.approx(sk.balanced_accuracy_score(y, called))


def test_auc_of_one_class_is_undefined():
    assert np.isnan(auc(np.array([1, 1]), np.array([[0.2, 0.8], [0.4, 0.6]]), np.ones((1, 2))))


@pytest.mark.parametrize(
    ("negatives", "positives", "expected"),
    [([0.1, 0.2], [0.8, 0.9], 0.5), ([0.1], [0.3, 0.9], 0.3), ([0.2, 0.7], [0.9], 0.7), ([0.1, 0.6], [0.3, 0.9], 0.6)],
)
def test_threshold_is_the_best_one_nearest_a_half(negatives, positives, expected):
    is_positive = np.array([False] * len(negatives) + [True] * len(positives))
    assert best_threshold(is_positive, np.array(negatives + positives)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_threshold_reaches_the_top_of_scikit_learns_roc_curve(seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(30) < 12
    scores = np.round(rng.random(30) * 0.8 + 0.2 * truth, 1)
    called = scores >= best_threshold(truth, scores)
    false_rate, true_rate, _ = sk.roc_curve(truth, scores)
    assert called[truth].mean() - called[~truth].mean() == pytest.approx((true_rate - false_rate).max())


def test_intervals_resample_patients_not_slides():
    def figure(slides):
        draws = PatientDraws({str(n): f"p{n % 100}" for n in range(slides)})
        return ByBag.of(((str(n), n % 2 * 100) for n in range(slides)), draws).figure()

    single = figure(100)
    assert (single["mean"], single["std"], single["n"]) == (50, 50, 100)
    assert single["ci95"] == pytest.approx([50 - 1.96 * 5, 50 + 1.96 * 5], abs=1.5)
    assert figure(900)["ci95"] == pytest.approx(single["ci95"])


def test_bags_are_pooled_and_paired_by_name():
    draws = PatientDraws({bag: bag for bag in "abc"})
    first, second = ByBag.of([("a", 1), ("b", 5), ("c", np.nan)], draws), ByBag.of([("c", 9), ("a", 3)], draws)
    assert first.joined(second).figure()["mean"] == pytest.approx((2 + 5 + 9) / 3)
    assert first.minus(second).figure() == {"mean": -2, "std": None, "ci95": None, "n": 1}


def test_what_is_undefined_is_none():
    nothing, one = np.full(1 + DRAWS, np.nan), np.full(1 + DRAWS, 0.5)
    assert ByModel.percent([nothing], 3).figure() == {"mean": None, "std": None, "ci95": None, "n": 3}
    assert ByModel.percent([nothing, one], 3).figure() == {"mean": 50, "std": None, "ci95": [50, 50], "n": 3}
