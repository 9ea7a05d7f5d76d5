import os
import shutil

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageCms

import wsimil
from tests.builders import attributes, read_h5, tissue_image, write_slide
from tests.scanners import write_dicom, write_jpeg_2000, write_mrxs, write_ome, write_philips
from wsimil.slides.discovery import find_slides
from wsimil.slides.reader import fastest_reader
from wsimil.slides.slide import Slide

IMAGE = tissue_image((1536, 1280), (256, 512, 1024, 1024))
GRID = [[x, y] for y in (512, 768) for x in (256, 512, 768)]
DPI = 25_400 / 0.5


def saved(path, write):
    write(path)
    return path


FORMATS = {
    "philips": ("direct", lambda at: write_philips(at / "a.tif", IMAGE)),
    "jpeg 2000 ycbcr": ("openslide", lambda at: write_jpeg_2000(at / "a.svs", IMAGE)),
    "jpeg 2000 rgb": ("openslide", lambda at: write_jpeg_2000(at / "a.svs", IMAGE, ycbcr=False)),
    "mrxs": ("openslide", lambda at: write_mrxs(at / "a.mrxs", IMAGE)),
    "dicom": ("openslide", lambda at: write_dicom(at / "a", IMAGE)),
    "ome": ("tifffile", lambda at: write_ome(at / "a.ome.tif", IMAGE)),
    "ome jpeg": ("direct", lambda at: write_ome(at / "a.ome.tif", IMAGE, compression="jpeg")),
    "ome planar": ("tifffile", lambda at: write_ome(at / "a.ome.tiff", IMAGE, layout="planar")),
    "ome channels": ("tifffile", lambda at: write_ome(at / "a.tif", IMAGE, layout="channels")),
    "png": ("pillow", lambda at: saved(at / "a.PNG", lambda p: Image.fromarray(IMAGE).save(p, dpi=(DPI, DPI)))),
    "jpeg": ("pillow", lambda at: saved(at / "a.jpg", lambda p: Image.fromarray(IMAGE).save(p, dpi=(DPI, DPI)))),
    "strips": (
        "tifffile",
        lambda at: saved(
            at / "a.tif", lambda p: Image.fromarray(IMAGE).save(p, dpi=(DPI, DPI), compression="tiff_lzw")
        ),
    ),
}


def pixels_of(path, corners, level=0, side=256):
    out = np.zeros((len(corners), side, side, 3), np.uint8)
    with Slide(path) as slide:
        reader = fastest_reader(slide, level, np.array(corners), side)
        assert reader.read(0, out) == {}
    return reader.name, out


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_one_slide_with_the_same_tiles_and_colours(here, tiny_encoder, name):
    (here / "slides").mkdir()
    library, write = FORMATS[name]
    path = write(here / "slides")
    report = wsimil.tile()
    assert (report.done, report.failed) == (["a"], {})
    assert read_h5(here / "work/tiles/a.h5", "coords").tolist() == GRID
    assert attributes(here / "work/tiles/a.h5", "coords")["level0_mpp"] == pytest.approx(0.5, 1e-3)

    corners = [[300, 600], [700, 701]]
    reader, pixels = pixels_of(path, corners)
    drawn = np.stack([IMAGE[y : y + 256, x : x + 256] for x, y in corners])
    assert reader == library and np.abs(pixels.astype(int) - drawn).mean() < 2.5
    assert (pixels_of(path, [[-200, -200], [1500, 1270]])[1][:, 50:150, 50:150] == 255).all()

    shutil.move("slides", "moved")
    assert wsimil.extract(**tiny_encoder, slides="moved").tiles == 6
    assert wsimil.tile("moved").skipped == ["a"]


