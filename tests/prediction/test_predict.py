import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

import wsimil
from tests.builders import (
    GLASS,
    attributes,
    read_csv,
    read_h5,
    run_cli,
    tissue_image,
    write_bag,
    write_cohort,
    write_h5,
    write_slide,
)
from wsimil import WsimilError


def by_slide(path):
    return {row["slide_id"]: row for row in read_csv(Path(path))}


def predicted(*inputs, **options):
    assert wsimil.predict(inputs, **{"device": "cpu", "heatmaps": False} | options).failed == {}
    return by_slide("predictions/predictions.csv")


def test_a_copied_run_gives_held_out_slides_their_own_probabilities(here, trained):
    shutil.copytree(trained / "work/runs/run", here / "copy")
    result = run_cli("predict", *(trained / f"slides/s{n}.tif" for n in range(4)), "--run=copy", "--device=cpu")
    assert result.returncode == 0, result.stderr
    rows, expected = by_slide("predictions/predictions.csv"), by_slide("copy/predictions.csv")
    assert list(rows["s0"]) == ["slide_id", "predicted", "p_normal", "p_tumor", "n_models", "seen_in_training"]
    for slide_id, row in rows.items():
        assert float(row["p_tumor"]) == pytest.approx(float(expected[slide_id]["p_tumor"]), abs=1e-6)
        assert (row["predicted"], row["n_models"], row["seen_in_training"]) == (
            expected[slide_id]["predicted"],
            "1",
            "false",
        )
    assert len(read_h5(here / "predictions/tiles/s0.h5", "coords")) == 15  # 18 with the default --min-tissue
    assert len(list(here.glob("predictions/heatmaps/s?_contribution_tumor.*"))) == 8


def test_a_new_patient_gets_every_model_and_a_known_one_only_those_that_held_them_out(cohort):
    for seed, name in enumerate(("stranger", "second"), 50):
        write_slide(cohort / f"new/{name}.tif", tissue_image((768, 512), seed=seed))
    shutil.copy("slides/s5.tif", "new/renamed.tif")
    write_slide(cohort / "new/glass.tif", np.full((512, 512, 3), GLASS, np.uint8))
    (cohort / "new/broken.svs").touch()
    with (cohort / "labels.csv").open("a") as table:
        table.write("second,C7,\n")
    report = wsimil.predict("new", device="cpu")
    assert (report.done, report.empty, list(report.failed)) == (
        ["renamed", "second", "stranger"],
        ["glass"],
        ["broken"],
    )
    rows = by_slide("predictions/predictions.csv")
    assert {name: row["n_models"] for name, row in rows.items()} == {"renamed": "1", "second": "1", "stranger": "3"}

    paths = sorted(cohort.glob("work/runs/run/*/*/model.h5"))
    bag = torch.from_numpy(read_h5(cohort / "predictions/features/timm-test_resnet/stranger.h5", "features"))
    with torch.no_grad():
        mean = np.mean([wsimil.load_model(path)(bag).logits.softmax(-1)[1] for path in paths])
    assert float(rows["stranger"]["p_tumor"]) == pytest.approx(mean, abs=1e-5)
    for thresholds, called in (((0, 0, 2.9 * mean), "tumor"), ((0, 0, 3.1 * mean), "normal")):
        for path, threshold in zip(paths, thresholds, strict=True):
            with h5py.File(path, "r+") as file:
                file.attrs["threshold"] = threshold
        assert predicted("predictions/features/timm-test_resnet/stranger.h5")["stranger"]["predicted"] == called


def test_a_patient_whom_no_model_held_out_is_marked(here, caplog):
    names = [f"TCGA-AA-{n:04}-01Z" for n in range(8)]
    for n, name in enumerate([*names, "TCGA-AA-0000-02Z", "TCGA-AA-0007-02Z"]):
        write_bag(here / "work", name, np.random.default_rng(n).normal(0, 1, (5, 4)))
    sides = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
    (here / "labels.csv").write_text("".join(f"{name},{n % 2},{sides[n]}\n" for n, name in enumerate(names)))
    wsimil.train(epochs=1, repeats=2)
    rows = predicted("work/features/toy")
    unseen = {name for name, row in rows.items() if row["seen_in_training"] == "false"}
    assert unseen == {*names[6:], "TCGA-AA-0007-02Z"} and "Seen in training" in caplog.text
    assert {row["n_models"] for row in rows.values()} == {"2"}


