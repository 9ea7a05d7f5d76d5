"""Time wsimil on folders of slides, beside OpenSlide with PIL and, if their paths are given, CLAM and TRIDENT."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import Peers, compare_extraction, compare_tiling


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each holds slides from one scanner, and nothing else")
    parser.add_argument("--clam", type=Path, help="a checkout of mahmoodlab/CLAM")
    parser.add_argument("--trident", type=Path, help="a checkout of mahmoodlab/TRIDENT")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peers' dependencies")
    parser.add_argument("--clam-batch-sizes", type=int, nargs="+", default=[1, 2, 4, 8], help="the fastest one counts")
    stages = ["tile", "extract", "read"]
    parser.add_argument("--only", nargs="+", choices=stages, default=stages)
    args = parser.parse_args()
    peers = Peers(args.peer_python, args.clam, args.trident, args.clam_batch_sizes)

    with tempfile.TemporaryDirectory() as scratch:
        places = {folder.resolve(): Path(scratch, str(number)) for number, folder in enumerate(args.folders)}
        for slides, out in places.items():
            print(f"\n{slides}")
            compare_tiling(slides, out, peers if "tile" in args.only else Peers(args.peer_python))
            if "extract" in args.only:
                compare_extraction(slides, out, peers)
        if "read" in args.only:
            # Last, because a child process starts with its parent's peak memory, and this brings in torch.
            from benchmarks.reading import compare_reading

            print("\nReading to uint8 encoder input, on one core")
            for slides, out in places.items():
                compare_reading(slides, out / "work")


main()
