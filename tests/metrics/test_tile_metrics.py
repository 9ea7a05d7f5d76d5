import math

import numpy as np
import pytest
import shapely
import torch
from sklearn.metrics import average_precision_score

from tests.reference import curve_by_forward_passes
from wsimil.metrics.arrays import ranking
from wsimil.metrics.contribution import contribution, margins
from wsimil.metrics.faithfulness import aopcr, aupc, removal_curve
from wsimil.metrics.localization import average_precision, pointing_hit, tiles_on
from wsimil.models.abmil import ABMIL


def model_and_bag(tiles, classes, sharpness=1):
    torch.manual_seed(tiles)
    model = ABMIL(16, classes).eval().requires_grad_(False)
    model.attention.output.weight *= sharpness
    model.head.bias.normal_()
    model.stem[0].bias.normal_(0, 0.2)
    return model, 3 * torch.randn(tiles, 16)


@pytest.mark.parametrize(
    ("tiles", "classes", "sharpness"), [(1, 2, 1), (7, 2, 5), (250, 3, 5), (1001, 2, 1), (40, 2, 1e4)]
)
def test_one_pass_curve_equals_100_forward_passes(tiles, classes, sharpness):
    model, bag = model_and_bag(tiles, classes, sharpness)
    if sharpness > 100:  # exp(u) underflows even in float64; in float32, u itself would differ from pass to pass
        model, bag = model.double(), bag.double()
    output = model(bag)
    attention, tile_logits = output.attention.numpy(), model.predict(output.embeddings).numpy()
    blank = model(torch.zeros_like(bag[:1])).logits.numpy()
    for scores in (attention, np.random.default_rng(0).integers(5, size=tiles)):
        curve = removal_curve(attention, tile_logits, blank, ranking(scores), 1)
        assert np.abs(curve - curve_by_forward_passes(model, bag, scores, 1)).max() < 1e-5


def test_aupc_and_aopcr_by_hand():
    # Two tiles with equal attention. Alone they give 81:1 and 1:9 for class 1, so together 3:1; no tile gives 1:1.
    tile_logits = np.array([[0, math.log(81)], [0, math.log(1 / 9)]])
    best_first, best_last = (
        removal_curve(np.zeros(2), tile_logits, np.zeros(2), np.array(o), 1) for o in ([0, 1], [1, 0])
    )
    assert best_first == pytest.approx([0.75] * 50 + [0.1] * 50 + [0.5])
    assert aupc(best_first) == pytest.approx((50 + 50 * 0.1 / 0.75 + 0.5 / 0.75) / 101)
    assert aupc(best_last) == pytest.approx((50 + 50 * (81 / 82) / 0.75 + 0.5 / 0.75) / 101)  # over 1, and not clipped
    random = np.array([best_first, best_last, best_last])
    assert aopcr(best_first, random) == pytest.approx(2 / 3 * 50 * (81 / 82 - 0.1) / 0.75 / 101)


def test_shares_sum_to_the_margin_and_contribution_keeps_their_order():
    model, bag = model_and_bag(50, 3, 5)
    output = model(bag)
    attention, logits = output.attention.numpy(), output.logits.numpy()
    tile_logits = model.predict(output.embeddings).numpy()
    for target in range(3):
        shares = output.attention.softmax(0).numpy() * margins(tile_logits, logits, target)
        assert shares.sum() == pytest.approx(logits[target] - np.delete(logits, target).max(), abs=1e-5)
        assert np.array_equal(ranking(contribution(attention, tile_logits, logits, target)), ranking(shares))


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
def test_average_precision_equals_scikit_learn(seed, decimals):
    rng = np.random.default_rng(seed)
    truths = [rng.random(rng.integers(1500, 3000)) < share for share in (0, 0.1, 0.5, 0.9)]
    scores = [np.round(rng.normal(truth), decimals) for truth in truths]
    weights = np.array([[1, 1, 1, 1], [2, 3, 0, 1], [1, 0, 0, 0]])
    found = average_precision(scores, truths, weights)
    for counts, value in zip(weights[:2], found, strict=False):
        drawn = np.repeat(range(4), counts)
        pooled = [np.concatenate([arrays[slide] for slide in drawn]) for arrays in (truths, scores)]
        assert value == pytest.approx(average_precision_score(*pooled))
    assert np.isnan(found[2])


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
