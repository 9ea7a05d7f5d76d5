import shutil
from functools import partial

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import attributes, read_csv, read_h5, write_bag, write_cohort
from wsimil import WsimilError
from wsimil.cohort.feature_set import FeatureSet
from wsimil.training import sources
from wsimil.training.fit_state import History

train = partial(wsimil.train, epochs=2, device="cpu")


def test_the_best_epoch():
    assert History([], [0.1, 0.5, 0.4, 0.4], [0.8, 0.9, 0.9, 0.9]).best_epoch == 2
    assert History([], [0.5, 0.3, 0.4], [np.nan] * 3).best_epoch == 1


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("cia", "classes"), [("none", ("normal", "tumor")), ("random", "abc"), ("uniform", "01")])
def test_models_learn(here, cia, classes, device):
    write_cohort(here, 48, classes, split=True)
    run = train(cia=cia, epochs=12, lr=1e-3, device=device)
    assert run.name == "toy-abmil" + ("" if cia == "none" else f"-cia-{cia}")
    rows = read_csv(run.folder / "predictions.csv")
    assert list(rows[0]) == [
        "slide_id",
        "case_id",
        "repeat",
        "fold",
        "label",
        "predicted",
        *(f"p_{c}" for c in classes),
    ]
    assert {row["slide_id"] for row in rows} == {f"s{n}" for n in range(32, 48)}
    assert np.mean([row["label"] == row["predicted"] for row in rows]) > 0.9


def test_a_large_shared_mean_does_not_stall_training(here):
    write_cohort(here, 48, split=True)
    for n in range(48):
        write_bag(here / "work", f"s{n}", 20 + read_h5(here / f"work/features/toy/s{n}.h5", "features"))
    fold = train(epochs=12, lr=1e-3).folder / "repeat_0/fold_0/model.h5"
    uncentred = train(epochs=12, lr=1e-3, centre=False, name="raw").folder / "repeat_0/fold_0/model.h5"
    assert read_h5(fold, "history/train_loss")[-1] < 0.1 < 0.5 < read_h5(uncentred, "history/train_loss")[-1]

    slides = [row["slide_id"] for row in read_csv(fold.parents[2] / "splits.csv") if row["split"] == "train"]
    means = [read_h5(here / f"work/features/toy/{slide}.h5", "features").mean(0) for slide in slides]
    assert np.allclose(read_h5(fold, "weights/stem.0.centre"), np.mean(means, axis=0), atol=1e-4)


def test_folds_and_repeats_keep_patients_together(here):
    write_cohort(here, 36, slides_per_case=3)
    run = train(folds=3, repeats=2, epochs=1)
    splits = read_csv(run.folder / "splits.csv")
    assert len(splits) == 36 * 6
    assert len({(row["repeat"], row["fold"], row["case_id"], row["split"]) for row in splits}) == 12 * 6
    tested = {(row["repeat"], row["fold"], row["slide_id"]) for row in splits if row["split"] == "test"}
    assert {(row["repeat"], row["fold"], row["slide_id"]) for row in read_csv(run.folder / "predictions.csv")} == tested


def test_the_seed_decides_everything_and_resuming_changes_nothing(here):
    write_cohort(here)
    state = torch.get_rng_state()

    def result(**options):
        return (train(cia="random", folds=2, **options).folder / "predictions.csv").read_text()

    first = result(name="a")
    assert torch.equal(torch.get_rng_state(), state)
    assert result(name="b", cache_gb=0) == first != result(name="c", seed=1)
    assert result(name="d", splits="work/runs/a/splits.csv") == first
    shutil.rmtree(here / "work/runs/a/repeat_0/fold_1")
    with pytest.raises(WsimilError, match="has not finished"):
        wsimil.evaluate(run="a")
    assert result(name="a") == first


def test_test_slides_have_no_say_in_the_model(here):
    write_cohort(here, split=True)
    before = train(name="before", epochs=5).folder / "repeat_0/fold_0/model.h5"
    for n in range(16, 24):
        write_bag(here / "work", f"s{n}", np.random.default_rng(n).normal(size=(5, 16)))
    after = train(name="after", epochs=5).folder / "repeat_0/fold_0/model.h5"
    for name in ("weights/head.layer.weight", "history/val_loss"):
        assert np.array_equal(read_h5(before, name), read_h5(after, name))
    assert attributes(before)["threshold"] == attributes(after)["threshold"]


def test_training_stops_early_and_keeps_the_best_epoch(here):
    write_cohort(here, split=True)
    for n in range(24):  # nothing to learn, so validation soon gets worse
        write_bag(here / "work", f"s{n}", np.random.default_rng(n).normal(size=(5, 16)))
    run = train(epochs=100, patience=4, lr=1e-3)
    path = run.folder / "repeat_0/fold_0/model.h5"
    best, losses = attributes(path)["best_epoch"], read_h5(path, "history/val_loss")
    assert len(losses) == best + 5 < 100

    model = wsimil.load_model(path)
    val = [row["slide_id"] for row in read_csv(run.folder / "splits.csv") if row["split"] == "val"]
    bags = [torch.from_numpy(read_h5(here / f"work/features/toy/{slide}.h5", "features")) for slide in val]
    kept = [-model(bag).logits.log_softmax(0)[int(slide[1:]) % 2].item() for slide, bag in zip(val, bags, strict=True)]
    assert np.mean(kept) == pytest.approx(losses[best], abs=1e-6)


