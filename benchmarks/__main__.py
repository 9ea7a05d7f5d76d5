"""Time wsimil beside plain code, the machine's limit and, if their paths are given, CLAM and TRIDENT."""

import argparse
import logging
import secrets
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks import commands, extraction, machine, reading, removal, tiling, training
from benchmarks.setting import Setting

SECTIONS = {
    "tile": tiling.beside_clam,
    "pictures": tiling.pictures,
    "read": reading.beside_openslide,
    "resnet50": extraction.resnet50,
    "vit": extraction.vit,
    "epoch": training.epoch_beside_clam,
    "folds": training.folds_side_by_side,
    "steps": training.steps,
    "removal": removal.beside_forward_passes,
    "commands": commands.at_three_sizes,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--clam", type=_absolute, help="a checkout of mahmoodlab/CLAM")
    parser.add_argument("--trident", type=_absolute, help="a checkout of mahmoodlab/TRIDENT")
    parser.add_argument("--peer-python", type=_absolute, default=sys.executable, help="has the peers' dependencies")
    parser.add_argument("--slides", type=_absolute, nargs="+", help="to read and encode, in place of drawn ones")
    parser.add_argument("--large", type=_absolute, help="a slide to tile, in place of a drawn one")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    args = parser.parse_args()
    logging.getLogger("wsimil").setLevel(logging.ERROR)
    print(f"{machine.description()}; seed {args.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(Path(scratch), args.seed, args.peer_python, args.clam, args.trident, args.slides, args.large)
        for name in args.only:
            with tempfile.TemporaryDirectory(dir=scratch) as own, chdir(own):
                print(f"\n## {name}", flush=True)
                SECTIONS[name](setting)


def _absolute(text: str) -> Path:
    return Path(text).absolute()  # not resolved: a virtual environment's Python is a link


main()
