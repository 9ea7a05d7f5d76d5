"""The settings that decide a result, with their defaults and bounds. The CLI and the API share them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from wsimil.errors import listing, require, require_choice
from wsimil.model_table import MODEL_KINDS

DEFAULT_WORK = "work"
DEFAULT_SLIDES = "slides"
DEFAULT_LABELS = "labels.csv"
DEFAULT_ANNOTATIONS = "annotations"
DEFAULT_PREDICTIONS = "predictions"
DEFAULT_PORT = 8765
DEFAULT_ENCODER = "resnet50"
DEFAULT_FINETUNED_ENCODER = "shufflenet_v2"
DEFAULT_FOLDS = 5
DEFAULT_MPP_TOLERANCE = 0.1

EXPORT_FORMATS = ("clam", "trident", "stamp")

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
    faint: bool = True  # correct for the glass's tint, and take a trace of H&E's hue for tissue
    keep_ink: bool = False

    def __post_init__(self) -> None:
        require(0 <= self.saturation < 255, f"--saturation must be from 0 to 254, not {self.saturation}.")
        require(self.min_area_mm2 >= 0, f"--min-area must be 0 or more, not {self.min_area_mm2}.")
        require(0 <= self.min_tissue <= 1, f"--min-tissue must be from 0 to 1, not {self.min_tissue}.")


# CLAM counts areas in squares of 512 level-0 pixels, whatever the scanner. This is that square at 40x.
_CLAM_UNIT_MM2 = (512 * 0.25 / 1000) ** 2


def _clam_preset(area: int, hole: int, **rest: Any) -> Segmentation:
    usual = Segmentation(
        min_area_mm2=area * _CLAM_UNIT_MM2, min_hole_mm2=hole * _CLAM_UNIT_MM2, max_holes=8, faint=False
    )
    return replace(usual, **rest)


PRESETS = {
    "default": Segmentation(),
    "clam": _clam_preset(area=100, hole=16),
    "tcga": _clam_preset(area=16, hole=4),
    "bwh_resection": _clam_preset(area=100, hole=16, saturation=15, median=11),
    "bwh_biopsy": _clam_preset(area=1, hole=1, saturation=15, median=11, closing=2, max_holes=2),
}


# Additive MIL's protocol.
PAPER_BAG_SIZE = 48
_SAMPLED_DEFAULTS = {"batch_size": 16, "weight_decay": 0.0}
_MAX_BAG_SIZE = 150_000


@dataclass(frozen=True)
class Recipe:
    """A model and how it is trained. `Recipe.among` fills in the defaults that depend on other settings."""

    model: str = "abmil"
    additive: bool = False
    cia: str = "none"
    cia_weight: float = 0.2
    activation: str = "tanh"
    subtyping: bool = False
    masking: str = "camelyon16"
    patient_bags: bool = False
    bag_size: int | None = None  # None means whole bags
    batch_size: int = 1
    vote: bool = False
    finetune: bool = False
    epochs: int = 150
    patience: int = 50
    lr: float = 2e-4
    encoder_lr_factor: float = 0.1
    weight_decay: float = 1e-5
    seed: int = 2021
    centre: bool = True

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Recipe:
        """From those of the options that are its fields. One that is absent or None takes its default."""
        given = {field.name: options[field.name] for field in fields(cls) if options.get(field.name) is not None}
        kind = MODEL_KINDS.get(given.get("model", cls.model))
        defaults: dict[str, Any] = {"additive": bool(kind and kind.additive_by_default)}
        if given.get("finetune") or "bag_size" in given:
            defaults |= {"bag_size": PAPER_BAG_SIZE} | _SAMPLED_DEFAULTS
        return cls(**defaults | given)

    def __post_init__(self) -> None:
        self._check_model()
        require(0 <= self.cia_weight < math.inf, f"--cia-weight must be 0 or more, not {self.cia_weight}.")
        require(
            self.cia != "none" or self.cia_weight == Recipe.cia_weight,
            "--cia-weight does nothing without --cia. Add --cia random or --cia uniform.",
        )
        require(
            self.bag_size is None or 1 <= self.bag_size <= _MAX_BAG_SIZE,
            f"--bag-size must be from 1 to {_MAX_BAG_SIZE:,}, not {self.bag_size}.",
        )
        require(self.batch_size >= 1, f"--batch-size must be 1 or more, not {self.batch_size}.")
        require(not self.vote or bool(self.bag_size), "--vote needs several bags per slide. Add --bag-size.")
        require(self.epochs >= 1, f"--epochs must be 1 or more, not {self.epochs}.")
        require(self.patience >= 1, f"--patience must be 1 or more, not {self.patience}.")
        require(0 < self.lr < math.inf, f"--lr must be above 0, not {self.lr}.")
        require(
            0 < self.encoder_lr_factor < math.inf, f"--encoder-lr-factor must be above 0, not {self.encoder_lr_factor}."
        )
        require(
            self.finetune or self.encoder_lr_factor == Recipe.encoder_lr_factor,
            "--encoder-lr-factor does nothing without --finetune. Add it.",
        )
        require(0 <= self.weight_decay < math.inf, f"--weight-decay must be 0 or more, not {self.weight_decay}.")
        require(self.seed >= 0, f"--seed must be 0 or more, not {self.seed}.")

    def _check_model(self) -> None:
        require_choice("--model", self.model, MODEL_KINDS)
        require_choice("--cia", self.cia, ("none", "random", "uniform"))
        require_choice("--activation", self.activation, ("tanh", "relu"))
        require_choice("--masking", self.masking, ("camelyon16", "tcga"))
        reasons = {
            name: {"cia": kind.why_no_cia, "additive": kind.why_not_additive}
            | {own: "" if own in kind.options else "it has no such part" for own in _OWN_OPTIONS}
            for name, kind in MODEL_KINDS.items()
        }
        for option, reason in reasons[self.model].items():
            fitting = listing((name for name in reasons if not reasons[name][option]), len(reasons))
            require(
                not reason or getattr(self, option) == getattr(Recipe, option),
                f"--{option} does not apply to --model {self.model}: {reason}. It applies to {fitting}.",
            )

    @property
    def words(self) -> list[str]:
        """What a run's name says of it: the model, and how it departs from the default."""
        usual = MODEL_KINDS[self.model].additive_by_default
        words = {
            self.model: True,
            "additive" if self.additive else "no-additive": self.additive != usual,
            f"cia-{self.cia}": self.cia != "none",
            "patients": self.patient_bags,
            f"bags-{self.bag_size}": self.bag_size is not None,
            "vote": self.vote,
            "finetuned": self.finetune,
        }
        return [word for word, applies in words.items() if applies]


_OWN_OPTIONS = sorted({option for kind in MODEL_KINDS.values() for option in kind.options})
