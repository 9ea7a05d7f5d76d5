"""The settings that decide a result, with their defaults and bounds. The CLI and the API share them."""

import math
from dataclasses import dataclass

from wsimil.errors import require, require_choice

DEFAULT_WORK = "work"
DEFAULT_SLIDES = "slides"
DEFAULT_LABELS = "labels.csv"
DEFAULT_ANNOTATIONS = "annotations"
DEFAULT_ENCODER = "resnet50"
DEFAULT_FOLDS = 5
DEFAULT_MPP_TOLERANCE = 0.1

MPP_AT_1X = 10.0  # so that 20x is 0.5 um/px


@dataclass(frozen=True)
class Tiling:
    """What every slide of a work folder shares. Size and overlap are in pixels at `mpp`."""

    size: int = 256
    mpp: float = 0.5
    overlap: int = 0

    def __post_init__(self) -> None:
        require(16 <= self.size <= 4096, f"--size must be from 16 to 4096 pixels, not {self.size}.")
        require(0.05 <= self.mpp <= 20, f"--mpp must be from 0.05 to 20 um/px (200x to 0.5x), not {self.mpp:g}.")
        require(0 <= self.overlap < self.size, f"--overlap must be from 0 to {self.size - 1}, not {self.overlap}.")


@dataclass(frozen=True)
class Segmentation:
    """How tissue is told from glass. Kernel sides are in pixels of an overview at about 16 um/px."""

    saturation: int = 8
    median: int = 7
    closing: int = 4
    min_area_mm2: float = 0.01
    min_hole_mm2: float = 0.06
    max_holes: int | None = None
    min_tissue: float = 0.1  # the share of a tile that must be tissue

    def __post_init__(self) -> None:
        require(0 <= self.saturation < 255, f"--saturation must be from 0 to 254, not {self.saturation}.")
        require(self.min_area_mm2 >= 0, f"--min-area must be 0 or more, not {self.min_area_mm2}.")
        require(0 <= self.min_tissue <= 1, f"--min-tissue must be from 0 to 1, not {self.min_tissue}.")


# CLAM counts areas in squares of 512 level-0 pixels, whatever the scanner. This is that square at 40x.
_CLAM_UNIT_MM2 = (512 * 0.25 / 1000) ** 2

PRESETS = {
    "default": Segmentation(),
    "clam": Segmentation(8, 7, 4, 100 * _CLAM_UNIT_MM2, 16 * _CLAM_UNIT_MM2, 8),
    "tcga": Segmentation(8, 7, 4, 16 * _CLAM_UNIT_MM2, 4 * _CLAM_UNIT_MM2, 8),
    "bwh_resection": Segmentation(15, 11, 4, 100 * _CLAM_UNIT_MM2, 16 * _CLAM_UNIT_MM2, 8),
    "bwh_biopsy": Segmentation(15, 11, 2, _CLAM_UNIT_MM2, _CLAM_UNIT_MM2, 2),
}


@dataclass(frozen=True)
class Recipe:
    """A model and how it is trained."""

    model: str = "abmil"
    activation: str = "tanh"
    cia: str = "none"
    cia_weight: float = 0.2
    epochs: int = 150
    patience: int = 50
    lr: float = 2e-4
    weight_decay: float = 1e-5
    seed: int = 2021
    centre: bool = True

    def __post_init__(self) -> None:
        require_choice("--activation", self.activation, ("tanh", "relu"))
        require_choice("--cia", self.cia, ("none", "random", "uniform"))
        require(0 <= self.cia_weight < math.inf, f"--cia-weight must be 0 or more, not {self.cia_weight}.")
        require(
            self.cia != "none" or self.cia_weight == Recipe.cia_weight,
            "--cia-weight does nothing without --cia. Add --cia random or --cia uniform.",
        )
        require(self.epochs >= 1, f"--epochs must be 1 or more, not {self.epochs}.")
        require(self.patience >= 1, f"--patience must be 1 or more, not {self.patience}.")
        require(0 < self.lr < math.inf, f"--lr must be above 0, not {self.lr}.")
        require(0 <= self.weight_decay < math.inf, f"--weight-decay must be 0 or more, not {self.weight_decay}.")
        require(self.seed >= 0, f"--seed must be 0 or more, not {self.seed}.")
