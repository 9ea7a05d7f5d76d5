"""What is predicted on, wherever it came from."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from wsimil.store.runs import FinishedFold
from wsimil.store.tiles import Geometry


@dataclass(frozen=True)
class NewSlide:
    fingerprint: str  # of the slide; of the features, where those are another tool's
    geometry: Geometry
    coords: Callable[[], np.ndarray | None]
    features: Callable[[FinishedFold], Tensor]  # a fine-tuned model has its own
    is_imported: bool = False


@dataclass
class NewSlides:
    ready: dict[str, NewSlide] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
