"""On public files: an Aperio slide from OpenSlide's test data, Camelyon's annotations, and mosaics of real H&E."""

import csv
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import ndimage

import wsimil
from tests.builders import attributes, bag_headers, plain_tiles, read_h5, read_tumour, write_h5, write_slide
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


def test_heatmaps_of_mosaics_line_up_on_three_scanners(here, shared):
    """The one feature of a tile is whether it is annotated, so the model cannot be at fault."""
    subprocess.run([sys.executable, shared / "tools/make_cohort.py", here, "--slides=12", "--tiles=40"], check=True)
    wsimil.tile()
    regions = {path.stem: read_tumour(path) for path in (here / "annotations").iterdir()}
    for path in (here / "work/tiles").glob("*.h5"):
        coords, side = read_h5(path, "coords"), attributes(path, "coords")["patch_size_level0"]
        boxes, region = shapely.box(*coords.T, *(coords + side).T), regions.get(path.stem, shapely.Polygon())
        on_tumour = shapely.area(shapely.intersection(boxes, region)) > 0
        write_h5(here / "in" / path.name, features=9.0 * on_tumour[:, None], coords=coords)
    (here / "plain.csv").write_text("".join(f"{path.stem},{int(path.stem in regions)}\n" for path in here.glob("in/*")))
    wsimil.import_features("in", encoder="x"), wsimil.train(labels="plain.csv", folds=2, epochs=15, lr=3e-3, name="run")
    wsimil.heatmap(regions)
    assert len({attributes(here / f"work/tiles/{key}.h5", "coords")["level0_mpp"] for key in regions}) == 3
    for slide_id in regions:
        with Image.open(here / f"work/runs/run/heatmaps/{slide_id}_contribution_1.png") as image:
            picture = np.asarray(image, int)[84:-260]
        tissue, heat = picture[:, 20:850], picture[:, 870:1700]
        inside = ndimage.binary_erosion(ndimage.binary_fill_holes(heat.max(-1) < 30), iterations=5)
        orange, is_tiled = heat[..., 0] - heat[..., 2] > 60, heat[..., 0] != heat[..., 2]
        assert orange[inside].mean() > 0.99 and inside[orange].mean() > 0.1
        assert is_tiled[np.ptp(tissue, axis=-1) > 30].mean() > 0.95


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


def test_the_other_slides_are_read_or_refused_with_their_cause(here, shared, caplog):
    report = wsimil.tile(shared / "data/slides")
    assert (report.done, report.empty) == (["cmu-1-small-region"], ["dicom"])
    assert "16 x 16 pixels, smaller than one tile" in caplog.text
    causes = {
        "boxes-72dpi": "senseless pixel size (352.8",
        "tcga-no-mpp": "no pixel size",
        "untiled": "16-bit greyscale",
    }
    assert report.failed.keys() == causes.keys() and all(causes[key] in report.failed[key] for key in causes)


# Model-labelled points of each overview, as (x, y): those on tissue, and those on ink or an edge over bare glass.
OVERVIEWS = {
    "faint.png": ([(200, 350), (400, 440), (120, 200), (450, 200)], [(50, 500), (300, 80)]),
    "lymph-nodes-dark-edge.png": (
        [(870, 380), (540, 640), (250, 620), (640, 160), (930, 580)],
        [(260, 862), (800, 828)],
    ),
    "pen-blue-fat.png": ([(20, 60), (85, 85), (132, 80), (75, 20)], [(162, 66), (155, 115), (168, 0)]),
    "pen-red-green-black.png": (
        [(240, 345), (98, 130), (300, 430), (370, 150), (110, 483)],
        [(130, 42), (330, 42), (450, 260), (170, 515), (26, 255)],
    ),
    "tissue-microarray.jpg": ([(105, 1265), (105, 1455), (1030, 2470), (601, 1832)], [(600, 600)]),
}


