"""Time wsimil beside plain code, the machine's limit and, if their paths are given, CLAM and TRIDENT."""

import argparse
import logging
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks import commands, extraction, machine, reading, removal, tiling, training
from benchmarks.setting import Setting, absolute, add_peer_options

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
    parser.add_argument("--slides", type=absolute, nargs="+", help="to read and encode, in place of drawn ones")
    parser.add_argument("--large", type=absolute, help="a slide to tile, in place of a drawn one")
    add_peer_options(parser)
    args = parser.parse_args()
    logging.getLogger("wsimil").setLevel(logging.ERROR)
    print(f"{machine.description()}; seed {args.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(Path(scratch), args.seed, args.peer_python, args.clam, args.trident, args.slides, args.large)
        for name in args.only:
            with tempfile.TemporaryDirectory(dir=scratch) as own, chdir(own):
                print(f"\n## {name}", flush=True)
                SECTIONS[name](setting)


main()
