from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import openslide
import pytest

from tests.builders import SCANNERS, tissue_image, write_slide
from wsimil.slides.overview import read_overview
from wsimil.slides.reader import ReferenceReader, fastest_reader
from wsimil.slides.slide import Slide
from wsimil.slides.tiff import JpegPage


def read_all(reader, count):
    out = np.zeros((count, reader.side, reader.side, 3), np.uint8)
    reader.read(0, out)
    return out


def by_openslide(path, corners, level, side):
    with openslide.OpenSlide(path) as slide:
        return np.stack([slide.read_region(xy, level, (side, side)).convert("RGB") for xy in corners.tolist()])


@pytest.mark.parametrize("scanner", SCANNERS)
def test_direct_pixels_equal_openslide(tmp_path, scanner):
    path = write_slide(tmp_path / "a.tif", tissue_image((2048, 1792)), **SCANNERS[scanner])
    rng = np.random.default_rng(0)
    with Slide(path) as slide:
        for level, downsample in enumerate(slide.downsamples):
            side = int(rng.integers(70, min(slide.level_sizes[level]) // 1.2))
            corners = rng.integers(0, np.subtract(slide.level_sizes[level], side), (6, 2)) * int(downsample)
            reader = fastest_reader(slide, level, corners, side)
            assert reader.name == "direct"
            assert np.array_equal(read_all(reader, 6), by_openslide(path, corners, level, side))


def test_corners_between_pixels_are_interpolated_as_openslide_does(tmp_path):
    path = write_slide(tmp_path / "a.tif", tissue_image((3001, 2503)), **SCANNERS["generic40"])
    corners = np.array([(x, y) for y in range(0, 1900, 512) for x in range(0, 2400, 512)])
    with Slide(path) as slide:
        assert slide.downsamples[1] != 2
        reader = fastest_reader(slide, 1, corners, 256)
        difference = np.abs(read_all(reader, len(corners)).astype(int) - by_openslide(path, corners, 1, 256))
    assert reader.name == "direct"
    assert difference.max() <= 3
    assert (difference > 0).mean() < 0.005  # the seams of stored tiles


def test_past_the_edge_is_white_on_both_paths(tmp_path):
    corners = np.array([(-100, -100), (256, 256), (500, 400)])
    with Slide(write_slide(tmp_path / "a.tif", tissue_image((600, 500)))) as slide:
        direct = read_all(fastest_reader(slide, 0, corners, 200), 3)
        assert np.array_equal(direct, read_all(ReferenceReader(slide, 0, corners, 200), 3))
    assert (direct[0, :100] == 255).all() and (direct[2, :, 100:] == 255).all() and direct[2, :100, :100].mean() < 200


def test_each_stored_tile_is_decoded_once_by_many_threads(tmp_path, monkeypatch):
    path = write_slide(tmp_path / "a.svs", tissue_image((2048, 2048)), **SCANNERS["aperio40"])
    corners = np.array([(x, y) for y in range(0, 1537, 256) for x in range(0, 1537, 256)])
    decoded, decode = [], JpegPage.decode
    out = np.zeros((len(corners), 1, 512, 512, 3), np.uint8)
    with Slide(path) as slide, ThreadPoolExecutor(8) as pool:
        reader = fastest_reader(slide, 0, corners, 512)
        monkeypatch.setattr(JpegPage, "decode", lambda *args: decoded.append(args[2:4]) or decode(*args))
        list(pool.map(reader.read, range(len(corners)), out))
    assert Counter(decoded) == {(row, column): 1 for row in range(9) for column in range(9)}
    assert np.array_equal(out[:, 0], by_openslide(path, corners, 0, 512))
    assert not reader._decoded


def test_half_size_is_used_only_where_corners_allow_it(tmp_path):
    path = write_slide(tmp_path / "a.svs", tissue_image((1200, 1200)), **SCANNERS["aperio40"])
    corners = np.array([(0, 0), (512, 512)])
    with Slide(path) as slide:
        assert fastest_reader(slide, 0, corners + 1, 512, max_reduction=2).name == "direct"
        reader = fastest_reader(slide, 0, corners, 512, max_reduction=2)
        half = read_all(reader, 2)
    assert reader.name == "direct-1/2"
    expected = by_openslide(path, corners, 0, 512).reshape(2, 256, 2, 256, 2, 3).mean((2, 4))
    assert np.abs(half - expected).mean() < 1


@pytest.mark.parametrize("options", [{"coding": "zlib"}, {"absent": (0,), "aperio": True}])
def test_openslide_reads_what_the_direct_reader_is_not_sure_of(tmp_path, options):
    with Slide(write_slide(tmp_path / "a.tif", tissue_image((1024, 1024)), **options)) as slide:
        assert fastest_reader(slide, 0, np.array([(0, 0), (512, 512)]), 256).name == "openslide"


def test_a_page_whose_colours_disagree_with_openslide_is_not_read_directly(tmp_path):
    with Slide(write_slide(tmp_path / "a.svs", tissue_image((600, 600)), **SCANNERS["aperio20-rgb"])) as slide:
        page = slide.jpeg_page(0)
        slide.jpeg_page = lambda level: replace(page, preamble=page.preamble[:17] + b"\x01" + page.preamble[18:])
        assert fastest_reader(slide, 0, np.array([(0, 0)]), 256).name == "openslide"


@pytest.mark.parametrize("options", [{"downsamples": (1,)}, {"downsamples": (1,), "coding": "zlib"}, {}])
def test_overview_built_in_blocks_equals_one_resize(tmp_path, options):
    image = tissue_image((4800, 2400), (1000, 900, 4700, 2350))
    with Slide(write_slide(tmp_path / "a.tif", image, **options)) as slide:
        overview = read_overview(slide, 16)
    assert overview.downsample == 16
    assert np.abs(overview.rgb - cv2.resize(image, (300, 150), interpolation=cv2.INTER_AREA).astype(int)).mean() < 1.5
