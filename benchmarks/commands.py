"""Whole commands, timed from start to exit as a user would time them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np


@dataclass(frozen=True)
class Peers:
    python: str
    clam: Path | None = None
    trident: Path | None = None
    clam_batch_sizes: Sequence[int] = ()


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # of the largest process


def timed(*command: object, cwd: Path | None = None) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], cwd=cwd, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-3000:]}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e9)


def compare_tiling(slides: Path, out: Path, peers: Peers) -> None:
    own = timed(sys.executable, "-m", "wsimil", "tile", slides, "--work", out / "work")
    rate = _print_row("tile", "wsimil", own, out / "work/tiles")
    if peers.clam:
        with h5py.File(next((out / "work/tiles").glob("*.h5"))) as file:
            level, size = (file["coords"].attrs[name] for name in ("patch_level", "patch_size"))
        # The tcga preset, because CLAM's default drops small pieces of tissue.
        options = f"--patch_level {level} --patch_size {size} --step_size {size} --preset tcga.csv --seg --patch"
        script = ("create_patches_fp.py", "--source", slides, "--save_dir", out / "clam-tiles", *options.split())
        cost = timed(peers.python, *script, "--stitch", cwd=peers.clam)
        _print_row("tile", "CLAM", cost, out / "clam-tiles/patches", rate)


def compare_extraction(slides: Path, out: Path, peers: Peers) -> None:
    """ResNet50 on the CPU. CLAM encodes wsimil's own tile files; TRIDENT's tiling is not timed."""
    command = (sys.executable, "-m", "wsimil", "extract", "--work", out / "work", "--device", "cpu", "--overwrite")
    features = out / "work/features/resnet50"
    _print_row("extract", "wsimil, fp32", timed(*command, "--precision", "fp32"), features)
    rate = _print_row("extract", "wsimil", timed(*command), features)

    if peers.clam:
        (out / "patches").symlink_to(out / "work/tiles")
        names = sorted(path.name for path in slides.iterdir())
        (out / "slides.csv").write_text("\n".join(["slide_id", *names]))
        for batch_size in peers.clam_batch_sizes:
            target = out / f"clam-{batch_size}"
            inputs = ("--data_h5_dir", out, "--data_slide_dir", slides, "--csv_path", out / "slides.csv")
            options = ("--feat_dir", target, "--slide_ext", Path(names[0]).suffix, "--batch_size", batch_size)
            cost = timed(peers.python, "extract_features_fp.py", *inputs, *options, cwd=peers.clam)
            _print_row("extract", f"CLAM, batch {batch_size}", cost, target / "h5_files", rate)
        print(f"  lowest cosine to CLAM's features: {_lowest_cosine(features, target / 'h5_files'):.5f}")

    if peers.trident:
        flags = "--segmenter otsu --patch_encoder resnet50 --mag 20 --patch_size 256 --gpus -1"
        script = ("run_batch_of_slides.py", "--wsi_dir", slides, "--job_dir", out / "trident", *flags.split())
        *_, cost = (
            timed(peers.python, *script, "--task", task, cwd=peers.trident) for task in ("seg", "coords", "feat")
        )
        _print_row("extract", "TRIDENT", cost, next((out / "trident").glob("*/features_resnet50")), rate)


def _print_row(stage: str, tool: str, cost: Cost, output: Path, own_rate: float | None = None) -> float:
    tiles = sum(len(_dataset(path, "coords")) for path in output.glob("*.h5"))
    rate = tiles / cost.seconds
    ratio = f"  wsimil is {own_rate / rate:.2f}x" if own_rate and rate else ""
    print(
        f"  {stage:8}{tool:16}{tiles:7} tiles {cost.seconds:7.2f} s {rate:9.1f} tiles/s {cost.peak_gb:5.2f} GB{ratio}",
        flush=True,
    )
    return rate


def _lowest_cosine(ours: Path, theirs: Path) -> float:
    lowest = 1.0
    for path in ours.glob("*.h5"):
        a, b = _dataset(path, "features"), _dataset(theirs / path.name, "features")
        lowest = min(lowest, ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min())
    return lowest


def _dataset(path: Path, name: str) -> np.ndarray:
    with h5py.File(path) as file:
        return file[name][:]
