import shutil
from functools import partial

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import GLASS, add_slides, attributes, options_of, read_h5, run_cli, tissue_image, write_slide
from wsimil import WsimilError
from wsimil.features.engine import Engine

FEATURES = "work/features/timm-test_resnet"


@pytest.fixture
def extract(here, tiny_encoder):
    for seed, name in enumerate("abc"):
        write_slide(here / f"slides/{name}.tif", tissue_image((1280, 768), seed=seed))
    wsimil.tile()
    return partial(wsimil.extract, **tiny_encoder, device="cpu")


def test_rows_follow_the_coordinates_whatever_the_batches_and_workers(here, extract):
    threads, path = torch.get_num_threads(), here / FEATURES / "b.h5"
    assert extract(precision="fp32", batch_size=1, workers=1).tiles == 45
    one_by_one = read_h5(path, "features")
    extract(precision="fp32", batch_size=4, workers=5, overwrite=True)
    assert one_by_one.dtype == np.float32 and len(np.unique(one_by_one, axis=0)) == 15
    assert np.allclose(read_h5(path, "features"), one_by_one, rtol=1e-4, atol=1e-5)
    assert np.array_equal(read_h5(path, "coords"), read_h5(here / "work/tiles/b.h5", "coords"))
    assert attributes(path, "coords") == attributes(here / "work/tiles/b.h5", "coords")
    assert torch.get_num_threads() == threads


def test_only_slides_with_new_tiles_are_redone(here, extract):
    extract()
    write_slide(here / "slides/b.tif", tissue_image((512, 512)))
    wsimil.tile()
    report = extract(precision="fp32", batch_size=2)
    assert (report.done, report.skipped) == (["b"], ["a", "c"])


def test_other_weights_or_pixels_are_refused_without_overwrite(here, extract, tiny_encoder):
    extract()
    state = torch.load(tiny_encoder["weights"])
    state["bn1.bias"] += 1
    torch.save(state, "other.pt")
    with pytest.raises(WsimilError, match=r"weights_hash .* --overwrite"):
        extract(weights="other.pt")
    with pytest.raises(WsimilError, match="reader direct, not openslide"):
        extract(reader="openslide")
    assert extract(weights="other.pt", overwrite=True).done == ["a", "b", "c"]


def test_moved_and_changed_slides(here, extract):
    (here / "slides").rename(here / "elsewhere")
    assert "--slides" in extract().failed["a"]
    write_slide(here / "elsewhere/c.tif", tissue_image((1280, 768), seed=9))
    report = extract(slides="elsewhere")
    assert report.done == ["a", "b"] and "changed since it was tiled" in report.failed["c"]


def test_slides_and_work_can_move_together(here, extract):
    (here / "project").mkdir()
    for name in ("slides", "work"):
        shutil.move(name, "project")
    assert extract(work="project/work").done == ["a", "b", "c"]


def test_an_empty_slide_gets_an_empty_file_and_float16_is_on_request(here, extract):
    write_slide(here / "slides/glass.tif", np.full((512, 512, 3), GLASS, np.uint8))
    wsimil.tile()
    assert extract(dtype="float16").empty == ["glass"]
    full, empty = (read_h5(here / FEATURES / name, "features") for name in ("a.h5", "glass.h5"))
    assert full.dtype == np.float16 and empty.shape == (0, full.shape[1])


def test_features_too_large_for_float16_are_not_stored(here, extract, tiny_encoder):
    state = torch.load(tiny_encoder["weights"])
    state["bn1.bias"] += 1e9
    torch.save(state, "huge.pt")
    assert "--dtype float32" in extract(weights="huge.pt", dtype="float16").failed["a"]
    assert [path.name for path in (here / FEATURES).iterdir()] == [".failed"]


def test_a_failure_in_mid_slide_leaves_no_file_and_spares_the_rest(here, extract, monkeypatch):
    write_slide(here / "slides/b.tif", tissue_image((1280, 256)))  # 5 tiles: the only slide with a batch of one
    wsimil.tile()
    encode = Engine.encode
    monkeypatch.setattr(Engine, "encode", lambda self, tiles, r: encode(self, tiles, r) if len(tiles) > 1 else 1 / 0)
    assert "ZeroDivisionError" in extract().failed["b"]
    assert sorted(path.name for path in (here / FEATURES).iterdir()) == [".failed", "a.h5", "c.h5"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "resnet"}, "resnet50, uni, .*, timm:NAME"),
        ({"encoder": "timm:nope"}, "cannot build nope"),
        ({"weights": "nope.pt"}, "nope.pt does not exist"),
        ({"device": "cuda:63"}, "--device cpu"),
        ({"precision": "fp16"}, "for GPUs"),
        ({"batch_size": "0"}, "--batch-size"),
        ({"work": "nowhere"}, "wsimil tile"),
    ],
)
def test_wrong_calls(extract, options, message):
    with pytest.raises(WsimilError, match=message):
        extract(**options)


def test_the_command_prints_nothing_but_its_progress_and_result(here, tiny_encoder):
    add_slides(here, 1, 512)
    wsimil.tile()
    result = run_cli("extract", *options_of(tiny_encoder))
    assert result.returncode == 0 and result.stdout.startswith("Encoded 1 slide")
    assert [line for line in result.stderr.splitlines() if not line.startswith("extract: ")] == []
