"""Sound and unsound TIFFs that tifffile presents otherwise than a plain one."""

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.builders import tissue_image
from wsimil import WsimilError
from wsimil.slides.formats.tiff_file import TiffFile
from wsimil.slides.slide import Slide

IMAGE = tissue_image((300, 280))


def error_of(path):
    with Slide(path) as slide:
        return np.abs(slide.read((0, 0), 0, 256).astype(int) - IMAGE[:256, :256]).mean()


def mpp_of(path):
    with Slide(path) as slide:
        return slide.facts.mpp[0]


def ome_image(mpp, content, samples=3):
    sizes = 'SizeX="300" SizeY="280" SizeC="3" SizeZ="1" SizeT="1"'
    channels = f'<Channel SamplesPerPixel="{samples}"/>' * (3 // samples)
    return f'<Image><Pixels DimensionOrder="XYCZT" {sizes} PhysicalSizeX="{mpp}">{channels}{content}</Pixels></Image>'


def plane_in(name, channel=0):
    return f'<TiffData FirstC="{channel}" IFD="0"><UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'


def write_described(folder, name, pixels, content):
    xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{name}">{content}</OME>'
    tifffile.imwrite(folder / f"{name}.ome.tif", pixels, tile=(256, 256), metadata=None, description=xml)
    return folder / f"{name}.ome.tif"


def test_the_pixel_size_is_not_that_of_an_image_without_pixels(tmp_path):
    images = ome_image(1.0, "<MetadataOnly/>") + ome_image(0.25, '<TiffData IFD="0"/>')
    assert mpp_of(write_described(tmp_path, "a", IMAGE, images)) == 0.25


def test_each_file_of_a_set_shows_its_own_image(tmp_path):
    images = ome_image(1.0, plane_in("a")) + ome_image(0.25, plane_in("b"))
    a, b = write_described(tmp_path, "a", IMAGE // 2, images), write_described(tmp_path, "b", IMAGE, images)
    assert (mpp_of(a), mpp_of(b), error_of(b)) == (1.0, 0.25, 0)


def test_a_file_whose_metadata_is_in_a_companion_is_read(tmp_path):
    path = write_described(tmp_path, "a", IMAGE, '<BinaryOnly MetadataFile="a.companion.ome"/>')
    assert (error_of(path), mpp_of(path)) == (0, None)


def test_channels_in_other_files_are_refused(tmp_path):
    image = ome_image(0.5, "".join(plane_in(name, n) for n, name in enumerate("rgb")), samples=1)
    for path in [write_described(tmp_path, name, IMAGE[..., n], image) for n, name in enumerate("rgb")]:
        with pytest.raises(WsimilError, match="channels in other files"):
            Slide(path)


def test_a_fourth_sample_is_alpha_only_if_it_says_so(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.pad(IMAGE, ((0, 0), (0, 0), (0, 1))), extrasamples=["unspecified"])
    assert error_of(tmp_path / "a.tif") == 0


def test_old_style_jpeg_is_converted_to_rgb_once(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, compression="jpeg")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(6)
    assert error_of(tmp_path / "a.tif") < 2.5


def test_other_colour_spaces_are_refused_by_name(tmp_path):
    tifffile.imwrite(tmp_path / "CIELAB.tif", IMAGE, photometric="cielab")
    Image.fromarray(IMAGE).quantize().save(tmp_path / "PALETTE.tif")
    Image.fromarray(IMAGE).convert("CMYK").save(tmp_path / "CMYK.tif")
    for path in tmp_path.iterdir():
        with pytest.raises(WsimilError, match=f"is (in )?{path.stem}"):
            Slide(path)


def test_a_broken_tag_is_damage(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageLength"].overwrite((280, 280))
    with pytest.raises(WsimilError, match="damaged"):
        TiffFile(tmp_path / "a.tif")


def test_openslide_knows_zeiss_files(tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE".ljust(1024, b"\0"))
    assert openslide.OpenSlide.detect_format(tmp_path / "a.czi") == "zeiss"