@pytest.mark.parametrize("name", OVERVIEWS)
def test_overviews_scaled_up_into_slides(here, shared, name):
    on_tissue, off_tissue = OVERVIEWS[name]
    with Image.open(shared / "data/overviews" / name) as image:
        pixels = np.asarray(image.convert("RGB").resize((8 * image.width, 8 * image.height), Image.Resampling.BICUBIC))
    # 2 um/px keeps the file small. A pixel of the overview is then 16 um, and a tile four of them.
    write_slide(here / "slides/a.tif", pixels, mpp=2, downsamples=(1,))
    wsimil.tile(mpp=2, size=32)
    tiled = set(map(tuple, read_h5(here / "work/tiles/a.h5", "coords") // 32))
    assert [point for point in on_tissue if tuple(np.floor_divide(point, 4)) not in tiled] == []
    assert [point for point in off_tissue if tuple(np.floor_divide(point, 4)) in tiled] == []


CAMELYON16 = [
    *(f"normal_{n:03}" for n in range(1, 161) if n != 86),
    *(f"tumor_{n:03}" for n in range(1, 112)),
    *(f"test_{n:03}" for n in range(1, 131) if n != 49),
]


@pytest.mark.parametrize(
    "name",
    [
        "camelyon16-reference-all.csv",
        "camelyon16-reference-test.csv",
        "clam/labels.csv",
        "no-header.csv",
        "transmil-fold0.csv",
    ],
)
def test_five_tables_of_camelyon16_agree(shared, name):
    with (shared / "data/labels/camelyon16-reference-all.csv").open() as file:
        truth = {row["image"][:-4]: int(row["type"] == "tumor") for row in csv.DictReader(file)}
    slides = bag_headers(CAMELYON16)
    table = read_labels(shared / "data/labels" / name, slides, None, None)
    found = {member.slide_id: member.label for member in build_cohort(table, slides, None).members}
    assert sum(truth.values()) == 111 + 49 and len(found) >= 397
    assert {slide: label for slide, label in found.items() if truth[slide] != label} == {}
    assert table.is_camelyon16_reference == name.startswith("camelyon16")


def test_published_split_files(shared):
    for name in ("clam/splits_0.csv", "transmil-fold0.csv"):
        (fold,) = read_splits(shared / "data/labels" / name, CAMELYON16)
        assert {slide for slide, side in fold.sides.items() if side == "test"} >= set(CAMELYON16[270:]) - {"test_114"}
        assert set(fold.sides.values()) == {"train", "val", "test"}
    path = shared / "data/labels/patho-bench.tsv"
    slides = bag_headers(line.split("\t")[1] for line in path.read_text().splitlines()[1:])
    table = read_labels(path, slides, None, None)
    cohort = build_cohort(table, slides, None)
    assert (table.target, len(cohort.members), cohort.classes) == ("BAP1_mutation", 245, ["0", "1"])
    assert len(given_folds(cohort, read_splits(path, slides), 0, 0)) == 50


def test_qupaths_and_imagescopes_files(shared):
    path = shared / "data/annotations/qupath.geojson"
    with pytest.raises(wsimil.WsimilError, match="unknown group ut, i"):
        read_tumour(path)
    drawn = shapely.from_geojson(path.read_text())
    assert read_tumour(path, {"UT": "tumor", "I": "tumor"}).area == pytest.approx(drawn.area)

    path, groups = shared / "data/annotations/imagescope.xml", ("region", "malignant", "fat", "null", "lymph", "ink")
    with pytest.raises(wsimil.WsimilError, match=", ".join(groups)):
        read_tumour(path)
    ellipse = read_tumour(path, dict.fromkeys(groups, "ignore") | {"fat": "tumor"})
    assert ellipse.area == pytest.approx(np.pi * (13898.67 - 12280.68) * (13713.55 - 10562.72), 1e-3)


def test_files_that_clam_and_trident_wrote(here, shared):
    assert wsimil.import_features(shared / "data/features/clam", encoder="clam").tiles == 195
    assert wsimil.import_features(shared / "data/features/trident").tiles == 64
    assert attributes(here / "work/features/clam/C3L-03262-22.h5", "coords")["patch_size_level0"] == 256
    geometry = attributes(here / "work/features/resnet50/tumor_201.h5", "coords")
    assert (geometry["patch_size_level0"], geometry["tile_size"], geometry["requested_mpp"]) == (512, 256, 0.5)

    (patches,) = shared.glob("data/features/clam/patches/*.h5")
    with pytest.raises(wsimil.WsimilError, match="need their slides"):
        wsimil.import_features(patches.parent)
    tifffile.imwrite(here / f"{patches.stem}.tif", shape=(15171, 14280, 3), dtype="uint8", tile=(512, 512))
    assert wsimil.import_features(patches.parent, slides=".", slide_mpp=0.5).tiles == 1702
    assert np.array_equal(read_h5(here / "work/tiles" / patches.name, "coords"), read_h5(patches, "coords"))
