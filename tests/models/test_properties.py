"""What holds for every model, or for every model of a kind."""

import pytest
import torch

from tests.reference import EVERY_MODEL, make_model, variant_id
from wsimil import WsimilError
from wsimil.model_table import MODEL_KINDS
from wsimil.models.registry import MODELS
from wsimil.settings import Recipe

every_model = pytest.mark.parametrize("settings", EVERY_MODEL, ids=variant_id)

WITH_CIA = ["abmil", "addmil", "clam-sb", "clam-mb", "acmil", "dsmil", "mhim"]
WITH_ADDITIVE = ["abmil", "addmil", "mean", "transmil"]


def test_only_the_supported_combinations_are_taken():
    assert MODELS.keys() == MODEL_KINDS.keys()
    for option, fitting in (
        ({"cia": "random"}, WITH_CIA),
        ({"additive": True}, WITH_ADDITIVE),
        ({"subtyping": True}, ["clam-sb", "clam-mb"]),
        ({"activation": "relu"}, ["abmil", "ibmil"]),
    ):
        for name in MODELS:
            if name in fitting:
                make_model(model=name, **option)
            else:
                with pytest.raises(WsimilError, match=f"--{next(iter(option))} does not apply to --model {name}: ."):
                    Recipe(model=name, **option)


@every_model
@pytest.mark.parametrize(("tiles", "classes"), [(1, 2), (2, 5), (17, 3)])
def test_any_bag_trains(settings, tiles, classes):
    cia = {"cia": "random"} if settings["model"] in WITH_CIA else {}
    model, bag = make_model(6, classes, **settings, **cia)[0], torch.randn(tiles, 6)
    if first := model.first_stage():
        model.continue_from(first, [bag])
    model.train().loss(bag, torch.tensor(1)).backward()
    gradients = torch.cat([values.grad.flatten() for values in model.parameters() if values.grad is not None])
    assert gradients.isfinite().all() and gradients.any() and model(bag).logits.shape == (classes,)


@pytest.mark.parametrize("settings", [*EVERY_MODEL, {"model": "addmil", "bag_size": 11}], ids=variant_id)
@pytest.mark.parametrize("tiles", [1, 11])
def test_shares_sum_to_the_logits(settings, tiles):
    model, recipe = make_model(**settings)
    bag = torch.randn(tiles, 6)
    explanation = model.explain(model.embed(bag))
    torch.testing.assert_close(explanation.logits, model(bag).logits)
    has_none = recipe.model in ("ibmil", "max") or (recipe.model in ("addmil", "transmil") and not recipe.additive)
    assert (explanation.shares is None) == has_none
    if explanation.shares:
        assert explanation.shares.signed().shape == (tiles, 3)
        torch.testing.assert_close(explanation.shares.signed().sum(0).float(), explanation.logits)


@every_model
def test_order_and_repetition_change_nothing_but_in_transmil(settings):
    model, bag = make_model(**settings)[0], torch.randn(11, 6)
    for changed in (bag[torch.randperm(11)], bag.repeat(3, 1)):
        assert torch.allclose(model(changed).logits, model(bag).logits, atol=1e-5) != (settings["model"] == "transmil")


@every_model
def test_stacked_bags_have_no_say_in_each_other(settings):
    model, bags, labels = make_model(**settings)[0], torch.randn(4, 5, 6), torch.tensor([0, 2, 1, 2])
    torch.testing.assert_close(model(bags).logits, torch.stack([model(bag).logits for bag in bags]))
    alone = torch.stack([model.loss_of(model(bag), label) for bag, label in zip(bags, labels, strict=True)])
    torch.testing.assert_close(model.loss_of(model(bags), labels), alone.mean())


def test_a_large_bags_gradients_equal_those_of_its_tiles_unchunked():
    # Repeating every tile changes neither the loss nor its gradients, and takes the bag past two chunks.
    model, bag = make_model(additive=True)[0], torch.randn(10, 6)
    losses = (model.loss(each, torch.tensor(1)) for each in (bag, bag.repeat(500, 1)))
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses))


@pytest.mark.parametrize("name", ["abmil", "clam-sb", "clam-mb", "mhim", "addmil"])
def test_attention_starts_out_equal(name):
    assert not MODELS[name](6, 2)(torch.randn(9, 6)).attention.any()
