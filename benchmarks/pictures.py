"""The time of one large slide's heatmap beside its tiling, and the report of a cohort of such slides."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.commands import timed

ROUNDS = 5
WIDTH = 16


def seconds(*words: object, rounds: int = 1) -> float:
    return statistics.median(timed(sys.executable, "-m", "wsimil", *words).seconds for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pictures", description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--slides", type=int, default=400, help="how many links to it make the cohort")
    args = parser.parse_args()
    slide, rng = args.slide.resolve(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        tiling = seconds("tile", slide, "--work=one", "--overwrite", rounds=ROUNDS)
        with h5py.File(next(Path("one/tiles").glob("*.h5"))) as file:
            coords = file["coords"][:]
        # Random features: noise is what a picture compresses worst.
        for folder in ("slides", "features"):
            Path(folder).mkdir()
        for number in range(args.slides):
            Path(f"slides/{number}{slide.suffix}").symlink_to(slide)
            with h5py.File(f"features/{number}.h5", "w") as file:
                file.update(coords=coords, features=rng.normal(0, 1, (len(coords), WIDTH)).astype(np.float32))
        Path("labels.csv").write_text("slide_id,label\n" + "".join(f"{n},{n % 2}\n" for n in range(args.slides)))
        seconds("import", "features", "--encoder=random")
        seconds("train", "--epochs=1", "--folds=2", "--name=run")
        drawing = seconds("heatmap", "0", rounds=ROUNDS)
        print(f"{len(coords):,} tiles: tile {tiling:.2f} s, heatmap {drawing:.2f} s: {drawing / tiling:.2f}x")
        evaluating, report = seconds("evaluate"), Path("work/runs/run/report.html")
        print(f"{args.slides} slides: evaluate {evaluating:.1f} s, report {report.stat().st_size / 1e6:.1f} MB")


main()
