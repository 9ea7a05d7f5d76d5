import json

import numpy as np

import wsimil
from tests.builders import GLASS, rectangle, run_cli, tissue_image, write_asap, write_bag, write_cohort, write_slide


def states(stage):
    (found,) = (each for each in wsimil.status() if each.stage == stage)
    return {item: (state, reason) for state, items in found.by_state.items() for item, reason in items.items()}


def only_states(stage):
    return {item: state for item, (state, _) in states(stage).items()}


def test_each_slide_has_one_state_and_the_commands_agree(here, tiny_encoder):
    def add(name, seed=0, **options):
        write_slide(here / f"slides/{name}.tif", tissue_image((512, 512), seed=seed), **options)

    add("sound"), add("changed"), add("retiled"), add("unscaled", mpp=None)
    write_slide(here / "slides/glass.tif", np.full((512, 512, 3), GLASS, np.uint8))
    assert set(only_states("tile").values()) == {"pending"}
    wsimil.tile(), wsimil.extract(**tiny_encoder)
    add("retiled", seed=2), add("late"), wsimil.tile()
    add("changed", seed=1), add("new")
    before = sorted((here / "work").rglob("*"))

    tiled = {"sound": "done", "retiled": "done", "late": "done", "glass": "empty", "changed": "stale"}
    assert only_states("tile") == tiled | {"unscaled": "failed", "new": "pending"}
    assert only_states("extract") == tiled | {"retiled": "stale", "late": "pending"}
    shown = run_cli("status")
    assert shown.returncode == 0 and "tile, failed: unscaled: " in shown.stdout and "--slide-mpp" in shown.stdout
    assert json.loads(run_cli("status", "--json").stdout)[0]["by_state"]["stale"] == {
        "changed": "its slide has changed"
    }
    assert sorted((here / "work").rglob("*")) == before

    assert wsimil.tile(slide_mpp=0.5).done == ["changed", "new", "unscaled"]
    assert wsimil.extract(**tiny_encoder).done == ["changed", "late", "new", "retiled", "unscaled"]
    assert {*only_states("tile").values(), *only_states("extract").values()} == {"done", "empty"}


def test_folds_and_evaluations(here):
    def all_of(stage):
        return sorted(only_states(stage).values())

    write_cohort(here)
    wsimil.train(folds=2, epochs=1, device="cpu")
    assert (all_of("train"), all_of("evaluate")) == (["done"] * 2, ["pending"] * 2)
    wsimil.evaluate()
    assert all_of("evaluate") == ["done"] * 2
    write_asap(here / "annotations/s1.xml", [("Tumor", rectangle(0, 0, 99, 99))])
    assert states("evaluate")["toy-abmil, repeat 0, fold 0"] == ("stale", "the annotations have changed")
    write_bag(here / "work", "s1", np.ones((5, 16)))
    (here / "work/runs/toy-abmil/repeat_0/fold_1/model.h5").unlink()
    assert all_of("train") == all_of("evaluate") == ["pending", "stale"]
