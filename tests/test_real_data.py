"""On public files: an Aperio slide from OpenSlide's test data, Camelyon's annotations, and mosaics of real H&E."""

import subprocess
import sys
import zipfile

import numpy as np
import pytest
import shapely

import wsimil
from tests.builders import attributes, bag_headers, plain_tiles, read_h5, read_tumour
from tests.reference import cosines, plain_resnet50
from wsimil.cohort.labels import read_labels
from wsimil.cohort.members import build_cohort
from wsimil.cohort.split_files import read_splits
from wsimil.cohort.splits import given_folds
from wsimil.slides.reader import fastest_reader
from wsimil.slides.slide import Slide

pytestmark = pytest.mark.realdata


def test_a_real_aperio_slide(here, shared):
    path = shared / "data/slides/cmu-1-small-region.svs"
    wsimil.tile(path, min_tissue=0)  # nearly blank tiles too: they are the hardest for bf16
    wsimil.extract()
    features = here / "work/features/resnet50/cmu-1-small-region.h5"
    coords = read_h5(features, "coords")
    pixels = np.empty((len(coords), 256, 256, 3), np.uint8)
    with Slide(path) as slide:
        fastest_reader(slide, 0, coords, 256).read(0, pixels)
    assert attributes(features)["reader"] == "direct"
    assert np.array_equal(pixels, np.stack(plain_tiles(path, features)))
    assert cosines(read_h5(features, "features"), plain_resnet50(path, features)).min() >= 0.9995


def test_jpeg_2000_without_a_pixel_size(here, shared, tiny_encoder):
    path = shared / "data/slides/tcga-no-mpp.svs"
    assert "--slide-mpp" in wsimil.tile(path).failed["tcga-no-mpp"]
    wsimil.tile(path, slide_mpp=0.25)
    assert wsimil.extract(**tiny_encoder).tiles > 20
    assert attributes(here / "work/features/timm-test_resnet/tcga-no-mpp.h5")["reader"] == "openslide"


def test_mosaics_from_three_scanners(here, shared):
    subprocess.run([sys.executable, shared / "tools/make_cohort.py", here, "--slides=3", "--tiles=40"], check=True)
    wsimil.tile()
    assert len(wsimil.extract().done) == 3
    for slide in (here / "slides").iterdir():
        path = here / f"work/features/resnet50/{slide.stem}.h5"
        coords, side = read_h5(path, "coords"), attributes(path, "coords")["patch_size_level0"]
        tissue = shapely.from_wkt((here / f"tissue/{slide.stem}.wkt").read_text())
        covered = shapely.area(shapely.intersection(shapely.box(*coords.T, *(coords + side).T), tissue))
        assert covered.sum() / tissue.area >= 0.97 and covered.min() > 0
        assert cosines(read_h5(path, "features"), plain_resnet50(slide, path)).min() >= 0.999


def test_camelyon_annotations_give_valid_regions(shared):
    paths = sorted(shared.glob("data/annotations/camelyon1?/*.xml"))
    regions = [read_tumour(path, {}) for path in paths]
    assert len(paths) == 4 and all(region.is_valid and region.area > 0 for region in regions)
    assert read_tumour(paths[2], {"normal": "ignore"}).area > regions[2].area


def test_published_lung_splits_are_taken_and_the_leaky_one_is_refused(here, shared):
    with zipfile.ZipFile(shared / "data/features/tcga-lung.zip") as archive:
        archive.extractall(here)
    slides = bag_headers(path.stem for path in here.glob("pt_files/*.pt"))
    cohort = build_cohort(read_labels(here / "labels.csv", slides, None, None), slides, None)
    assert (len(cohort.members), cohort.classes) == (958, ["LUAD", "LUSC"])
    assert len(given_folds(cohort, read_splits(here / "splits", slides), 0, 0)) == 3
    with pytest.raises(wsimil.WsimilError, match=r"leaks.*TCGA-"):
        given_folds(cohort, read_splits(here / "leaky-split.csv", slides), 0, 0)