def test_a_finished_run_is_kept_extended_or_retrained_as_its_inputs_say(here):
    write_cohort(here, split=True)
    assert train().trained == 1
    assert train().trained == 0
    assert train(repeats=2).trained == 1
    wsimil.evaluate()
    write_bag(here / "work", "s0", np.ones((4, 16)))
    run = train(repeats=2)
    assert run.trained == 2 and not (run.folder / "metrics.json").exists()


def test_a_finished_run_is_not_replaced_without_overwrite(here):
    write_cohort(here)
    predictions = train(folds=3).folder / "predictions.csv"
    before = predictions.read_text()
    with pytest.raises(WsimilError, match=r"lr 0.0002, not 0.1. Choose another --name"):
        train(folds=3, lr=0.1)
    with pytest.raises(WsimilError, match="other splits"):
        train(folds=2)
    (here / "other.csv").write_text((here / "labels.csv").read_text().replace("c0,normal", "c0,tumor"))
    with pytest.raises(WsimilError, match="other labels"):
        train(labels="other.csv", splits=predictions.with_name("splits.csv"))
    assert predictions.read_text() == before
    assert len(list(train(folds=2, overwrite=True).folder.glob("repeat_0/*"))) == 2


@pytest.mark.parametrize(
    ("odd", "message"), [({"weights_hash": "other"}, "weights_hash other"), ({"mpp": 1.0}, "mpp 1.0")]
)
def test_features_of_two_kinds_are_refused(here, odd, message):
    write_cohort(here)
    write_bag(here / "work", "s5", np.ones((4, 16)), **odd)
    with pytest.raises(WsimilError, match=message):
        train()


def test_with_two_encoders_the_error_lists_them(here):
    write_cohort(here, split=True)
    write_bag(here / "work", "s0", np.ones((4, 16)), encoder="second")
    with pytest.raises(WsimilError, match=r"second, toy. Choose one with --encoder"):
        train()
    assert train(encoder="toy").trained == 1


def test_an_empty_bag_is_left_out_and_a_bag_of_one_tile_is_not(here, caplog):
    write_cohort(here, split=True)
    for slide, tiles in (("s0", 1), ("s1", 0), ("s22", 1), ("s23", 0)):
        write_bag(here / "work", slide, np.ones((tiles, 16)))
    used = {row["slide_id"] for row in read_csv(train(cia="random").folder / "splits.csv")}
    assert used == {f"s{n}" for n in range(24)} - {"s1", "s23"}
    assert "no tiles: 2 slides (s1, s23)" in caplog.text


def test_the_cache_stays_within_its_budget(tmp_path):
    for slide in "abc":
        write_bag(tmp_path, slide, np.ones((10, 25)))  # 1000 bytes
    bags = FeatureSet(tmp_path / "features/toy", 2500)
    assert [bags.features(slide) is bags.features(slide) for slide in "abc"] == [True, True, False]


def test_a_large_bag_is_predicted_as_the_model_would_in_one_go(here):
    write_cohort(here, split=True)
    bag = torch.randn(2300, 16, generator=torch.Generator().manual_seed(0))
    write_bag(here / "work", "s16", bag.numpy())  # the first test slide
    fold = train().folder / "repeat_0/fold_0"
    with torch.no_grad():
        output = wsimil.load_model(fold / "model.h5")(bag)
    assert np.allclose(read_h5(fold / "predictions.h5", "logits")[0], output.logits, atol=1e-5)
    assert np.allclose(read_h5(fold / "predictions.h5", "tiles/attention")[:2300].T, output.attention, atol=1e-5)


def test_a_run_name_stays_inside_the_work_folder(here):
    write_cohort(here, split=True)
    assert train(name="../../x").folder.resolve() == here / "work/runs/x"


def test_bags_stay_on_the_gpu_as_long_as_there_is_room(here, monkeypatch):
    for name in "abc":
        write_bag(here / "work", name, np.random.default_rng(0).random((10, 25), np.float32))  # 1,000 bytes
    monkeypatch.setattr(sources, "free_gpu_bytes", lambda _: 5000), monkeypatch.setattr(sources, "STEP_BYTES_A_TILE", 1)
    source = sources.StoredFeatures("toy", FeatureSet(here / "work/features/toy", 0), torch.device("cpu"))
    first = [source.slide_features(name, None) for name in "abc"]
    assert [source.slide_features(name, None) is own for name, own in zip("abc", first, strict=True)] == [1, 1, 0]
    assert torch.equal(source.slide_features("a", np.array([2, 7])), first[2][[2, 7]])
