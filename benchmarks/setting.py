"""What the benchmarks share: the peers, and the slides, which are drawn when first needed."""

import secrets
import sys
from argparse import ArgumentParser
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


def add_peer_options(parser: ArgumentParser) -> None:
    parser.add_argument("--clam", type=absolute, help="a checkout of mahmoodlab/CLAM")
    parser.add_argument("--trident", type=absolute, help="a checkout of mahmoodlab/TRIDENT")
    parser.add_argument("--peer-python", type=absolute, default=sys.executable, help="has the peers' dependencies")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")


def absolute(text: str) -> Path:
    return Path(text).absolute()  # not resolved: a virtual environment's Python is a link
