"""The layouts of CLAM, TRIDENT and STAMP, in both directions."""

import shutil

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import SCANNERS, attributes, read_csv, read_h5, run_cli, tissue_image, write_h5, write_slide
from wsimil import WsimilError
from wsimil.cohort.feature_set import FeatureSet

ENCODER = "timm-test_resnet"
BAG = np.arange(12, dtype=np.float32).reshape(4, 3)
COORDS = np.array([[512, 0], [1024, 0], [512, 512], [1024, 512]])
BY_TRIDENT = {"patch_size": 256, "patch_size_level0": 512.0, "target_magnification": 20.0, "level0_magnification": 40}


@pytest.fixture(scope="module")
def encoded(tmp_path_factory, tiny_encoder):
    """Two scanners at 40x, one at 20x, and one whose tiles are resampled."""
    folder = tmp_path_factory.mktemp("encoded")
    for name, scanner in [*list(SCANNERS.items())[:3], ("odd.1", {"mpp": 0.31})]:
        write_slide(folder / f"slides/{name}.tif", tissue_image((2100, 1600), (600, 0, 1500, 1000)), **scanner)
    wsimil.tile(folder / "slides", work=folder / "work")
    wsimil.extract(work=folder / "work", **tiny_encoder)
    return folder


@pytest.mark.parametrize("tool", ["clam", "trident", "stamp"])
def test_export_then_import_gives_the_same_back(here, encoded, tool):
    assert run_cli("export", "out", "--format", tool, "--work", encoded / "work").returncode == 0
    assert len(wsimil.import_features("out", encoder=ENCODER if tool == "clam" else None).done) == 4
    assert len(wsimil.import_features("out", coords=True, slides=encoded / "slides").done) == 4
    for path in (encoded / "work/features" / ENCODER).iterdir():
        stored = np.float16 if tool == "stamp" else np.float32
        back, tiles = here / "work/features" / ENCODER / path.name, here / "work/tiles" / path.name
        assert np.array_equal(read_h5(back, "features"), read_h5(path, "features").astype(stored))
        for copy in (back, tiles):
            assert np.array_equal(read_h5(copy, "coords"), read_h5(path, "coords"))
            assert attributes(copy, "coords") == pytest.approx(attributes(path, "coords"))


def test_each_tool_gets_the_size_in_its_own_meaning(here, encoded):
    for tool in ("clam", "trident", "stamp"):
        wsimil.export(tool, format=tool, work=encoded / "work")
    own = encoded / "work/features" / ENCODER / "aperio40.h5"
    coords, features = read_h5(own, "coords"), read_h5(own, "features")

    by_clam = attributes(here / "clam/patches/aperio40.h5", "coords")
    assert (by_clam["patch_size"], by_clam["patch_level"]) == (512, 0)
    assert attributes(here / "clam/patches/generic40.h5", "coords")["downsample"].tolist() == [2, 2]
    assert np.array_equal(torch.load("clam/pt_files/aperio40.pt"), features)
    assert [row["slide_id"] for row in read_csv(here / "clam/process_list_autogen.csv")][-1] == "odd.1.tif"

    tiling = here / "trident/20x_256px_0px_overlap"
    assert attributes(tiling / "patches/aperio40_patches.h5", "coords").items() >= BY_TRIDENT.items()
    assert attributes(tiling / f"features_{ENCODER}/aperio40.h5", "features")["encoder"] == ENCODER

    by_stamp = here / "stamp" / ENCODER / "aperio40.h5"
    stated = attributes(by_stamp)
    assert (stated["unit"], stated["tile_size_um"], "stamp_version" in stated) == ("um", 512 * 0.2525, False)
    assert np.allclose(read_h5(by_stamp, "coords"), coords * 0.2525) and read_h5(by_stamp, "feats").dtype == np.float16


def test_export_replaces_only_its_own_files_and_nothing_stale(here, encoded):
    shutil.copytree(encoded, here, dirs_exist_ok=True)
    write_h5(here / "out/h5_files/aperio20.h5", features=BAG)
    for _ in range(2):
        report = wsimil.export("out", format="clam")
        assert len(report.done) == 3 and "--overwrite" in report.failed["aperio20"]
    assert np.array_equal(read_h5(here / "out/h5_files/aperio20.h5", "features"), BAG)
    wsimil.tile("slides/aperio40.tif", min_tissue=0.9, overwrite=True)
    assert list(wsimil.export("out", format="clam", overwrite=True).failed) == ["aperio40"]
    assert wsimil.export("tiles", format="trident", coords=True).failed == {}
    assert [path.name for path in (here / "tiles").glob("*/*")] == ["patches"]


