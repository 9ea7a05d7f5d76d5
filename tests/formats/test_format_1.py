"""A work folder in format 1 opens whole. Every later release must pass these, with that folder as it is."""

import hashlib
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import wsimil
from tests.builders import read_csv, read_h5
from tests.formats.writing import ENCODER, RUNS, TILING, weight_shapes

KEPT = Path(__file__).with_name("format-1")
SLIDES = [f"s{n}" for n in range(8)]
TESTED = ["s6", "s7"]
FEATURES = {"mean": KEPT / "work/features/timm-test_resnet", "max": KEPT / "work/features/other"}
finished_run = pytest.mark.parametrize("run", FEATURES)


def tumour_probabilities(folder):
    return {row["slide_id"]: float(row["p_tumor"]) for row in read_csv(folder / "predictions.csv")}


def leaves(tree, at=""):
    if not isinstance(tree, dict | list):
        return {at: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {place: leaf for key, branch in branches for place, leaf in leaves(branch, f"{at}/{key}").items()}


def test_the_folder_is_as_it_was_written():
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(KEPT).as_posix() for path in KEPT.rglob("*") if path.is_file()):
        digest.update(name.encode() + (KEPT / name).read_bytes())
    assert digest.hexdigest() == "2a796cd07aed0d71064fadf780a3bcd845dcf036de480daf4909204ee2025f65", (
        "format-1 stands for the folders that users have. Restore it, and change the code that fails to read it."
    )


def test_status_finds_every_stage_as_it_was_left(format_1):
    stages = {(stage.stage, stage.name): stage.by_state for stage in wsimil.status()}
    counts = {key: {state: len(items) for state, items in states.items() if items} for key, states in stages.items()}
    assert counts == {
        ("tile", ""): {"done": 9},
        ("extract", "timm-test_resnet"): {"done": 8, "failed": 1},
        ("import", "other"): {"done": 8},
        **{(stage, run): {"done": 1} for stage in ("train", "evaluate") for run in FEATURES},
        **{(stage, "interrupted"): {"pending": 1} for stage in ("train", "evaluate")},
    }
    assert "is no longer there" in stages["extract", "timm-test_resnet"]["failed"]["lost"]


def test_nothing_is_done_again(format_1, kept_weights):
    assert wsimil.tile(**TILING).skipped == SLIDES
    assert wsimil.extract(encoder=ENCODER, weights=kept_weights, device="cpu").skipped == SLIDES
    assert wsimil.import_features("clam", encoder="other", tile_side=64).skipped == SLIDES
    assert [wsimil.train(name=run, **RUNS[run]).trained for run in FEATURES] == [0, 0]
    assert all((format_1 / path.relative_to(KEPT)).read_bytes() == path.read_bytes() for path in KEPT.rglob("*.h5"))


@finished_run
def test_a_model_gives_its_stored_predictions(run):
    model = wsimil.load_model(KEPT / f"work/runs/{run}/repeat_0/fold_0/model.h5")
    bags = {key: torch.from_numpy(read_h5(FEATURES[run] / f"{key}.h5", "features")) for key in TESTED}
    found = {key: model(bag).logits.softmax(-1)[1].item() for key, bag in bags.items()}
    assert found == pytest.approx(tumour_probabilities(KEPT / "work/runs" / run), abs=1e-4)


def test_every_model_still_has_the_weights_that_its_files_hold():
    for options, shapes in map(json.loads, (KEPT / "weights.jsonl").read_text().splitlines()):
        assert weight_shapes(options) == shapes, options


def test_evaluation_gives_the_stored_figures(format_1):
    metrics = wsimil.evaluate(device="cpu")  # without --perturb, so the curves can only be the stored ones
    for run in FEATURES:
        stored, found = leaves(json.loads((KEPT / f"work/runs/{run}/metrics.json").read_bytes())), leaves(metrics[run])
        assert {place: found[place] for place in stored} == pytest.approx(stored, abs=1e-2)
        assert (format_1 / f"work/runs/{run}/report.html").exists()


@finished_run
def test_heatmaps_are_drawn(format_1, run):
    assert wsimil.heatmap(run=run).done == TESTED


def test_slides_and_features_are_predicted_as_they_were(format_1, kept_weights):
    slides, features = [f"slides/{key}.tif" for key in TESTED], [f"clam/{key}.h5" for key in TESTED]
    wsimil.predict(slides, run="mean", out="mean", weights=kept_weights, device="cpu")
    wsimil.predict(features, run="max", out="max", heatmaps=False, device="cpu")
    for run in FEATURES:  # JPEG decoders and convolutions round differently from one CPU to the next
        assert tumour_probabilities(format_1 / run) == pytest.approx(
            tumour_probabilities(KEPT / "work/runs" / run), abs=1e-2
        )


def test_an_export_holds_the_stored_features(format_1):
    assert wsimil.export("out", format="clam", encoder=ENCODER).done == ["lost", *SLIDES]
    for name in ("features", "coords"):
        assert np.array_equal(read_h5("out/h5_files/s7.h5", name), read_h5(FEATURES["mean"] / "s7.h5", name))


def test_training_goes_on_from_the_checkpoint(format_1):
    fold = format_1 / "work/runs/interrupted/repeat_0/fold_0"
    with h5py.File(fold / "checkpoint_last.h5", "r+") as file:
        file["history/train_loss"][:] = 7, 8  # which a fresh start would not come to
    wsimil.train(name="interrupted", **RUNS["interrupted"])
    losses = read_h5(fold / "model.h5", "history/train_loss")
    assert (len(losses), *losses[:2]) == (6, 7, 8)
