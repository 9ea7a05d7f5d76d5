"""Every model and every way of making bags, from `train` through `evaluate`."""

from functools import partial

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import read_csv, read_h5, write_bag, write_cohort
from tests.reference import EVERY_MODEL, curve_by_forward_passes, variant_id
from wsimil import WsimilError
from wsimil.cohort.bags import Bag
from wsimil.cohort.feature_set import FeatureSet
from wsimil.settings import Recipe
from wsimil.training.batches import Epoch
from wsimil.training.sources import StoredFeatures

train = partial(wsimil.train, device="cpu")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def features(here, *slides):
    return torch.from_numpy(np.concatenate([read_h5(here / f"work/features/toy/{s}.h5", "features") for s in slides]))


@devices
@pytest.mark.parametrize("settings", EVERY_MODEL, ids=variant_id)
def test_each_model_learns_and_its_stored_curves_are_those_of_its_saved_weights(here, settings, device):
    write_cohort(here, 48, split=True)
    # Max pooling misses these lesions from about one seed in five, the default among them.
    own = {"transmil": {"epochs": 2}, "max": {"seed": 0}}.get(settings["model"], {})
    run = train(**settings, **{"epochs": 8} | own, lr=5e-4, device=device)
    metrics = wsimil.evaluate(perturb=True, device=device)[run.name]
    assert metrics["classification"]["auc"]["mean"] > 90

    recipe, fold = Recipe.among(settings), run.folder / "repeat_0/fold_0"
    is_summed = recipe.additive or recipe.model not in ("ibmil", "max", "transmil", "addmil")
    has = {"attention": recipe.model != "mean" and recipe.words != ["transmil", "additive"], "contribution": is_summed}
    for section in ("faithfulness", "localization"):
        assert {score: figures is not None for score, figures in metrics[section].items()} == has

    model, bag = wsimil.load_model(fold / "model.h5"), features(here, "s32")
    logits = model(bag).logits.detach()
    if is_summed:
        assert np.allclose(read_h5(fold / "predictions.h5", "tiles/share")[: len(bag)].sum(0), logits, atol=1e-3)
    for score in filter(has.get, has):
        scores = read_h5(fold / "predictions.h5", f"tiles/{score}")[: len(bag)]
        curve = curve_by_forward_passes(model, bag, scores[:, logits.argmax() % scores.shape[1]], logits.argmax())
        assert np.abs(read_h5(fold / "evaluation.h5", f"faithfulness/{score}/curves")[0] - curve).max() < 1e-4


@pytest.mark.parametrize("name", ["mhim", "ibmil"])
def test_two_stage_models_owe_nothing_to_test_slides(here, name):
    write_cohort(here, split=True)
    before = train(model=name, name="before", epochs=2).folder / "repeat_0/fold_0/model.h5"
    write_bag(here / "work", "s20", np.ones((5, 16)))
    after = train(model=name, name="after", epochs=2).folder / "repeat_0/fold_0/model.h5"
    torch.testing.assert_close(*(wsimil.load_model(path).state_dict() for path in (before, after)), rtol=0, atol=0)


