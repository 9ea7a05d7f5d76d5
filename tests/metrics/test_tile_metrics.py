import math

import numpy as np
import pytest
import shapely
from scipy.special import softmax
from sklearn.metrics import average_precision_score, precision_recall_curve

from wsimil.metrics.arrays import ranking
from wsimil.metrics.contribution import contribution
from wsimil.metrics.faithfulness import aopcr, aopcr_millet, aupc, pooled_after_removal
from wsimil.metrics.localization import pointing_hit, precision_recall, tiles_on


@pytest.mark.parametrize(("tiles", "sharpness"), [(1, 1), (7, 5), (250, 5), (1001, 1), (40, 1e4)])
def test_one_pass_equals_pooling_100_times(tiles, sharpness):
    rng = np.random.default_rng(tiles)
    attention, values = sharpness * rng.normal(size=(2, tiles)), rng.normal(size=(tiles, 3))
    order = ranking(attention[0])  # with the sharpest, exp(u) of what is left underflows even in float64
    rests = [order[step * tiles // 100 :] for step in range(100)]
    expected = [softmax(attention[:, rest], axis=1) @ values[rest] for rest in rests]
    assert np.allclose(pooled_after_removal(attention, values, order), expected)


def test_aupc_and_aopcr_by_hand():
    best_first, best_last = (np.array([0.75] * 50 + [rest] * 50 + [0.5]) for rest in (0.1, 81 / 82))
    assert aupc(best_first) == pytest.approx((50 + 50 * 0.1 / 0.75 + 0.5 / 0.75) / 101)
    assert aupc(best_last) == pytest.approx((50 + 50 * (81 / 82) / 0.75 + 0.5 / 0.75) / 101)  # over 1, and not clipped
    random = np.array([best_first, best_last, best_last])
    assert aopcr(best_first, random) == pytest.approx(2 / 3 * 50 * (81 / 82 - 0.1) / 0.75 / 101)


def test_millets_aopcr_by_hand():
    # The drops at 5%, 10%, ..., 50% are 5, 10, ..., 50, which sum to 275. Random orders lose a tenth of that.
    logits = 7.0 - np.arange(101)
    assert aopcr_millet(logits, 7 - np.outer([0, 0.2, 0.1], np.arange(101))) == pytest.approx((275 - 27.5) / 11)


def test_contribution_by_hand_and_without_overflow():
    found = contribution(
        np.array([math.log(3), 0, 0, 5000]), np.array([[0, 2], [1, 0], [1, 1], [0, 1]]), np.zeros(2), 1
    )
    assert found == pytest.approx([math.log(1 + 3 * 2), -math.log(2), 0, 5000])


def test_pointing_game_by_hand():
    scores = np.array([9, 8, 7, 6, 5, 5, 1])
    assert [pointing_hit(scores, np.arange(7) == tile) for tile in range(7)] == [True] * 5 + [False] * 2
    assert not pointing_hit(scores, np.zeros(7, bool))
    assert pointing_hit(np.array([1, 2]), np.array([True, False]))


@pytest.mark.parametrize(("seed", "decimals"), [(0, 1), (1, 1), (2, 9)])
def test_average_precision_and_best_f1_equal_scikit_learn(seed, decimals):
    rng = np.random.default_rng(seed)
    truths = [rng.random(rng.integers(1500, 3000)) < share for share in (0, 0.1, 0.5, 0.9)]
    scores = [np.round(rng.normal(truth), decimals) for truth in truths]
    weights = np.array([[1, 1, 1, 1], [2, 3, 0, 1], [1, 0, 0, 0]])
    found = np.transpose(precision_recall(scores, truths, weights))
    for counts, value in zip(weights[:2], found, strict=False):
        drawn = np.repeat(range(4), counts)
        pooled = [np.concatenate([arrays[slide] for slide in drawn]) for arrays in (truths, scores)]
        precision, recall, _ = precision_recall_curve(*pooled)
        best_f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-9)).max()
        assert value == pytest.approx([average_precision_score(*pooled), best_f1])
    assert np.isnan(found[2]).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_tile_is_tumour_when_it_shares_area(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 12, (2, 3, 2)) * 50  # many edges lie exactly on tile borders
    drawn, cut = (
        shapely.union_all(shapely.box(*xy.T, *(xy + side).T)) for xy, side in zip(corners, (350, 200), strict=True)
    )
    coords = np.array([(x, y) for y in range(0, 1000, 100) for x in range(0, 1000, 100)])
    expected = [shapely.box(x, y, x + 100, y + 100).intersection(drawn - cut).area > 0 for x, y in coords]
    assert tiles_on(drawn - cut, coords, 100).tolist() == expected
