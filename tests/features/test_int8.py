import shutil
from functools import partial

import numpy as np
import pytest
import timm
import torch

import wsimil
from tests.builders import add_slides, attributes, read_csv, read_h5, tissue_image, write_slide
from tests.reference import cosines, plain_resnet50
from wsimil import WsimilError
from wsimil.features.fusion import can_fuse

pytestmark = pytest.mark.skipif(not can_fuse(torch.float32), reason="int8 needs an x86 CPU with AVX2")

FEATURES = "work/features/timm-test_resnet"


@pytest.fixture
def extract(here, tiny_encoder):
    add_slides(here, 4, 768)
    wsimil.tile()
    return partial(wsimil.extract, **tiny_encoder, device="cpu", precision="int8")


def hashes(here):
    return {attributes(path)["weights_hash"] for path in (here / FEATURES).glob("*.h5")}


def test_resnet50_stays_near_the_plain_recipe(here):
    add_slides(here, 2, 768)
    wsimil.tile(), wsimil.extract(device="cpu", precision="int8")
    found = read_h5(here / "work/features/resnet50/1.h5", "features")
    assert 0.99 <= cosines(found, plain_resnet50(here / "slides/1.tif", here / "work/tiles/1.h5")).min() < 0.99999


def test_one_calibration_serves_shards_new_slides_and_a_copy_without_hidden_files(here, extract):
    extract(shard="1/2")
    first = hashes(here)
    write_slide(here / "slides/dark.tif", tissue_image((768, 768)) // 2)
    wsimil.tile(), extract(shard="2/2"), extract()
    before = read_h5(here / FEATURES / "0.h5", "features")
    (here / FEATURES / ".int8.json").unlink(), (here / FEATURES / "0.h5").unlink()
    assert extract().done == ["0"]
    assert hashes(here) == first and len(first) == 1
    assert np.array_equal(read_h5(here / FEATURES / "0.h5", "features"), before)

    shutil.rmtree(here / FEATURES)
    extract()
    assert hashes(here) != first  # so the dark slide would have changed it


def test_int8_and_floats_are_never_mixed(extract):
    extract()
    with pytest.raises(WsimilError, match=r"precision int8, not floating point.*--overwrite"):
        extract(precision="auto")
    extract(precision="fp32", overwrite=True)
    with pytest.raises(WsimilError, match="precision floating point, not int8"):
        extract()


def test_an_encoder_that_does_not_bear_it_is_refused(here, extract, monkeypatch):
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pt")
    with pytest.raises(WsimilError, match="for convolutional encoders"):
        extract(encoder="timm:test_vit", weights="vit.pt")
    monkeypatch.setattr("wsimil.features.int8._LARGEST_WEIGHT", 1)
    with pytest.raises(WsimilError, match="fall to a cosine of"):
        extract()
    assert not list((here / "work/features").rglob("*.h5"))


def test_predict_uses_the_calibration_of_its_run(cohort, tiny_encoder):
    wsimil.extract(**tiny_encoder, device="cpu", precision="int8", overwrite=True)
    run = wsimil.train(folds=2, epochs=1, name="int8", device="cpu")
    assert wsimil.predict(["slides/s3.tif"], run=run.name, device="cpu", heatmaps=False).failed == {}
    assert len(read_csv(cohort / "predictions/predictions.csv")) == 1
    stored, again = (
        read_h5(cohort / root / "features/timm-test_resnet/s3.h5", "features") for root in ("work", "predictions")
    )
    assert np.array_equal(stored, again)
