"""Sound and unsound TIFFs that tifffile presents otherwise than a plain one."""

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from tests.builders import tissue_image
from wsimil import WsimilError
from wsimil.slides.slide import Slide

IMAGE = tissue_image((300, 280))
APERIO = "Aperio Image Library\ntest|MPP = 0.499|AppMag = 20"


def write_tiled(folder, pixels, **options):
    options = {"tile": (128, 128), "metadata": None, "photometric": "rgb", "planarconfig": "contig"} | options
    with tifffile.TiffWriter(folder / "a.tif") as tiff:
        tiff.write(pixels, **options)
        tiff.write(pixels[::2, ::2], subfiletype=1, **options)
    return folder / "a.tif"


def with_tag(path, name, value):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags[name].overwrite(value)
    return path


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
    assert error_of(with_tag(tmp_path / "a.tif", "Compression", 6)) < 2.5


def test_other_colour_spaces_are_refused_by_name(tmp_path):
    tifffile.imwrite(tmp_path / "CIELAB.tif", IMAGE, photometric="cielab")
    Image.fromarray(IMAGE).quantize().save(tmp_path / "PALETTE.tif")
    Image.fromarray(IMAGE).convert("CMYK").save(tmp_path / "CMYK.tif")
    for path in tmp_path.iterdir():
        with pytest.raises(WsimilError, match=f"is (in )?{path.stem}"):
            Slide(path)


@pytest.mark.parametrize("description", [None, APERIO])
@pytest.mark.parametrize(
    ("pixels", "photometric", "found"),
    [
        (IMAGE.astype(np.uint16) * 16, "rgb", "16-bit with 3 channels"),
        (IMAGE / np.float32(255), "rgb", "32-bit with 3 channels"),
        (np.dstack([IMAGE, IMAGE[..., 0]]), "minisblack", "8-bit with 4 channels"),
        (np.dstack([IMAGE, IMAGE]), "minisblack", "8-bit with 6 channels"),
        (np.dstack([IMAGE, IMAGE]), "rgb", "8-bit with 6 channels"),
        (IMAGE, "cielab", "in CIELAB colours"),
    ],
)
def test_tiles_that_are_not_8_bit_colour_are_refused(tmp_path, pixels, photometric, found, description):
    path = write_tiled(tmp_path, pixels, photometric=photometric, description=description)
    with pytest.raises(WsimilError, match=f"is {found}, not an 8-bit colour scan"):
        Slide(path)


def test_tiled_cmyk_is_read(tmp_path):
    assert (
        error_of(write_tiled(tmp_path, np.array(Image.fromarray(IMAGE).convert("CMYK")), photometric="separated")) == 0
    )


@pytest.mark.parametrize("compression", ["webp", "jpeg2000", "jpegxl", 33005])
def test_codecs_that_openslide_lacks_are_read_with_their_pyramid(tmp_path, compression):
    path = write_tiled(tmp_path, IMAGE, compression=compression, resolution=(4e4, 4e4), resolutionunit="centimeter")
    with Slide(path) as slide:
        assert (slide.level_sizes, slide.facts.mpp) == (((300, 280), (150, 140)), pytest.approx((0.25, 0.25)))
    assert error_of(path) < 1


def test_an_aperio_file_in_such_a_codec_keeps_its_pixel_size(tmp_path):
    path = write_tiled(tmp_path, IMAGE, compression="webp", description=APERIO)
    assert error_of(path) < 1 and mpp_of(path) == 0.499


@pytest.mark.parametrize(("code", "name"), [(34661, "JBIG"), (4242, "codec 4242")])
def test_a_codec_that_nothing_reads_is_named(tmp_path, code, name):
    with pytest.raises(WsimilError, match=f"compressed with {name}, which wsimil cannot decode"):
        Slide(with_tag(write_tiled(tmp_path, IMAGE), "Compression", code))


@pytest.mark.parametrize(
    ("tile", "tag", "value"),
    [
        ((128, 128), "ImageWidth", (300, 300)),
        ((128, 128), "TileLength", 0),
        ((128, 128), "TileWidth", 0),
        (None, "ImageLength", (280, 280)),
        (None, "ImageWidth", 0),
        (None, "RowsPerStrip", 0),
    ],
)
def test_a_broken_tag_is_damage(tmp_path, tile, tag, value):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, tile=tile, metadata=None)
    with pytest.raises(WsimilError, match=r"a\.tif is truncated, damaged"):
        Slide(with_tag(tmp_path / "a.tif", tag, value))


def test_openslide_knows_zeiss_files(tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE".ljust(1024, b"\0"))
    assert openslide.OpenSlide.detect_format(tmp_path / "a.czi") == "zeiss"
