"""How the kept work folders were written.

When FORMAT_VERSION rises, run `python -m tests.formats.writing` and commit the new folder beside the older ones.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch

import wsimil
from tests.builders import TUMOUR, rectangle, tissue_image, write_asap, write_h5, write_slide
from wsimil.model_table import MODEL_KINDS
from wsimil.models.registry import build_model
from wsimil.settings import Recipe
from wsimil.store.hdf5 import FORMAT_VERSION
from wsimil.training.checkpoint import Checkpoint

ENCODER = "timm:test_resnet"
TILING = {"size": 64, "mpp": 2.0, "min_area": 0.01, "min_tissue": 0.6}
_FIT = {"epochs": 6, "lr": 3e-3, "device": "cpu", "workers": 1}
# Any model with attention layers would take over half a megabyte.
RUNS = {
    "mean": _FIT | {"encoder": ENCODER, "model": "mean"},
    "max": _FIT | {"encoder": "other", "model": "max"},
    "interrupted": _FIT | {"encoder": "other", "model": "mean"},
}


def write_encoder(path):
    """Too large to keep, so drawn again, bit for bit on any machine: NumPy has frozen RandomState's stream."""
    state, rng = timm.create_model("test_resnet", zero_init_last=False).state_dict(), np.random.RandomState(0)
    for _, values in sorted(state.items()):
        if values.ndim > 1:
            values.copy_(torch.from_numpy(rng.randint(-64, 65, values.shape, np.int32) / 512))
    torch.save(state, path)
    return path


def weight_shapes(options):
    state = build_model(Recipe(**options), 4, 2).state_dict()
    return {name: list(values.shape) for name, values in state.items()}


def _write_inputs():
    lines = ["slide_id,case_id,label,split"]
    for n, side in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        image = tissue_image((320, 256), (64, 64, 256, 192), seed=n)
        bag = np.random.default_rng(n).normal(0, 1, (6, 2)).astype(np.float32)
        if n % 2:
            image[64:128, 64:192] = image[64:128, 64:192] // 8 + np.uint8(TUMOUR)
            bag[:2] += 5
            write_asap(Path(f"annotations/s{n}.xml"), [("Tumor", rectangle(64, 64, 192, 128))])
        write_slide(Path(f"slides/s{n}.tif"), image, mpp=2.0, downsamples=(1,), tile=128)
        write_h5(Path(f"clam/s{n}.h5"), features=bag, coords=[(x, y) for y in (64, 128) for x in (64, 128, 192)])
        lines.append(f"s{n},c{n},{'tumor' if n % 2 else 'normal'},{side}")
    Path("labels.csv").write_text("\n".join(lines) + "\n")


def _train_two_epochs(name):
    save = Checkpoint.save

    def save_and_stop(checkpoint, state):
        save(checkpoint, state)
        if len(state["history"]["train_loss"]) == 2:
            raise KeyboardInterrupt

    with patch.multiple(Checkpoint, is_due=True, save=save_and_stop), contextlib.suppress(KeyboardInterrupt):
        wsimil.train(name=name, **RUNS[name])


def _write_work():
    lost = write_slide(Path("slides/lost.tif"), tissue_image((320, 256), (64, 64, 256, 192), 9), 2.0, (1,))
    wsimil.tile(**TILING)
    lost.unlink()  # for a recorded failure
    weights = write_encoder(Path("encoder.pt"))
    wsimil.extract(encoder=ENCODER, weights=weights, device="cpu", precision="fp32")
    wsimil.import_features("clam", encoder="other", tile_side=64)
    for name in ("mean", "max"):
        wsimil.train(name=name, **RUNS[name])
    wsimil.evaluate(perturb=True, device="cpu")
    _train_two_epochs("interrupted")
    for unread in (weights, *Path("work").rglob("*.html"), *Path("work").rglob("*.jpg")):
        unread.unlink()


def _write_weight_shapes():
    models = [{"model": name} for name in MODEL_KINDS]
    models += [{"model": name, "additive": True} for name in ("abmil", "mean", "transmil")]
    models += [{"model": "addmil", "additive": False}, {"model": "abmil", "cia": "random"}]
    Path("weights.jsonl").write_text("".join(json.dumps([each, weight_shapes(each)]) + "\n" for each in models))


if __name__ == "__main__":
    kept = Path(__file__).absolute().with_name(f"format-{FORMAT_VERSION}")
    assert not kept.exists(), f"{kept} stands for the folders that users have, and is never written again."
    neutral = Path(tempfile.gettempdir()) / kept.name  # the files record where their slides were
    neutral.mkdir()
    with contextlib.chdir(neutral):
        _write_inputs()
        _write_work()
        _write_weight_shapes()
    shutil.move(neutral, kept)
