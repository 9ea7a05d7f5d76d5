"""A file in a newer format is refused by each command that meets it, and left as it is."""

from pathlib import Path

import h5py
import pytest

import wsimil
from tests.formats.writing import ENCODER, RUNS, TILING
from wsimil import WsimilError
from wsimil.store.hdf5 import FORMAT_VERSION

FOLD = "work/runs/mean/repeat_0/fold_0"
TILES, FEATURES = "work/tiles/s7.h5", "work/features/timm-test_resnet/s7.h5"
CHECKPOINT = "work/runs/interrupted/repeat_0/fold_0/checkpoint_last.h5"
COMMANDS = {
    "status": lambda _: wsimil.status(),
    "tile": lambda _: wsimil.tile(**TILING),
    "extract": lambda weights: wsimil.extract(encoder=ENCODER, weights=weights, device="cpu"),
    "import": lambda _: wsimil.import_features("clam", encoder="other", tile_side=64),
    "import coords": lambda _: wsimil.import_features("clam", coords=True, tile_side=64),
    "import elsewhere": lambda _: wsimil.import_features(Path(FEATURES).parent, encoder="x", work="second"),
    "import unnamed": lambda _: wsimil.import_features("clam"),
    "export": lambda _: wsimil.export("out", format="clam", encoder=ENCODER),
    "train": lambda _: wsimil.train(name="mean", **RUNS["mean"]),
    "resume": lambda _: wsimil.train(name="interrupted", **RUNS["interrupted"]),
    "evaluate": lambda _: wsimil.evaluate(run="mean"),
    "compare": lambda _: wsimil.compare("mean", "max"),
    "heatmap": lambda _: wsimil.heatmap("s7", run="mean"),
    "predict": lambda _: wsimil.predict(FEATURES, run="mean", heatmaps=False, device="cpu"),
    "load_model": lambda _: wsimil.load_model(f"{FOLD}/model.h5"),
}
OF_A_RUN = ["status", "train", "evaluate", "compare", "heatmap", "predict"]
MET_BY = {
    TILES: ["status", "tile", "extract", "import coords", "export", "heatmap"],
    FEATURES: ["status", "extract", "import elsewhere", "export", "train", "predict"],
    "clam/s0.h5": ["import unnamed"],
    "work/features/other/s7.h5": ["import"],
    f"{FOLD}/model.h5": [*OF_A_RUN, "load_model"],
    f"{FOLD}/predictions.h5": OF_A_RUN,
    f"{FOLD}/evaluation.h5": OF_A_RUN,
    CHECKPOINT: ["status", "resume"],
}


def make_newer(path):
    """With all that format 1 would take for damage or refuse for another reason."""
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION + 1, wsimil_version="99", kind="renamed")
        file["elsewhere"] = h5py.ExternalLink("part.h5", "/")
    return Path(path).read_bytes()


def refusal(command, weights=None):
    """Of the whole command, or of one slide."""
    try:
        return " ".join(getattr(COMMANDS[command](weights), "failed", {}).values())
    except WsimilError as error:
        return str(error)


@pytest.mark.parametrize(("path", "command"), [(path, each) for path, commands in MET_BY.items() for each in commands])
def test_it_is_refused_and_kept(format_1, kept_weights, path, command):
    content = make_newer(path)
    assert f"{Path(path).name} was written by a newer wsimil. Upgrade wsimil" in refusal(command, kept_weights)
    assert Path(path).read_bytes() == content


@pytest.mark.parametrize("name", ["evaluation.h5", "checkpoint_last.h5"])
@pytest.mark.parametrize("model_is_lost", [False, True])
def test_it_is_not_cleared_away_with_its_fold(format_1, name, model_is_lost):
    make_newer(f"{FOLD}/{name}")
    if model_is_lost:
        Path(FOLD, "model.h5").unlink()
    assert "Upgrade wsimil" in refusal("train") and Path(FOLD, name).exists()


def test_the_report_says_why_a_slide_has_no_picture(format_1):
    make_newer(TILES)
    wsimil.evaluate(run="mean")
    assert "Upgrade wsimil" in Path("work/runs/mean/report.html").read_text("utf-8")


def test_the_version_of_another_tools_format_means_nothing(format_1):
    with h5py.File("clam/s7.h5", "r+") as file:
        file.attrs["format_version"] = 99
    assert "s7" in wsimil.import_features("clam", encoder="x", tile_side=64).done
