import math

import numpy as np
import pytest
import torch

from wsimil.models.abmil import ABMIL
from wsimil.models.cia import CounterfactualLoss
from wsimil.models.layers import QuarterDropout, centre_inputs


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_parameter_count():
    assert sum(values.numel() for values in ABMIL(1024, 2, cia=CounterfactualLoss()).parameters()) == 657_026


@pytest.mark.parametrize("tiles", [1, 9])
@pytest.mark.parametrize(("activation", "g"), [("tanh", np.tanh), ("relu", lambda x: np.maximum(x, 0))])
def test_forward_follows_the_equations(tiles, activation, g):
    model, bag = ABMIL(6, 3, activation=activation).eval(), torch.randn(tiles, 6)
    for layer in (model.stem[0], model.head):
        layer.bias.data.normal_()
    centre = torch.randn(6)
    centre_inputs(model, centre)
    p = {name: values.numpy() for name, values in model.state_dict().items()}
    h = np.maximum((bag - centre).numpy() @ p["stem.0.weight"].T + p["stem.0.bias"], 0)
    v, u = np.split(p["attention.gates"], 2)
    scores = (g(h @ v.T) / (1 + np.exp(-h @ u.T))) @ p["attention.output.weight"][0]
    logits = p["head.weight"] @ (np.exp(scores) / np.exp(scores).sum() @ h) + p["head.bias"]

    with torch.no_grad():
        output, reordered = model(bag), model(bag.flip(0))
    assert np.allclose(output.attention, scores, atol=1e-5)
    assert np.allclose(output.logits, logits, atol=1e-5) and np.allclose(reordered.logits, logits, atol=1e-5)


def test_uniform_counterfactual_by_hand():
    # The tiles' mean is (1, 2), so the effect is (3, 1) − (1, 2) = (2, −1).
    embeddings, logits = torch.tensor([[2.0, 0.0], [0.0, 4.0]]), torch.tensor([3.0, 1.0])
    loss = CounterfactualLoss("uniform", 0.5)(logits, embeddings, lambda pooled: pooled, torch.tensor(1))
    assert loss.item() == pytest.approx(0.5 * math.log(1 + math.exp(3)))


def test_random_counterfactual_is_a_fresh_softmax_of_uniform_numbers():
    seen = []
    for _ in range(2):
        CounterfactualLoss()(torch.zeros(2000), torch.eye(2000), lambda w: seen.append(w * 2000) or w, torch.tensor(0))
    # exp(r) / E[exp(r)] runs from 1/(e − 1) to e/(e − 1).
    assert (seen[0].min().item(), seen[0].max().item()) == pytest.approx((0.582, 1.582), abs=0.03)
    assert not torch.equal(*seen)


def test_cia_adds_to_the_loss_and_nothing_is_detached():
    model, bag, label = ABMIL(6, 2, cia=CounterfactualLoss("uniform", 0.2)).eval(), torch.randn(7, 6), torch.tensor(1)
    loss = model.loss(model(bag), label)
    output = model(bag)
    effect = model.head.weight @ ((output.attention.softmax(0) - 1 / 7) @ output.embeddings)  # the bias cancels
    expected = -output.logits.log_softmax(0)[1] - 0.2 * effect.log_softmax(0)[1]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, list(model.parameters())) for each in (loss, expected)))


def test_dropout_drops_a_quarter_at_every_position_of_a_word():
    dropout, ones = QuarterDropout(), torch.ones(40_001, 8)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.25] * 8, abs=0.01)
    assert dropout(torch.ones(3, 1)).shape == (3, 1)
    assert torch.equal(dropout.eval()(ones), ones)