def test_tridents_job_folder(here):
    tiling = here / "job/20x_256px_0px_overlap"
    for encoder in ("uni_v1", "conch"):
        write_h5(tiling / f"features_{encoder}/a.h5", BY_TRIDENT, features=BAG, coords=COORDS)
    write_h5(tiling / "features_uni_v1/blank.h5", BY_TRIDENT, features=np.empty(0), coords=np.empty(0))
    torch.save(BAG, tiling / "features_uni_v1/b.pt")  # a NumPy array
    write_h5(tiling / "patches/b_patches.h5", BY_TRIDENT, coords=COORDS)
    write_h5(tiling / "slide_features_titan/a.h5", features=BAG[0])
    with pytest.raises(WsimilError, match=r"several sets: .*features_conch, .*features_uni_v1\. Give"):
        wsimil.import_features("job")
    report = wsimil.import_features("job", encoder="uni_v1")
    assert (report.done, report.empty) == (["a", "b"], ["blank"])
    stored = FeatureSet(here / "work/features/uni_v1", 0)
    assert (stored.description["size"], stored.description["mpp"], stored.description["width"]) == (256, 0.5, 3)
    assert np.array_equal(stored.coords("b"), COORDS) and stored.headers["b"].geometry.patch_size_level0 == 512


@pytest.mark.parametrize(
    ("stated", "um_per_unit"),
    [
        ({"tile_size_um": 256.0, "tile_size_px": 224, "unit": "um"}, 1),
        ({"tile_size": 256, "unit": "um"}, 1),
        ({}, 8 / 7),
    ],
)
def test_stamps_micrometres_become_pixels_once_the_scale_is_known(here, caplog, stated, um_per_unit):
    places = (2 * COORDS * 0.25 / um_per_unit).astype(np.float32)
    write_h5(here / "out/uni-0a1b2c3d/site/a.h5", root=stated, feats=BAG.astype(np.float16), coords=places)
    path = here / "work/features/uni/a.h5"
    assert wsimil.import_features("out").done == ["a"] and "came without them" in caplog.text
    assert wsimil.import_features("out", slide_mpp=0.25).done == ["a"]
    assert np.array_equal(read_h5(path, "coords"), 2 * COORDS)
    assert attributes(path, "coords")["patch_size_level0"] == 1024


def test_imports_from_two_scales_or_encoders_are_not_trained_together(here):
    def stored(name, **sizes):
        for slide, size in sizes.items():
            stated = {"patch_size": size, "patch_level": 0, "downsample": [1, 1]}
            write_h5(here / f"{name}/patches/{slide}.h5", stated, coords=COORDS)
            write_h5(here / f"{name}/h5_files/{slide}.h5", features=BAG, coords=COORDS)
        wsimil.import_features(name, encoder=name)
        return FeatureSet(here / "work/features" / name, 0)

    for slide, mpp in (("at40", 0.226), ("at20", 0.499)):
        write_slide(here / f"slides/{slide}.tif", tissue_image((1600, 1100)), mpp=mpp)
    assert stored("alike", at40=512, at20=256).description["mpp"] == 0.5
    with pytest.raises(WsimilError, match=r"mpp 0\.25, not 0\.5"):
        stored("level0", at40=256, at20=256)
    for slide, encoder in (("at40", "uni_v1"), ("at20", "resnet50")):
        write_h5(here / f"two/{slide}.h5", BY_TRIDENT, {"encoder": encoder}, features=BAG, coords=COORDS)
    wsimil.import_features("two", encoder="two")
    with pytest.raises(WsimilError, match="uni_v1, not imported resnet50"):
        FeatureSet(here / "work/features/two", 0)


def test_coordinates_alone_are_extracted_like_tiles(here, encoded, tiny_encoder):
    own = encoded / "work/features" / ENCODER / "generic40.h5"
    write_h5(here / "job/patches/generic40_patches.h5", BY_TRIDENT, coords=read_h5(own, "coords"))
    write_h5(here / "job/patches/aperio40_patches.h5", BY_TRIDENT, coords=COORDS + 9000)
    with pytest.raises(WsimilError, match="need their slides"):
        wsimil.import_features("job")
    assert "do not lie on" in wsimil.import_features("job", slides=encoded / "slides").failed["aperio40"]
    assert wsimil.import_features("job", slides=encoded / "slides").skipped == ["generic40"]
    wsimil.extract(**tiny_encoder)
    assert np.array_equal(read_h5(here / "work/features" / ENCODER / own.name, "features"), read_h5(own, "features"))
    write_h5(here / "job/patches/generic40_patches.h5", BY_TRIDENT, coords=COORDS[:1])
    assert "--overwrite" in wsimil.import_features("job", slides=encoded / "slides").failed["generic40"]
