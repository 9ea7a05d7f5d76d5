"""Each loss on a bag small enough to work by hand."""

from math import e, exp, log, sqrt

import pytest
import torch

from tests.reference import make_model
from wsimil import WsimilError
from wsimil.models.base import BagOutput
from wsimil.models.cia import CounterfactualLoss

ONE = torch.tensor(1)
LOGITS = torch.tensor([0.0, log(3)])  # class 1 has 3/4
BAG_LOSS = log(4 / 3)


def softplus(x):
    return log(1 + exp(x))


def values(*rows):
    """Embeddings whose first numbers are these, and the rest 0."""
    return torch.nn.functional.pad(torch.tensor(rows, dtype=torch.float32), (0, 512 - len(rows[0])))


def set_linear(layer, *rows):
    layer.weight.data, layer.bias.data = values(*rows), torch.zeros(len(rows))


@pytest.mark.parametrize("name", ["abmil", "ibmil", "transmil", "mean", "max", "addmil"])
def test_plain_models_have_cross_entropy(name):
    output = BagOutput(LOGITS, torch.zeros(1, 2), values([1], [2]))
    assert make_model(classes=2, model=name)[0].loss_of(output, ONE).item() == pytest.approx(BAG_LOSS)


def test_cia():
    # The tiles' mean is (1, 2), so the effect is (0, log 3) − (1, 2).
    model, _ = make_model(classes=2, cia="uniform", cia_weight=0.5)
    set_linear(model.head.layer, [1, 0], [0, 1])
    loss = model.loss_of(BagOutput(LOGITS, torch.tensor([[5.0, 0]]), values([2, 0], [0, 4])), ONE)
    assert loss.item() == pytest.approx(BAG_LOSS + 0.5 * log(1 + e / 3))


def test_each_branch_has_a_fresh_softmax_of_uniform_numbers():
    torch.manual_seed(0)
    seen = []
    for _ in range(2):
        CounterfactualLoss()(LOGITS, torch.zeros(2, 2000), lambda w: seen.extend(w * 2000) or LOGITS, ONE)
    # exp(r) / E[exp(r)] runs from 1/(e − 1) to e/(e − 1).
    assert (seen[0].min().item(), seen[0].max().item()) == pytest.approx((0.582, 1.582), abs=0.03)
    assert len({weights[0].item() for weights in seen}) == 4


def test_cia_detaches_nothing():
    model, bag = make_model(classes=2, cia="uniform")[0], torch.randn(7, 6)
    output = model(bag)
    effect = model.head.layer.weight @ ((output.attention[0].softmax(0) - 1 / 7) @ output.values)  # the bias cancels
    losses = model.loss(bag, ONE), -output.logits.log_softmax(0)[1] - 0.2 * effect.log_softmax(0)[1]
    torch.testing.assert_close(*(torch.autograd.grad(each, list(model.parameters())) for each in losses))


@pytest.mark.parametrize(
    ("settings", "attention", "instance_loss"),
    [
        # Class 1's head gives a tile the margin h, class 0's −2h. With three tiles, k is 1.
        ({"model": "clam-sb"}, [[0, 9, 5]], (softplus(1 - 2) + softplus(1 + 1)) / 2),
        ({"model": "clam-mb"}, [[0, 9, 5], [5, 0, 9]], (softplus(1 - 3) + softplus(1 + 2)) / 2),
        (
            {"model": "clam-mb", "subtyping": True},
            [[0, 9, 5], [5, 0, 9]],
            ((softplus(1 - 3) + softplus(1 + 2)) / 2 + softplus(1 - 4)) / 2,
        ),
        ({"model": "clam-sb"}, [[0]], 0),
    ],
)
def test_clam(settings, attention, instance_loss):
    model, _ = make_model(classes=2, **settings)
    set_linear(model.instance_heads, [2], [0], [0], [1])
    output = BagOutput(LOGITS, torch.tensor(attention, dtype=torch.float32), values([1], [2], [3])[: len(attention[0])])
    assert model.loss_of(output, ONE).item() == pytest.approx(0.7 * BAG_LOSS + 0.3 * instance_loss)


