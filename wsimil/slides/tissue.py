"""Telling tissue from glass, by CLAM's steps: saturation, median blur, threshold, closing, contours with holes."""

import math
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from wsimil.settings import Segmentation

_MASK_MPP = 16  # CLAM's 64-fold reduction of a 40x slide, for which its kernel sizes were chosen

Piece = list[np.ndarray]  # the outline, then its holes; each (n, 2), as (x, y)


@dataclass(frozen=True)
class Tissue:
    mask: np.ndarray  # uint8, 1 on tissue
    pieces: list[Piece]  # in level-0 pixels
    downsample: float  # level-0 pixels per mask pixel


def mask_downsample(slide_mpp: float) -> int:
    """A power of two, since pyramids have those."""
    return 2 ** round(math.log2(_MASK_MPP / slide_mpp))


def segment(rgb: np.ndarray, downsample: float, slide_mpp: float, settings: Segmentation) -> Tissue:
    pixel_mm2 = (downsample * slide_mpp / 1000) ** 2
    pieces = _large_pieces(stained_mask(rgb, settings), pixel_mm2, settings)
    mask = np.zeros(rgb.shape[:2], np.uint8)
    for piece in pieces:
        cv2.fillPoly(mask, piece, (1,))
    # Contours run through pixel centres.
    return Tissue(mask, [[(ring[:, 0] + 0.5) * downsample for ring in piece] for piece in pieces], downsample)


def stained_mask(rgb: np.ndarray, settings: Segmentation) -> np.ndarray:
    saturation = cv2.extractChannel(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), 1)
    _, stained = cv2.threshold(saturation, settings.saturation, 1, cv2.THRESH_BINARY)
    # A median is over the threshold exactly when most of its pixels are, and counting is far cheaper than sorting.
    window = (settings.median, settings.median)
    votes = cv2.boxFilter(stained, -1, window, normalize=False, borderType=cv2.BORDER_REPLICATE)
    _, mask = cv2.threshold(votes, settings.median**2 // 2, 1, cv2.THRESH_BINARY)
    # With an even kernel OpenCV's own closing moves the mask by a pixel; mirroring the second anchor does not.
    kernel = np.ones((settings.closing, settings.closing), np.uint8)
    mirrored = (settings.closing - 1) // 2
    return cv2.erode(cv2.dilate(mask, kernel), kernel, anchor=(mirrored, mirrored))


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
