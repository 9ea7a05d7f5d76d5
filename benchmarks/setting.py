"""What the benchmarks share: the peers, and the slides, which are drawn when first needed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.slides import SCANNERS, write_slide

_CAMELYON16_CANVAS = (97_792, 221_184)


@dataclass(frozen=True)
class Setting:
    scratch: Path
    seed: int
    peer_python: Path
    clam: Path | None
    trident: Path | None
    given_slides: list[Path] | None
    given_large: Path | None

    @cached_property
    def slides(self) -> list[Path]:
        """One of each scanner."""
        return self.given_slides or [
            write_slide(self.scratch / f"{name}.tif", name, 600, self.seed) for name in SCANNERS
        ]

    @cached_property
    def large(self) -> Path:
        path = self.scratch / "large.tif"
        return self.given_large or write_slide(path, "tiff-40x", 11_000, self.seed, _CAMELYON16_CANVAS)