def test_cia_clam_weighs_the_effect_with_the_bag_loss_and_takes_eight_tiles_from_each_end():
    model, _ = make_model(classes=2, model="clam-sb", cia="uniform")
    set_linear(model.instance_heads, [0], [0], [0], [1])
    set_linear(model.head.layer, [0], [0])  # so that the effect is the logits themselves
    output = BagOutput(LOGITS, torch.arange(20.0)[None], values(*[[n // 4] for n in range(20)]))
    instance_loss = (softplus(1 - 4) + softplus(1 - 3) + softplus(1 + 0) + softplus(1 + 1)) / 4
    assert model.loss_of(output, ONE).item() == pytest.approx(0.7 * 1.2 * BAG_LOSS + 0.3 * instance_loss)


def test_dsmil_takes_each_classs_own_best_tile():
    model, _ = make_model(classes=2, model="dsmil")
    set_linear(model.instance_head, [1, 0], [0, 1])
    loss = model.loss_of(BagOutput(LOGITS, torch.zeros(2, 2), values([3, 0], [1, 2])), ONE)
    assert loss.item() == pytest.approx((BAG_LOSS + softplus(3 - 2)) / 2)


def test_acmil():
    # Two branches take the first tile, one the second, and two both. Of the ten pairs, two are alike and six at 45°.
    model, _ = make_model(classes=2, model="acmil")
    for head in model.branch_heads:
        set_linear(head, [0], [1])
    attention = torch.tensor([[1.0, 0], [1, 0], [0, 1], [1, 1], [1, 1]]).log()
    branch_loss = (2 * softplus(-2) + softplus(-4) + 2 * softplus(-3)) / 5
    loss = model.loss_of(BagOutput(LOGITS, attention, values([2], [4])), ONE)
    assert loss.item() == pytest.approx(BAG_LOSS + branch_loss + (2 + 6 / sqrt(2)) / 10)


@pytest.mark.parametrize(("tiles", "masked"), [(1, 0), (2, 1), (5, 3), (40, 6)])
def test_acmil_masks_some_top_tiles_in_training_only(tiles, masked):
    model, bag = make_model(model="acmil")[0], torch.randn(tiles, 6)
    plain, in_training = model(bag).attention, model.train()(bag).attention
    assert plain.isfinite().all() and in_training.isinf().sum(1).tolist() == [masked] * 5
    assert (plain.argsort(descending=True).argsort()[in_training.isinf()] < 10).all()


def mhim(**settings):
    student, _ = make_model(2, 2, model="mhim", **settings)
    teacher = student.first_stage()
    student.continue_from(teacher, [])
    return student, teacher


def test_mhim():
    # Equal tiles pool to (0.2, 0, ...) in the teacher and (1, 0, ...) in the student, whichever are masked.
    student, teacher = mhim()
    assert teacher.training and torch.equal(student.stem[0].weight, teacher.stem[0].weight)
    for model, first in ((teacher.eval(), 0.2), (student, 1)):
        model.stem[0].weight.data.zero_()
        model.stem[0].bias.data = values([first])[0]
    set_linear(student.head.layer, [0], [log(3)])
    consistency = log(e + 511) - e**2 / (e**2 + 511)
    assert student.loss(torch.ones(6, 2), ONE).item() == pytest.approx(BAG_LOSS + 0.1 * consistency)
    student.after_step(0)
    assert teacher.stem[0].bias[0].item() == pytest.approx(0.9999 * 0.2 + 0.0001 * 1, abs=1e-7)
    with pytest.raises(WsimilError, match="no teacher"):
        make_model(model="mhim")[0].loss(torch.ones(6, 6), ONE)


def test_mhims_masks():
    def kept_share(student):
        return torch.stack([student.kept_tiles(-torch.arange(100.0)) for _ in range(1000)]).float().mean(0)

    kept = kept_share(mhim()[0])  # half at random, and one of the top two
    assert kept[:2].tolist() == pytest.approx([0.25] * 2, abs=0.05) and kept[2:].mean() == pytest.approx(0.5, abs=0.01)
    student = mhim(masking="tcga")[0]
    kept = kept_share(student)
    assert kept[:2].sum() == kept[80:].sum() == 0 and kept[2:80].mean() == pytest.approx(0.3, abs=0.01)
    student.after_step(1)
    assert kept_share(student)[0] > 0.2
    assert [student.kept_tiles(torch.zeros(tiles)).sum() for tiles in (1, 2)] == [1, 1]
