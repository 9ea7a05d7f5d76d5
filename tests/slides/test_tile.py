import numpy as np
import pytest
from PIL import Image

import wsimil
from tests.builders import GLASS, SCANNERS, attributes, read_h5, tissue_image, write_slide
from wsimil import WsimilError


def add_slide(here, name="a.tif", seed=0, **options):
    return write_slide(here / "slides" / name, tissue_image((1300, 1100), (256, 256, 1024, 768), seed), **options)


@pytest.mark.parametrize(
    ("scanner", "level", "read"), list(zip(SCANNERS, (1, 0, 0, 0), (256, 512, 256, 256), strict=True))
)
def test_the_same_tissue_gives_the_same_grid_on_every_scanner(here, scanner, level, read):
    side = 512 if scanner.endswith("40") else 256
    image = tissue_image((6 * side + 37, 5 * side + 11), (side, 2 * side, 4 * side, 4 * side))
    write_slide(here / "slides/a.tif", image, **SCANNERS[scanner])
    assert wsimil.tile().done == ["a"]

    path = here / "work/tiles/a.h5"
    coords, geometry = read_h5(path, "coords"), attributes(path, "coords")
    assert coords.dtype == np.int64
    assert (coords / side).tolist() == [[x, y] for y in (2, 3) for x in (1, 2, 3)]
    assert (geometry["patch_level"], geometry["patch_size"], geometry["patch_size_level0"]) == (level, read, side)
    assert (geometry["mpp"], geometry["requested_mpp"]) == pytest.approx((SCANNERS[scanner]["mpp"] * side / 256, 0.5))
    outline = read_h5(path, "tissue/points")
    assert np.allclose([outline.min(0), outline.max(0)], [(side, 2 * side), (4 * side, 4 * side)], atol=side / 8)
    with Image.open(here / "work/tiles/previews/a.jpg") as preview:
        assert max(preview.size) >= 768


def test_size_scale_and_overlap(here):
    write_slide(here / "slides/a.tif", tissue_image((1024, 512)))
    wsimil.tile(size=128, magnification=10, overlap=32)
    assert read_h5(here / "work/tiles/a.h5", "coords").tolist() == [
        [x, y] for y in (0, 192) for x in range(0, 769, 192)
    ]


def test_ids_keep_their_dots_and_folders_are_searched(here):
    for name in ("a.1.svs", "deep/a.2.SVS", "b.ome.tif", "é 1.tiff", "._hidden.tif"):
        add_slide(here, name)
    (here / "slides/notes.txt").write_text("not a slide")
    (here / "slides/link.tif").symlink_to(here / "slides/a.1.svs")
    (here / "slides/deep/loop").symlink_to(here / "slides")
    assert wsimil.tile().done == ["a.1", "a.2", "b", "link", "é 1"]


def test_one_id_twice_stops_before_any_work(here):
    add_slide(here, "x/a.tif"), add_slide(here, "y/a.svs")
    with pytest.raises(WsimilError, match=r"x/a\.tif and .*y/a\.svs"):
        wsimil.tile()
    assert not (here / "work").exists()


def test_where_the_pixel_size_comes_from(here, caplog):
    add_slide(here, "good.svs", mpp=0.25, aperio=True, power=20)
    add_slide(here, "objective.svs", mpp=None, aperio=True, power=40)
    add_slide(here, "none.tif", mpp=None)
    add_slide(here, "dpi.tif", mpp=352.8)

    def mpp_of(*slide_ids):
        return [attributes(here / f"work/tiles/{name}.h5", "coords")["level0_mpp"] for name in slide_ids]

    failed = wsimil.tile().failed
    assert list(failed) == ["dpi", "none"] and all("--slide-mpp" in reason for reason in failed.values())
    assert "states both 20x and 0.25" in caplog.text and "40x objective" in caplog.text
    assert mpp_of("good", "objective") == [0.25, 0.25]

    assert wsimil.tile(slide_mpp=0.5).done == ["dpi", "none"]
    assert mpp_of("good", "objective", "none", "dpi") == [0.25, 0.25, 0.5, 0.5]

    (here / "mpp.csv").write_text("Slide;MPP\ngood.svs;0,5\n")
    with pytest.raises(WsimilError, match="--overwrite"):
        wsimil.tile(slide_mpp="mpp.csv")
    wsimil.tile("slides/good.svs", slide_mpp="mpp.csv", overwrite=True)
    assert mpp_of("good") == [0.5]


def test_a_coarse_slide_needs_leave_to_be_upsampled(here):
    add_slide(here, mpp=1.0)
    assert "--allow-upsampling" in wsimil.tile().failed["a"]
    wsimil.tile(allow_upsampling=True)
    assert attributes(here / "work/tiles/a.h5", "coords")["patch_size_level0"] == 128


def test_no_tissue_gives_an_empty_file_that_can_be_retried(here, caplog):
    image = np.full((1024, 1024, 3), GLASS, np.uint8)
    image[256:768, 256:768] = (236, 238, 243)
    write_slide(here / "slides/a.tif", image, coding="zlib")
    assert wsimil.tile().empty == ["a"]
    assert read_h5(here / "work/tiles/a.h5", "coords").shape == (0, 2)
    assert (here / "work/tiles/previews/a.jpg").exists() and "no tile with tissue" in caplog.text
    assert wsimil.tile(saturation=4).tiles == 4


def test_only_missing_or_stale_slides_are_redone(here):
    for name in "abcd":
        add_slide(here, f"{name}.tif")
    wsimil.tile()
    add_slide(here, "a.tif", seed=1)
    (here / "work/tiles/b.h5").write_bytes(b"damaged")
    (here / "slides/c.tif").touch()
    (here / "slides").rename(here / "moved")
    report = wsimil.tile("moved")
    assert (report.done, report.skipped) == (["a", "b"], ["c", "d"])


def test_finished_tiles_are_not_replaced_under_other_settings(here):
    add_slide(here, "a.tif"), add_slide(here, "b.tif")
    wsimil.tile()
    with pytest.raises(WsimilError, match="size 256, not 128"):
        wsimil.tile(size=128)
    with pytest.raises(WsimilError, match="one tiling"):
        wsimil.tile("slides/a.tif", size=128, overwrite=True)
    with pytest.raises(WsimilError, match="saturation 8, not 15"):
        wsimil.tile(preset="bwh_biopsy")

    assert wsimil.tile("slides/a.tif", preset="bwh_biopsy", overwrite=True).done == ["a"]
    assert wsimil.tile().skipped == ["a", "b"]
    assert wsimil.tile(size=128, overwrite=True).done == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 256}, "--overlap"),
        ({"magnification": 20, "mpp": 0.5}, "not both"),
        ({"mpp": float("nan")}, "--mpp"),
        ({"preset": "nope"}, "bwh_biopsy"),
        ({"slide_mpp": 40}, "not a pixel size"),
        ({"workers": 0}, "--workers"),
        ({"slides": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_wrong_calls(here, options, message):
    add_slide(here)
    with pytest.raises(WsimilError, match=message):
        wsimil.tile(**options)


def test_the_pictures_in_other_work_folders_are_not_slides(here):
    write_slide(here / "runs/a.tif", tissue_image((512, 256)))  # the user's own folder, whatever its name
    wsimil.tile(".")
    outputs = ["work/studies/s/removal.png", "imported/runs/r/splits.csv", "imported/runs/r/heatmaps/b.png"]
    for name in (*outputs, "out/predictions.csv", "out/heatmaps/c_attention.png"):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).touch()
    report = wsimil.tile(".", work="w2")
    assert (report.done, report.failed) == (["a"], {})