def test_philips_geometry_is_openslides_and_absent_tiles_are_white(here):
    image = tissue_image((2300, 1700), (1024, 512, 2048, 1536))  # each level is padded by another amount
    path = write_philips(here / "a.tif", image, mpp=0.243)
    wsimil.tile(path)
    coords, geometry = read_h5(here / "work/tiles/a.h5", "coords"), attributes(here / "work/tiles/a.h5", "coords")
    assert coords.tolist() == [[x, y] for y in (512, 1024) for x in (1024, 1536)]
    assert (geometry["patch_level"], geometry["patch_size"]) == (1, 256)

    corners = [*coords.tolist(), [768, 256], [0, 0], [2048, 1536]]
    reader, pixels = pixels_of(path, corners, level=1)
    with openslide.OpenSlide(path) as slide:
        assert slide.properties["openslide.vendor"] == "philips"
        reference = np.stack([slide.read_region(corner, 1, (256, 256)) for corner in corners])
    assert reader == "direct" and (reference[-2, ..., 3] == 0).all()
    assert np.array_equal(pixels, np.where(reference[..., 3:] == 0, 255, reference[..., :3]))


def test_the_pyramid_of_an_ome_tiff_is_used(here):
    path = write_ome(here / "a.ome.tif", tissue_image((2049, 1025), (512, 0, 1536, 512)), mpp=0.25, layout="planar")
    wsimil.tile(path)
    assert attributes(here / "work/tiles/a.h5", "coords")["patch_level"] == 1
    level = np.moveaxis(tifffile.imread(path, level=1), 0, -1)
    assert np.array_equal(pixels_of(path, [[1024, 0]], level=1)[1][0], level[:256, 512:768])


@pytest.mark.parametrize("padding", ["transparent", "black", "black jpeg"])
def test_what_was_not_scanned_is_background_in_masks_and_tiles(here, padding):
    image = tissue_image((1536, 1024), (0, 0, 1536, 1024))
    image[:, 650:] = (0, 0, 0) if "black" in padding else (200, 0, 90)
    if padding == "transparent":
        path, alpha = here / "a.png", np.where(np.arange(1536) < 650, 255, 0).astype(np.uint8)
        Image.fromarray(np.dstack([image, np.broadcast_to(alpha, (1024, 1536))])).save(path)
    else:
        path = write_slide(here / "a.tif", image, coding="ycbcr" if "jpeg" in padding else "zlib")
    wsimil.tile(path, slide_mpp=0.5)
    assert set(read_h5(here / "work/tiles/a.h5", "coords")[:, 0]) == {0, 256, 512}
    tile = pixels_of(path, [[512, 256]])[1][0]
    assert (tile[:, 150:] == 255).all() and np.abs(tile[:, :120].astype(int) - image[256:512, 512:632]).mean() < 3


def test_black_nuclei_are_no_padding(here):
    image = tissue_image((512, 512))
    image[100:110, 100:110], image[200:240, 200:240] = 0, (12, 0, 20)
    assert np.array_equal(
        pixels_of(write_slide(here / "a.tif", image, coding="zlib"), [[0, 0]])[1][0], image[:256, :256]
    )


def test_an_icc_profile_is_not_applied_and_the_file_says_so(here, tiny_encoder):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    tifffile.imwrite(here / "a.tif", IMAGE, tile=(256, 256), iccprofile=swapped)
    assert np.array_equal(pixels_of(here / "a.tif", [[256, 512]])[1][0], IMAGE[512:768, 256:512])
    wsimil.tile("a.tif", slide_mpp=0.5), wsimil.extract(**tiny_encoder)
    assert not attributes(here / "work/features/timm-test_resnet/a.h5")["icc_profile_applied"]


