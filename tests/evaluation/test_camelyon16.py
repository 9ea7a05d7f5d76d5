"""Camelyon16's layout and names, on toy bags."""

import json
import zipfile

import numpy as np
import pytest
import shapely

import wsimil
from tests.builders import read_csv, read_h5, rectangle, run_cli, tissue_image, write_asap, write_bag, write_slide
from tests.scanners import write_mrxs
from wsimil.metrics.localization import uncovered_area

TRAINING = [f"{kind}_{n:03}" for kind in ("normal", "tumor") for n in range(7, 13)]
TEST = {"test_001": "Tumor", "test_002": "Normal", "test_003": "Normal", "test_113": "Tumor", "test_114": "Tumor"}
LABELS = {slide: slide[:-4].title() for slide in TRAINING} | TEST
OLDER = "".join(f"{slide},{label},IDC,None\n" for slide, label in TEST.items())
NEWER = "image,type,class,center\n" + "".join(f"{s}.tif,{label.lower()},micro,0\n" for s, label in LABELS.items())
FOLD = "work/runs/run/repeat_0/fold_0"


@pytest.fixture
def download(here):
    rng = np.random.default_rng(0)
    for slide in LABELS:
        write_bag(here / "work", slide, rng.normal(0, 1, (8, 4)))
    for part, prefix in (("training", "tumor"), ("testing", "test")):
        (here / part).mkdir()
        with zipfile.ZipFile(here / part / "lesion_annotations.zip", "w") as archive:
            for slide in (slide for slide in LABELS if LABELS[slide] == "Tumor" and slide.startswith(prefix)):
                height = 1024 if slide == "test_113" else 256
                path = write_asap(here / "scratch", [("_0", rectangle(0, 0, 512, height))])
                archive.write(path, f"{slide.title()}.xml"), archive.writestr(f"__MACOSX/._{slide}.xml", "")


@pytest.mark.parametrize("reference", [OLDER, NEWER])
def test_either_reference_gives_every_label_and_the_official_split(here, download, reference):
    (here / "testing/reference.csv").write_text(reference)
    assert run_cli("train", "--labels=testing/reference.csv", "--epochs=1", "--name=run").returncode == 0
    sides = {row["slide_id"]: row["split"] for row in read_csv(here / "work/runs/run/splits.csv")}
    assert sides.keys() == LABELS.keys() and {slide for slide in sides if sides[slide] == "test"} == TEST.keys()

    wsimil.train(labels="testing/reference.csv", folds=2, epochs=1, name="folds")
    assert {
        row["slide_id"]: row["label"].title() for row in read_csv(here / "work/runs/folds/predictions.csv")
    } == LABELS


def test_partly_annotated_slides_count_for_classification_alone(here, download, caplog):
    (here / "labels.csv").write_text("".join(f"{slide},{label}\n" for slide, label in LABELS.items()))
    wsimil.train(splits="camelyon16", epochs=1, name="run")

    def located(**options):
        metrics = wsimil.evaluate(annotations=".", **options)["run"]
        assert metrics["classification"]["auc"]["n"] == 5
        return read_h5(here / FOLD / "evaluation.h5", "localization/slide_id").astype(str).tolist(), metrics

    slides, metrics = located()
    assert slides == ["test_001", "test_113"] and "only partly annotated" in caplog.text
    assert metrics["untiled_tumour"] == {"percent": 60, "by_slide": {"test_001": 0, "test_113": 75}}
    assert "miss the tiled tissue (test_113 75%)" in caplog.text
    assert located(partly_annotated=["none"])[0] == ["test_001", "test_113", "test_114"]
    assert located(partly_annotated=["test_001.tif"])[0] == ["test_113", "test_114"]
    with pytest.raises(wsimil.WsimilError, match="test_01 names no"):
        located(partly_annotated=["test_01"])


@pytest.mark.parametrize("seed", range(5))
def test_uncovered_area_equals_the_plain_union(seed):
    rng = np.random.default_rng(seed)
    coords, region = (
        rng.permutation(np.argwhere(rng.random((9, 9)) < 0.5)) * rng.integers(5, 13),
        shapely.Point(40, 40).buffer(35),
    )
    tiles = shapely.union_all(shapely.box(*coords.T, *(coords + 10).T))
    assert uncovered_area(region, coords, 10) == pytest.approx(region.difference(tiles).area)


def test_qupaths_outlines_fall_on_the_tiles_of_a_slide_with_bounds(here, tiny_encoder):
    for n in range(5):
        write_slide(here / f"slides/{n}.tif", tissue_image((512, 256), seed=n))
    write_mrxs(here / "slides/5.mrxs", tissue_image((1536, 1024), (768, 512, 1280, 768)))
    (here / "labels.csv").write_text("".join(f"{n},{n % 2},{('train', 'val', 'test')[n // 2]}\n" for n in range(6)))
    (here / "annotations").mkdir()
    polygon = {"type": "Polygon", "coordinates": [rectangle(0, 0, 200, 200)]}
    drawn = {"type": "Feature", "geometry": polygon, "properties": {"classification": {"name": "Tumor"}}}
    (here / "annotations/5.mrxs.geojson").write_text(json.dumps([drawn]))
    wsimil.tile(), wsimil.extract(**tiny_encoder), wsimil.train(epochs=1, name="run")
    assert wsimil.evaluate()["run"]["untiled_tumour"]["by_slide"] == {"5": 0}
