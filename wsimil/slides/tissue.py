"""Telling tissue from glass: what is stained and not ink, as pieces with holes."""

import math
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from wsimil.settings import Segmentation
from wsimil.slides.ink import CloseLook, ink_on_glass
from wsimil.slides.stain import faint_mask, on_white_glass, stained_mask

_MASK_MPP = 16  # CLAM's 64-fold reduction of a 40x slide, for which its kernel sizes were chosen
_MOST_MASK_PIXELS = 40_000_000  # 100 mm a side; only a wrong pixel size makes a slide larger

Piece = list[np.ndarray]  # the outline, then its holes; each (n, 2), as (x, y)


@dataclass(frozen=True)
class Tissue:
    mask: np.ndarray  # uint8, 1 on tissue
    pieces: list[Piece]  # in level-0 pixels
    downsample: float  # level-0 pixels per mask pixel
    # Counts of mask pixels: all that are stained, those that are ink, and those in pieces too small to keep.
    stained: int = 0
    ink: int = 0
    crumbs: int = 0


def mask_downsample(slide_mpp: float, size_level0: tuple[int, int]) -> int:
    """A power of two, since pyramids have those."""
    least = math.ceil(math.log2(math.prod(size_level0) / _MOST_MASK_PIXELS) / 2)
    return 2 ** max(round(math.log2(_MASK_MPP / slide_mpp)), least)


def segment(
    rgb: np.ndarray, downsample: float, slide_mpp: float, settings: Segmentation, close_look: CloseLook
) -> Tissue:
    rgb = on_white_glass(rgb) if settings.faint else rgb
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
    stained = stained_mask(cv2.extractChannel(hsv, 1), settings)
    found = stained | faint_mask(rgb, stained, settings) if settings.faint else stained
    if not settings.keep_ink:
        found = found & ~ink_on_glass(hsv, stained, close_look)
    pieces = _large_pieces(found, (downsample * slide_mpp / 1000) ** 2, settings)
    mask = np.zeros_like(stained)
    for piece in pieces:
        cv2.fillPoly(mask, piece, (1,))
    all_stain, not_ink, kept = map(cv2.countNonZero, (stained, stained & found, stained & found & mask))
    return Tissue(mask, _in_level0(pieces, downsample), downsample, all_stain, all_stain - not_ink, not_ink - kept)


def as_tissue(mask: np.ndarray, downsample: float) -> Tissue:
    """A mask that is to be taken as it is."""
    everything = Segmentation(min_area_mm2=0, min_hole_mm2=0)
    return Tissue(mask, _in_level0(_large_pieces(mask, 1, everything), downsample), downsample)


def _in_level0(pieces: list[Piece], downsample: float) -> list[Piece]:
    return [[(ring[:, 0] + 0.5) * downsample for ring in piece] for piece in pieces]  # contours run through centres


def _large_pieces(mask: np.ndarray, pixel_mm2: float, settings: Segmentation) -> list[Piece]:
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) * pixel_mm2 for contour in contours]
    children = defaultdict(list)  # outlines are the children of -1
    for index in sorted(range(len(contours)), key=lambda index: -areas[index]):
        children[hierarchy[0, index, 3]].append(index)
    pieces = []
    for outline in children[-1]:
        holes = children[outline]
        if areas[outline] - sum(areas[hole] for hole in holes) > settings.min_area_mm2:
            kept = [hole for hole in holes[: settings.max_holes] if areas[hole] > settings.min_hole_mm2]
            pieces.append([contours[index] for index in (outline, *kept)])
    return pieces