def test_side_files_are_not_slides(here):
    write_mrxs(here / "m.mrxs", IMAGE)
    write_dicom(here / "case 1", IMAGE)
    write_dicom(here / "flat", IMAGE, prefix="x"), write_dicom(here / "flat", IMAGE, prefix="y")
    slides = ["a.svs", "photo.jpg", "photo_2.jpg", "lone_label.tif", "v/v.vms"]
    side_files = ["a.jpg", "a.svs.png", "a_Thumbnail.jpg", "masks/a_mask.tif", "a_evaluation_mask.png", "._a.svs"]
    for name in [
        *slides,
        *side_files,
        "photo_mask.png",
        "a_contribution_tumor.png",
        "m/preview.jpg",
        "v/v(0,1).jpg",
        "work/tiles/previews/z.jpg",
    ]:
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).touch()
    found = find_slides([here], [here / "work/tiles"])
    assert list(found) == ["a", "case 1", "lone_label", "m", "photo", "photo_2", "v", "x_0", "y_0"]
    assert find_slides((here / "case 1").iterdir()) == {"case 1": found["case 1"]}
    assert list(find_slides([here / "a_Thumbnail.jpg"])) == ["a_Thumbnail"]


def test_a_change_in_any_file_of_a_slide_makes_it_stale(here):
    write_mrxs(here / "slides/m.mrxs", IMAGE), write_dicom(here / "slides/d", IMAGE)
    wsimil.tile()
    for name in ("m/Data0000.dat", "d/level_1.dcm"):
        with (here / "slides" / name).open("ab") as file:
            file.write(bytes(8))
    assert wsimil.tile().done == ["d", "m"]


def test_each_file_that_is_no_sound_slide_is_refused_with_its_cause(here):
    slides = here / "slides"
    whole = write_slide(slides / "good.svs", IMAGE, aperio=True).read_bytes()
    (slides / "empty.svs").touch()
    (slides / "half.svs").write_bytes(whole[: len(whole) // 2])
    (slides / "page.ndpi").write_text("<html>Please log in</html>")
    (slides / "link.svs").symlink_to("gone.svs")
    os.mkfifo(slides / "pipe.svs")
    shutil.rmtree(write_mrxs(slides / "alone.mrxs", IMAGE).with_suffix(""))
    write_dicom(slides / "cut", IMAGE).with_name("level_1.dcm").write_bytes(bytes(100))
    Image.fromarray(IMAGE).save(slides / "short.png", dpi=(DPI, DPI))
    os.truncate(slides / "short.png", 9000)
    Image.fromarray(IMAGE[..., 0]).save(slides / "grey.png")
    Image.fromarray(IMAGE).save(slides / "oblong.png", dpi=(DPI, DPI / 2))
    tifffile.imwrite(slides / "mask.tif", IMAGE[..., 0], tile=(256, 256))
    tifffile.imwrite(slides / "deep.tif", IMAGE.astype(np.uint16))
    tifffile.imwrite(slides / "five.ome.tif", np.zeros((5, 64, 64), np.uint8), metadata={"axes": "CYX"})
    causes = {"empty": "empty file", "half": "truncated", "page": "not a slide", "link": "No such file"}
    causes |= {"pipe": "not an ordinary file", "alone": "no folder named alone", "cut": "level_1.dcm is truncated"}
    causes |= {"short": "truncated", "grey": "greyscale", "oblong": "not square", "mask": "8-bit greyscale"}
    causes |= {"deep": "16-bit", "five": "5 channels"}
    report = wsimil.tile()
    assert report.done == ["good"] and report.failed.keys() == causes.keys()
    assert {name: reason for name, reason in report.failed.items() if causes[name] not in reason} == {}

    (slides / "half.svs").write_bytes(whole)
    again = wsimil.tile()
    assert (again.done, again.skipped, len(again.failed)) == (["half"], ["good"], len(causes) - 1)


def test_nothing_is_written_beside_the_slides(here, tiny_encoder):
    write_mrxs(here / "slides/m.mrxs", IMAGE)
    before = {path: path.stat().st_mtime_ns for path in [here / "slides", *(here / "slides").rglob("*")]}
    wsimil.tile(), wsimil.extract(**tiny_encoder)
    assert before == {path: path.stat().st_mtime_ns for path in [here / "slides", *(here / "slides").rglob("*")]}
