"""Cartoons of stained tissue: pink stroma with small nuclei, and lesions of large, crowded ones."""

from dataclasses import dataclass

import cv2
import numpy as np

GLASS = (243, 242, 244)


@dataclass(frozen=True)
class Texture:
    ground: tuple[int, int, int]
    nucleus: tuple[int, int, int]
    nucleus_axes: tuple[float, float]  # half-lengths, in pixels at 20x
    pixels_per_nucleus: int


_STROMA = Texture((232, 168, 198), (112, 66, 148), (7, 2.5), 1300)
_LYMPHOCYTES = Texture((222, 164, 204), (74, 42, 126), (4.5, 4), 170)
_TUMOUR = Texture((198, 136, 192), (116, 62, 152), (12, 9), 520)


@dataclass(frozen=True)
class Drawing:
    rgb: np.ndarray  # at 20x
    lesions: list[np.ndarray]  # outlines, each (n, 2), as (x, y)


def draw_slide(rng: np.random.Generator, side: int, has_tumour: bool) -> Drawing:
    rgb = np.empty((side, side, 3), np.uint8)
    rgb[:] = GLASS
    centre, radius = side * rng.uniform(0.47, 0.53, 2), side * rng.uniform(0.31, 0.36)
    stain = rng.normal(0, 5, 3)  # each slide's own tint

    def patch(texture: Texture, smallest: float, largest: float) -> np.ndarray:
        outline = _outline(rng, centre + radius * rng.uniform(-0.35, 0.35, 2), radius * rng.uniform(smallest, largest))
        _fill(rgb, outline, texture, stain, rng)
        return outline

    _fill(rgb, _outline(rng, centre, radius), _STROMA, stain, rng)
    for _ in range(2):  # dark patches on every slide, so that darkness alone does not give a lesion away
        patch(_LYMPHOCYTES, 0.12, 0.26)
    lesions = [patch(_TUMOUR, 0.14, 0.28)] if has_tumour else []
    return Drawing(cv2.GaussianBlur(rgb, (3, 3), 0), lesions)


def _outline(rng: np.random.Generator, centre: np.ndarray, radius: float) -> np.ndarray:
    """A rounded shape: random radii around a circle, smoothed."""
    corners = 96
    spectrum = np.fft.rfft(rng.normal(0, 1, corners))
    spectrum[0] = spectrum[5:] = 0
    bumps = np.fft.irfft(spectrum)
    points = radius * (1 + 0.18 * bumps / np.abs(bumps).max()) * np.exp(2j * np.pi * np.arange(corners) / corners)
    return centre + np.column_stack([points.real, points.imag])


def _fill(rgb: np.ndarray, outline: np.ndarray, texture: Texture, stain: np.ndarray, rng: np.random.Generator) -> None:
    corners = np.rint(outline).astype(np.int32)
    left, top, width, height = cv2.boundingRect(corners)
    mottle = np.clip(texture.ground + stain + rng.normal(0, 7, (height // 12 + 1, width // 12 + 1, 1)), 0, 255)
    layer = cv2.resize(mottle.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for x, y, size, turn, shade in rng.random((width * height // texture.pixels_per_nucleus, 5)):
        axes = [round(half * (0.75 + size / 2)) for half in texture.nucleus_axes]
        colour = (texture.nucleus + stain + 40 * (shade - 0.5)).tolist()
        cv2.ellipse(layer, (int(x * width), int(y * height)), axes, 180 * turn, 0, 360, colour, cv2.FILLED)
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [corners], (1,), offset=(-left, -top))
    np.copyto(rgb[top : top + height, left : left + width], layer, where=inside[..., None] > 0)