@pytest.mark.parametrize(
    "options",
    [{"model": "transmil"}, {"model": "addmil", "bag_size": 8, "vote": True}, {"patient_bags": True}],
    ids=str,
)
def test_every_protocol_predicts_as_it_was_tested(here, options):
    write_cohort(here, slides=18, classes=("a", "b", "c"), slides_per_case=2, split=True)
    expected = by_slide(wsimil.train(epochs=1, device="cpu", **options).folder / "predictions.csv")
    rows = predicted("work/features/toy", heatmaps=True)
    for slide_id, row in expected.items():
        assert rows[slide_id]["predicted"] == row["predicted"]
        assert float(rows[slide_id]["p_b"]) == pytest.approx(float(row["p_b"]), abs=1e-6)
    assert len(list(here.glob("predictions/heatmaps/*.png"))) == 18


def test_a_fine_tuned_run_brings_its_own_encoders(cohort, tiny_encoder):
    shutil.copy(tiny_encoder["weights"], "first.pt")
    options = {"encoder": tiny_encoder["encoder"], "weights": "first.pt", "epochs": 1, "folds": 2, "lr": 0.01}
    expected = by_slide(wsimil.train(finetune=True, name="tuned", device="cpu", **options).folder / "predictions.csv")
    Path("first.pt").unlink()
    for slide_id, row in predicted("slides", run="tuned").items():
        assert float(row["p_tumor"]) == pytest.approx(float(expected[slide_id]["p_tumor"]), abs=1e-5)
    with pytest.raises(WsimilError, match="Give it the slides"):
        predicted("work/features/timm-test_resnet", run="tuned")


def test_features_from_another_encoder_or_scale_are_refused(here):
    write_cohort(here, split=True)
    wsimil.train(epochs=1)
    bag = np.ones((4, 16), np.float32)
    write_bag(here / "weights", "a", bag, weights_hash="other"), write_bag(here / "scale", "a", bag, mpp=1.0)
    write_bag(here / "encoder", "a", bag, encoder="uni"), write_bag(here / "width", "a", bag[:, :8])
    write_h5(here / "imported/a.h5", features=bag)
    causes = {"weights": "weights_hash other", "scale": "mpp 1.0, not 0.5", "encoder": "encoder uni, not toy"}
    for folder, cause in (causes | {"width": "width 8", "imported": "weights_hash imported"}).items():
        with pytest.raises(WsimilError, match=cause):
            predicted(folder)
    assert not (here / "predictions").exists()


def test_a_run_on_imported_features_takes_that_tools_files_and_no_slides(here):
    write_cohort(here, split=True)
    wsimil.export("clam", format="clam"), shutil.rmtree("work"), wsimil.import_features("clam", encoder="x")
    expected = by_slide(wsimil.train(epochs=1, device="cpu").folder / "predictions.csv")
    (here / "clam/h5_files/cut.h5").write_bytes(b"cut")
    assert list(wsimil.predict("clam", heatmaps=False).failed) == ["cut"]
    for source in ("clam/h5_files/s20.h5", "clam/pt_files/s20.pt"):
        assert predicted(source, heatmaps=True)["s20"]["p_tumor"] == expected["s20"]["p_tumor"]
    with pytest.raises(WsimilError, match="imported features, which wsimil cannot make"):
        predicted(write_slide(here / "a.tif", tissue_image((512, 512))))


def test_other_weights_and_other_peoples_folders_are_refused(cohort, tiny_encoder):
    state = torch.load(tiny_encoder["weights"])
    state["bn1.bias"] += 1
    torch.save(state, "other.pt")
    (cohort / "mine").mkdir(), (cohort / "mine/predictions.csv").write_text("slide,note\ns1,mine\n")
    for options, message in (
        ({"weights": "other.pt"}, "not those that the run was trained with"),
        ({"out": "work/runs/run"}, "another --out"),
        ({"out": "work"}, "another --out"),
        ({"out": "mine"}, "not written by `wsimil predict`"),
    ):
        with pytest.raises(WsimilError, match=message):
            predicted("slides/s1.tif", **options)
    assert not (cohort / "predictions").exists() and attributes(cohort / "work/tiles/s1.h5")["kind"] == "tiles"
