import cv2
import numpy as np
import pytest

from tests.builders import GLASS
from wsimil import WsimilError
from wsimil.settings import PRESETS, Segmentation, Tiling
from wsimil.slides.grid import tile_grid
from wsimil.slides.resolution import best_level, tile_downsample
from wsimil.slides.stain import stained_mask
from wsimil.slides.tissue import segment

PINK = (220, 130, 180)


@pytest.mark.parametrize(
    ("slide_mpp", "side"),
    [(0.243, 512), (0.226, 512), (0.2525, 512), (0.499, 256), (0.55, 256), (0.31, 413), (0.12, 1024)],
)
def test_a_near_power_of_two_is_used_as_it_is_and_any_other_scale_is_resampled(slide_mpp, side):
    assert round(256 * tile_downsample(slide_mpp, Tiling(), 0.1)) == side


@pytest.mark.parametrize(("wanted", "level"), [(0.5, 0), (2, 0), (4, 1), (32, 2), (64, 3)])
def test_levels_are_chosen_with_a_tolerance(wanted, level):
    assert best_level((1, 4.0002, 15.998, 64.08), wanted) == level


@pytest.mark.parametrize("seed", range(25))
def test_grid_equals_a_loop_over_full_size_pixels(seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random(rng.integers(3, 30, 2)) < rng.random()).astype(np.uint8)
    side, stride, share = 4 * rng.integers(1, 6), 4 * rng.integers(1, 6), rng.choice([0, 0.1, 0.5, 1])
    full = mask.repeat(4, 0).repeat(4, 1)
    height, width = full.shape
    expected = [
        [x, y]
        for y in range(0, height, stride)
        for x in range(0, width, stride)
        if (part := full[y : y + side, x : x + side]).shape == (side, side) and part.any() and part.mean() >= share
    ]
    assert tile_grid((width, height), side, stride, mask, 4, share).tolist() == expected


def test_a_vast_grid_is_refused():
    with pytest.raises(WsimilError, match="--overlap"):
        tile_grid((200_000, 200_000), 256, 1, np.ones((10, 10), np.uint8), 20_000, 0.1)


def saturation_of(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[..., 1].copy()


@pytest.mark.parametrize("median", [7, 11])
def test_mask_equals_median_blur_then_threshold_then_closing(median):
    rgb = np.random.default_rng(0).integers(235, 247, (80, 90, 3), np.uint8)
    blurred = cv2.medianBlur(saturation_of(rgb), median)
    expected = cv2.morphologyEx((blurred > 6).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    assert 0.1 < expected.mean() < 0.9
    assert np.array_equal(
        stained_mask(saturation_of(rgb), Segmentation(saturation=6, median=median, closing=3)), expected
    )


def test_an_even_closing_kernel_does_not_move_the_tissue():
    rgb = np.full((60, 60, 3), GLASS, np.uint8)
    rgb[20:40, 10:30] = PINK
    rows, columns = np.nonzero(stained_mask(saturation_of(rgb), Segmentation()))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (20, 39, 10, 29)


def test_areas_are_in_square_millimetres():
    rgb = np.full((300, 300, 3), GLASS, np.uint8)  # at 16 um/px
    rgb[20:220, 20:220] = PINK  # 10 mm²
    rgb[40:100, 40:100] = GLASS  # a hole of 0.9 mm²
    rgb[60:80, 60:80] = PINK  # an island in it, of 0.1 mm²
    rgb[150:160, 150:160] = GLASS  # a hole of 0.03 mm²
    rgb[250:270, 250:270] = PINK  # a fragment of 0.1 mm²
    probes = ([200, 50, 70, 155, 260],) * 2

    default, clam = (segment(rgb, 64, 0.25, PRESETS[name], None) for name in ("default", "clam"))
    assert default.mask[probes].tolist() == [1, 0, 1, 1, 1]
    assert clam.mask[probes].tolist() == [1, 0, 0, 1, 0]
    assert [len(piece) for piece in default.pieces] == [2, 1, 1]
    assert np.array_equal(segment(rgb, 32, 0.5, PRESETS["clam"], None).mask, clam.mask)