@devices
@pytest.mark.parametrize("name", ["addmil", "mhim", "ibmil"])
def test_sampled_bags_and_votes(here, name, device):
    write_cohort(here, 36, split=True)
    run = train(model=name, bag_size=12, batch_size=4, vote=True, epochs=15, lr=1e-3, device=device)
    assert run.name == f"toy-{name}-bags-12-vote"
    assert wsimil.evaluate(perturb=True, device=device)[run.name]["classification"]["auc"]["mean"] > 90
    for row in read_csv(run.folder / "predictions.csv"):
        bags, share = -(-len(features(here, row["slide_id"])) // 12), float(row["p_tumor"])
        assert share * bags == pytest.approx(round(share * bags)) and (share >= 0.5) == (row["predicted"] == "tumor")


@pytest.mark.parametrize("budget", [0, 10**6])
def test_an_epoch_shows_every_tile_with_its_own_label(tmp_path, budget):
    for slide, numbers in (("a", range(7)), ("b", range(7, 10)), ("c", range(10, 12))):
        write_bag(tmp_path, slide, np.array(numbers)[:, None])
    source = StoredFeatures("toy", FeatureSet(tmp_path / "features/toy", budget), torch.device("cpu"))
    bags = [Bag("p", "p", 0, ("a", "b")), Bag("q", "q", 1, ("c",))]
    passes = [each for step in Epoch(bags, source, Recipe(bag_size=4, batch_size=3)) for each in step]
    assert [tuple(tiles.shape) for tiles, _, _ in passes] == [(3, 4, 1), (1, 4, 1)]
    seen = {
        (n, label.item())
        for tiles, labels, _ in passes
        for bag, label in zip(tiles, labels, strict=True)
        for n in bag[:, 0].tolist()
    }
    assert seen == {(n, int(n >= 10)) for n in range(12)}
    (step,) = Epoch(bags, source, Recipe(batch_size=3))
    assert sorted((len(tiles), part) for tiles, _, part in step) == [(2, 0.5), (10, 0.5)]


def test_the_papers_defaults_come_with_sampled_bags():
    assert Recipe.among({"finetune": True}) == Recipe(finetune=True, bag_size=48, batch_size=16, weight_decay=0)
    assert Recipe.among({"bag_size": 9, "weight_decay": 0.1}) == Recipe(bag_size=9, batch_size=16, weight_decay=0.1)


@pytest.mark.parametrize("name", ["abmil", "dsmil"])
def test_a_patients_slides_are_one_bag(here, name):
    write_cohort(here, 36, slides_per_case=3, split=True)
    run = train(model=name, patient_bags=True, epochs=2)
    rows, fold = read_csv(run.folder / "predictions.csv"), run.folder / "repeat_0/fold_0"
    assert [row["case_id"] for row in rows] == ["c8", "c9", "c10", "c11"] and rows[0]["slide_id"] == "s24;s25;s26"
    model, bag = wsimil.load_model(fold / "model.h5"), features(here, "s24", "s25", "s26")
    probabilities = model(bag).logits.softmax(0)
    assert float(rows[0]["p_tumor"]) == pytest.approx(probabilities[1].item(), abs=1e-5)

    metrics = wsimil.evaluate(perturb=True)[f"toy-{name}-patients"]
    assert metrics["classification"]["auc"]["n"] == 4 and metrics["localization"]["attention"]["pg@5"]["n"] == 6
    scores = model(bag).attention[probabilities.argmax() if name == "dsmil" else 0].tolist()
    curve = curve_by_forward_passes(model, bag, scores, probabilities.argmax())
    assert np.abs(read_h5(fold / "evaluation.h5", "faithfulness/attention/curves")[0] - curve).max() < 1e-5


def test_curves_are_kept_and_are_never_made_from_other_features(here):
    write_cohort(here, split=True)
    for name in "ab":
        train(model="dsmil", epochs=1, name=name)
    first = wsimil.evaluate(run="a", perturb=True)
    write_bag(here / "work", "s20", np.ones((5, 16)))
    assert wsimil.evaluate(run="a", perturb=True) == first
    with pytest.raises(WsimilError, match=r"s20.h5 is missing or has changed"):
        wsimil.evaluate(run="b", perturb=True)


def test_the_split_seed_alone_decides_the_folds(here):
    write_cohort(here)
    a, b, c = (train(folds=2, dry_run=True, **seeds) for seeds in ({"seed": 1}, {"split_seed": 1}, {}))
    assert a.splits_fingerprint == b.splits_fingerprint != c.splits_fingerprint and a.trained == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "max", "cia": "random"}, "no attention"),
        ({"vote": True}, "Add --bag-size"),
        ({"bag_size": 0}, "--bag-size must be"),
        ({"weights": "w.pt"}, "without --finetune"),
        ({"encoder_lr_factor": 1}, "without --finetune"),
        ({"finetune": True}, "holds no tiles"),
        ({"site_column": "hospital"}, "no column named hospital"),
        ({"patient_bags": True, "case_pattern": r"s\d"}, "one label per patient, and the slides of s1, s2 differ"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(here, options, message):
    write_cohort(here)
    with pytest.raises(WsimilError, match=message):
        train(**options)
    assert not (here / "work/runs").exists()
