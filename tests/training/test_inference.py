"""Tile scores, sampled bags and removal curves, against running the model in the plain way."""

import numpy as np
import pytest
import torch

from tests.reference import EVERY_MODEL, curve_by_forward_passes, make_model, variant_id
from wsimil.cohort.bags import deal
from wsimil.metrics.arrays import ranking
from wsimil.training.inference import Predictor
from wsimil.training.removal import verdicts_after_removal


@pytest.mark.parametrize("settings", EVERY_MODEL, ids=variant_id)
@pytest.mark.parametrize("tiles", [1, 7, 130])
def test_removal_curves_equal_101_forward_passes(settings, tiles):
    predictor, bag = Predictor(*make_model(**settings)), 3 * torch.randn(tiles, 6)
    assert (predictor.pooling_head is None) == (settings["model"] in ("dsmil", "transmil", "max"))
    scores = np.random.default_rng(0).integers(20, size=(2, tiles))
    steps = verdicts_after_removal(predictor, bag, np.array([ranking(each) for each in scores]))
    assert (
        np.abs(steps.probabilities[1, :, 2] - curve_by_forward_passes(predictor.model, bag, scores[1], 2)).max() < 1e-5
    )
    assert np.allclose(steps.logits[:, 0], predictor.model(bag).logits.detach(), atol=1e-5)


@pytest.mark.parametrize("name", ["abmil", "clam-mb", "acmil", "dsmil", "mean"])
def test_contribution_is_the_share_of_the_margin_times_the_softmaxs_total(name):
    predictor, bag = Predictor(*make_model(model=name)), 3 * torch.randn(40, 6)
    verdict, scores = predictor.explain(bag)
    total = predictor.model(bag).attention.exp().sum(1).log().mean().exp().item()
    for target in range(3):
        rival = max({0, 1, 2} - {target}, key=verdict.logits.__getitem__)
        margins = scores["share"][:, target] - scores["share"][:, rival]
        assert np.allclose(
            scores["contribution"][:, target], np.sign(margins) * np.log1p(total * abs(margins)), atol=1e-5
        )


@pytest.mark.parametrize("seed", range(20))
def test_dealing_uses_every_tile_about_equally(seed):
    count, size = np.random.default_rng(seed).integers(1, 60, 2)
    bags = deal(count, size, seed)
    uses = np.bincount(bags.ravel(), minlength=count)
    assert bags.shape[1] == size and count <= bags.size < count + size and uses.min() >= 1 and np.ptp(uses) <= 1
    assert count < size or all(len(set(bag)) == size for bag in bags)


@pytest.mark.parametrize("vote", [False, True])
@pytest.mark.parametrize("tiles", [3, 43])
@torch.no_grad()
def test_sampled_bags_are_averaged_or_vote(vote, tiles):
    predictor, bag = Predictor(*make_model(model="addmil", bag_size=5, vote=vote)), 9 * torch.randn(tiles, 6)
    predictor.model.head.predictor[4].bias -= torch.from_numpy(predictor.explain(bag)[0].logits) / 5  # a close vote

    def by_hand(features):
        logits = torch.stack([predictor.model(features[rows]).logits for rows in deal(len(features), 5)])
        return logits.mean(0), (torch.eye(3)[logits.argmax(1)] if vote else logits.softmax(1)).mean(0)

    verdict, scores = predictor.explain(bag)
    logits, probabilities = by_hand(bag)
    assert np.allclose(verdict.probabilities, probabilities, atol=1e-6) and (tiles == 3 or probabilities.max() < 1)
    assert np.allclose(scores["share"].sum(0), logits, atol=1e-5)
    assert np.allclose(scores["attention"][:, 0], predictor.model(bag).attention[0], atol=1e-5)
    halved = verdicts_after_removal(predictor, bag, np.arange(tiles)[None]).probabilities[0, 50]
    assert np.allclose(halved, by_hand(bag[tiles // 2 :])[1], atol=1e-6)
