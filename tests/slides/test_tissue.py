"""On slides of 12 x 10 tiles at 20x."""

import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import wsimil
from tests.builders import GLASS, read_h5, rectangle, tissue_image, write_asap, write_slide
from tests.scanners import write_mrxs
from wsimil import WsimilError

PENS = {"green": (60, 170, 140), "blue": (40, 100, 200), "red": (215, 25, 50), "black": (22, 18, 14)}
TISSUE = {(x, y) for x in range(1, 6) for y in range(1, 9)}


def canvas():
    return tissue_image((12 * 256, 10 * 256), (256, 256, 6 * 256, 9 * 256))


def tiled(here, image=None, **options):
    if image is not None:
        write_slide(here / "slides/a.tif", image)
    assert wsimil.tile(overwrite=True, **options).failed == {}
    return set(map(tuple, read_h5(here / "work/tiles/a.h5", "coords") // 256))


def with_stroke(image, colour, start, end, width=300):
    """Ink lies on the coverslip: it filters the light, and is out of focus."""
    cover = cv2.blur(cv2.line(np.zeros(image.shape[:2], np.float32), start, end, 1, width), (61, 61))[..., None]
    return (image * (np.divide(colour, GLASS) ** cover)).astype(np.uint8)


def paint(image, left, top, right, bottom, colour, grain):
    box = image[top * 256 : bottom * 256, left * 256 : right * 256]
    noise = np.random.default_rng(0).normal(0, 1, (len(box) // 8, box.shape[1] // 8)).repeat(8, 0).repeat(8, 1)
    box[:] = np.clip(np.add(colour, grain * noise[..., None]), 0, 255)
    return {(x, y) for x in range(left, right) for y in range(top, bottom)}


@pytest.mark.parametrize("pen", PENS)
def test_ink_on_glass_is_left_out_and_the_tissue_under_ink_is_kept(here, pen):
    image = with_stroke(canvas(), PENS[pen], (2400, 300), (2600, 2200))
    assert tiled(here, with_stroke(image, PENS[pen], (800, 500), (1000, 2000))) == TISSUE
    assert len(tiled(here, keep_ink=True) - TISSUE) > 10


def test_a_dark_coverslip_edge_is_left_out(here):
    image = canvas()
    image[:, 2700:2900] = (70, 66, 60)
    assert tiled(here, cv2.GaussianBlur(image, (0, 0), 2)) == TISSUE


@pytest.mark.parametrize(
    ("what", "colour", "grain", "box"),
    [
        ("a smooth clot", (190, 30, 45), 0, (8, 2, 11, 5)),
        ("a core of blood", (190, 30, 45), 14, (9, 1, 10, 9)),
        ("haematoxylin alone", (70, 60, 150), 0, (9, 1, 10, 9)),
        ("packed dark nuclei", (36, 16, 44), 10, (8, 2, 11, 5)),
        ("a trichrome's collagen", (60, 120, 200), 14, (8, 2, 11, 8)),
        ("fat", (241, 235, 241), 0, (8, 2, 11, 8)),
        ("a fragment of two tiles", (200, 120, 180), 14, (9, 4, 10, 6)),
    ],
)
def test_what_is_kept(here, what, colour, grain, box):
    image = canvas()
    added = paint(image, *box, colour, grain)
    found = tiled(here, image)
    beside = {(x + right, y + down) for x, y in added for right in (-1, 0, 1) for down in (-1, 0, 1)}
    assert TISSUE | added <= found <= TISSUE | (beside if what == "fat" else added)


@pytest.mark.parametrize("glass", [(232, 226, 214), (238, 232, 238), (226, 236, 240)])
def test_tinted_glass_is_not_tissue(here, glass):
    assert tiled(here, (canvas() * np.divide(glass, GLASS)).clip(0, 255).round().astype(np.uint8)) == TISSUE


def squares(left, top, right, bottom):
    return rectangle(*(256 * edge for edge in (left, top, right, bottom)))


WANTED = {(x, y) for x in range(4, 9) for y in range(2, 5)} - {(5, 3)}


def write_regions(folder, kind):
    folder.mkdir(exist_ok=True)
    mask = np.zeros((10, 12), np.uint8)
    mask[2:5, 4:9], mask[3, 5] = 1, 0
    if kind == "xml":
        write_asap(folder / "a.xml", [("Stroma", squares(4, 2, 9, 5)), ("Exclusion", squares(5, 3, 6, 4))])
    elif kind == "geojson":
        polygon = {"type": "Polygon", "coordinates": [squares(4, 2, 9, 5), squares(5, 3, 6, 4)]}
        (folder / "a.tif.geojson").write_text(json.dumps([{"type": "Feature", "geometry": polygon}]))
    elif kind == "png":
        Image.fromarray(255 * mask.repeat(7, 0).repeat(7, 1)).convert("RGB").save(folder / "a.png")
    else:
        tifffile.imwrite(folder / "a_mask.tif", mask.repeat(64, 0).repeat(64, 1))


@pytest.mark.parametrize("kind", ["xml", "geojson", "png", "tif"])
def test_the_users_regions_take_the_place_of_segmentation(here, kind):
    write_regions(here / "regions", kind)
    assert tiled(here, canvas(), regions="regions") == WANTED
    assert wsimil.tile(regions="regions").skipped == ["a"] == wsimil.tile().skipped


def test_regions_from_qupath_start_at_the_scanned_area(here):
    write_mrxs(here / "slides/a.mrxs", canvas())  # scanned from (256, 256)
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [squares(0, 0, 1, 2)]}}
    for properties, expected in (({"objectType": "annotation"}, {(1, 1), (1, 2)}), ({}, {(0, 0), (0, 1)})):
        (here / "a.geojson").write_text(json.dumps(feature | {"properties": properties}))
        assert tiled(here, regions="a.geojson") == expected


def test_regions_that_do_not_fit_are_named(here):
    for name in "abcd":
        write_slide(here / f"slides/{name}.tif", tissue_image((1024, 512)))
    write_asap(here / "regions/a.xml", [("Tumor", squares(0, 0, 2, 2)), ("Normal", squares(2, 0, 4, 2))])
    write_asap(here / "regions/b.xml", [("Tumor", squares(20, 20, 22, 22))])
    Image.new("L", (50, 50), 255).save(here / "regions/c.png")
    failed = wsimil.tile(regions="regions").failed
    causes = {"a": "--group 'normal=include'", "b": "lie outside", "c": "not the shape", "d": "has no file for d"}
    assert all(cause in failed[name] for name, cause in causes.items())
    assert wsimil.tile("slides/a.tif", regions="regions", groups={"normal": "include"}).tiles == 8
    with pytest.raises(WsimilError, match=r"already tiled with regions .* --overwrite"):
        wsimil.tile("slides/a.tif", regions="regions", groups={"normal": "exclude"})
    with pytest.raises(WsimilError, match="takes the place of segmentation"):
        wsimil.tile(regions="regions", preset="clam")
