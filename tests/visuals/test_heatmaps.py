import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image

import wsimil
from tests.builders import TUMOUR, attributes, read_h5, read_tumour, run_cli, tissue_image, write_cohort, write_slide
from wsimil import WsimilError
from wsimil.slides.slide import Slide
from wsimil.slides.views import read_view
from wsimil.store.runs import trained_folds
from wsimil.store.work import Work
from wsimil.visuals.colours import AGAINST, FOR
from wsimil.visuals.panels import Frame, heat_panel
from wsimil.visuals.qupath import tile_features
from wsimil.visuals.scored import RunScores

HEATMAPS = "work/runs/run/heatmaps"


def scored(slide_id, score="contribution", target=1):
    return RunScores("run", trained_folds(Work("work").run("run"))).of(slide_id, score, target)


def box_of(mask):
    rows, columns = (np.flatnonzero(mask.sum(axis) > 30) for axis in (1, 0))
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image).astype(int)


@pytest.mark.parametrize("slide_id", ["s3", "s1", "s5"], ids=["generic40", "aperio40", "aperio20"])
def test_scores_outline_and_tumour_fall_on_the_same_pixels(cohort, slide_id):
    assert run_cli("heatmap", f"{slide_id}.tif").returncode == 0
    picture = pixels(cohort / HEATMAPS / f"{slide_id}_contribution_tumor.png")[84:-260]
    tissue, heat = picture[:, 20:850], picture[:, 870:1700]
    tumour = box_of(np.abs(tissue - np.add(TUMOUR, (25, 15, 22))).max(-1) < 20)
    orange = box_of(heat[..., 0] - heat[..., 2] > 60)
    outline = box_of(heat.max(-1) < 30)
    assert tumour[2] - tumour[0] > 200
    assert np.abs(orange - tumour).max() <= 3 and np.abs(outline - tumour).max() <= 5


def test_the_scale_is_shared_so_that_a_normal_slide_is_quiet(cohort):
    folds = trained_folds(Work("work").run("run"))
    normal, tumour = (next(s.slide_id for s in folds[0].predictions.slides if s.label == label) for label in (0, 1))
    assert scored(normal).scale == scored(tumour).scale

    def orangeness(slide_id, target=1):
        own = scored(slide_id, target=target)
        panel = heat_panel(own, Frame.around(own, (200, 200)), None).astype(int)
        return panel[..., 0] - panel[..., 2]

    assert orangeness(normal).max() < 20 and orangeness(tumour).max() > 120
    assert orangeness(tumour, target=0).min() < -100


@pytest.mark.parametrize(
    "deficiency",  # Machado et al. 2009, at full severity
    [
        [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
        [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
        [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.303900]],
    ],
    ids=["protan", "deutan", "tritan"],
)
def test_for_and_against_differ_without_one_kind_of_cone(deficiency):
    seen = 255 * np.clip((np.array([FOR, AGAINST]) / 255) ** 2.2 @ np.transpose(deficiency), 0, 1) ** (1 / 2.2)
    assert np.linalg.norm(seen[0] - seen[1]) > 150


def test_the_scale_bar_is_as_long_as_it_says(cohort):
    wsimil.heatmap("s3")
    bar = (pixels(cohort / HEATMAPS / "s3_contribution_tumor.png")[-254 + 6, :300].max(-1) < 60).sum()
    assert bar * Frame.around(scored("s3"), (830, 1000)).downsample * 0.243 == pytest.approx(100, abs=1)


def test_geojson_read_back_covers_the_tiles_and_holds_their_scores(cohort):
    wsimil.heatmap("s3", score="attention")
    path, own = cohort / HEATMAPS / "s3_attention.geojson", scored("s3", "attention")
    coords = read_h5(cohort / "work/tiles/s3.h5", "coords")
    tiles = shapely.union_all(shapely.box(*coords.T, *(coords + 512).T))
    assert read_tumour(path).equals(tiles)
    stored = [
        feature["properties"]["measurements"]["attention"] for feature in json.loads(path.read_text())["features"]
    ]
    assert stored == pytest.approx(own.values, 1e-5)

    path.write_text(tile_features(replace(own, slide=replace(own.slide, bounds_x=300, bounds_y=100))))
    assert read_tumour(path).bounds[:2] == (212, 412) and read_tumour(path, {}, (300, 100)).equals(tiles)


def test_nothing_is_encoded_and_a_missing_or_changed_slide_is_left_out(cohort, caplog):
    def has_tissue(slide_id):
        picture = pixels(cohort / HEATMAPS / f"{slide_id}_contribution_tumor.png")
        return ((picture[..., 0] - picture[..., 1] > 50) & (picture[..., 2] - picture[..., 1] > 40)).any()

    shutil.rmtree("work/features"), shutil.rmtree("work/tiles"), shutil.move("slides", "elsewhere")
    write_slide(cohort / "elsewhere/s1.tif", tissue_image((3600, 2600)))
    assert wsimil.heatmap(["s0", "s1"], slides="elsewhere").done == ["s0", "s1"]
    assert has_tissue("s0") and not has_tissue("s1") and "missing or changed: 1 slide (s1)" in caplog.text


def test_a_new_model_takes_the_old_ones_pictures_away(cohort):
    wsimil.heatmap("s0"), wsimil.evaluate()
    (cohort / HEATMAPS / "mine.png").touch()
    wsimil.train(folds=3, epochs=1, name="run", overwrite=True)
    assert [path.name for path in (cohort / HEATMAPS).iterdir()] == ["mine.png"]
    assert not (cohort / "work/runs/run/report.html").exists()


def test_defaults_and_wrong_calls(here):
    write_cohort(here, classes=("a", "b", "c"), split=True)
    wsimil.train(model="max", epochs=1, name="max"), wsimil.train(epochs=1, name="run")
    for options, message in (
        ({}, "Choose one with --run"),
        ({"run": "max", "score": "contribution"}, "has no contribution"),
        ({"run": "run", "class_name": "d"}, "--class d is not one"),
        ({"run": "run", "slide_ids": ["s0"]}, "not for s0.*wsimil predict"),
    ):
        with pytest.raises(WsimilError, match=message):
            wsimil.heatmap(**options)
    assert len(wsimil.heatmap(run="max").done) == 8
    called = "abc"[read_h5(here / "work/runs/max/repeat_0/fold_0/predictions.h5", "predicted")[0]]
    assert (here / f"work/runs/max/heatmaps/s16_attention_{called}.png").exists()
    assert attributes(here / "work/features/toy/s16.h5", "coords")["patch_size_level0"] == 256


@pytest.mark.parametrize("seed", range(6))
def test_a_view_equals_a_resized_crop(tmp_path, seed):
    rng, image = np.random.default_rng(seed), np.zeros((1500, 2100, 3), np.uint8)
    image[:] = 20 + np.add.outer(np.arange(1500) // 150 % 2, np.arange(2100) // 150 % 2)[..., None] * 100
    downsample, (x, y) = rng.uniform(0.6, 9), rng.integers(0, 400, 2).tolist()
    with Slide(write_slide(tmp_path / "a.tif", image, downsamples=[(1,), (1, 4), (1, 3)][seed % 3])) as slide:
        view = read_view(slide, (x, y), (160, 110), downsample)
    box = (x, y, x + 160 * downsample, y + 110 * downsample)
    assert (
        np.abs(view - np.asarray(Image.fromarray(image).resize((160, 110), Image.Resampling.BOX, box), int)).mean() < 3
    )
