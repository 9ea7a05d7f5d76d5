"""Check the GPU's results against the CPU's, and time them. It needs no network: slides and weights are random."""

import argparse
import logging
import secrets
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import torch

import wsimil
from benchmarks.bags import WIDTH, lowest_cosine
from benchmarks.machine import description
from benchmarks.setting import Setting
from benchmarks.slides import SCANNERS, link_slides, write_slide
from benchmarks.timing import heading, row
from benchmarks.training import epoch_seconds
from benchmarks.weights import random_weights
from wsimil.devices import choose_device
from wsimil.model_table import MODEL_KINDS
from wsimil.models.registry import build_model
from wsimil.settings import Recipe

_LEAST_COSINES = {"resnet50": 0.999, "uni": 0.995}
_OPTIONS = {
    "default": {},
    "`--compile`": {"compile": True},
    "`--cuda-graphs`": {"cuda_graphs": True},
    "`--reader nvjpeg`": {"reader": "nvjpeg"},
}
_CHECKED_TILES = 24
_LOGIT_TOLERANCE = 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="`cuda` is every GPU, whose waiting is not measured")
    parser.add_argument("--tiles", type=int, default=10_000, help="in each of the six slides and ten bags")
    parser.add_argument("--clam", type=Path, help="a checkout of mahmoodlab/CLAM, for its training")
    parser.add_argument("--peer-python", type=Path, default=sys.executable, help="has CLAM's dependencies")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a new one")
    args = parser.parse_args()
    logging.getLogger("wsimil").setLevel(logging.WARNING)
    device = choose_device(args.device)
    print(
        f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device}; {description()}; seed {args.seed}"
    )
    peers = args.peer_python.absolute(), args.clam and args.clam.absolute(), None
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        faults = _extraction(args.device, args.tiles, args.seed) + _models(device)
        Path("epoch").mkdir()
        with chdir("epoch"):
            times = epoch_seconds(args.tiles, 10, args.device, Setting(Path(scratch), args.seed, *peers, None, None))
    print(f"\nCLAM-SB's epoch on 10 bags: {', CLAM '.join(f'{seconds:.3f} s' for seconds in times)}")
    sys.exit(f"These failed, or differ from the CPU: {', '.join(faults)}" if faults else 0)


def _extraction(device: str, tiles: int, seed: int) -> list[str]:
    link_slides([write_slide(Path(f"{name}.tif"), name, tiles, seed) for name in SCANNERS], 2 * len(SCANNERS))
    checked = write_slide(Path("checked.tif"), "svs-20x", _CHECKED_TILES, seed)
    wsimil.tile(["slides", checked]), wsimil.tile(checked, work="cpu")
    heading("Encoder", "Option", "Tiles/s", "Waiting for tiles", "Lowest cosine to the CPU's fp32")
    faults = []
    for encoder, least in _LEAST_COSINES.items():
        own = {"encoder": encoder, "weights": random_weights(encoder, seed)}
        reference = wsimil.extract(**own, work="cpu", device="cpu", precision="fp32").folder
        for name, option in _OPTIONS.items():
            try:
                report = wsimil.extract(**own, **option, device=device, overwrite=True)
            except Exception as error:  # one option's failure says nothing of the others
                row(encoder, name, repr(error)[:200], "", "")
                faults.append(f"{encoder} {name}")
                continue
            cosine, waiting = lowest_cosine(report.folder, reference), report.waiting
            rate = f"{report.tiles / report.seconds:,.0f}"
            row(encoder, name, rate, "" if waiting is None else f"{waiting:.0%}", f"{cosine:.4f}")
            if report.failed or not cosine >= least:
                faults.append(f"{encoder} {name}")
    return faults


@torch.no_grad()
def _models(device: torch.device) -> list[str]:
    heading("Model", "Largest difference from the CPU's logits")
    faults, bag = [], torch.randn(3000, WIDTH)
    for name in MODEL_KINDS:
        model = build_model(Recipe.among({"model": name}), WIDTH, 2).eval()
        for values in model.parameters():
            values.add_(0.01 * torch.randn_like(values))  # attention starts out uniform
        expected = model(bag).logits
        difference = (model.to(device)(bag.to(device)).logits.cpu() - expected).abs().max().item()
        row(name, f"{difference:.0e}")
        if not difference <= _LOGIT_TOLERANCE:
            faults.append(name)
    return faults


if __name__ == "__main__":
    try:
        main()
    except wsimil.WsimilError as error:
        sys.exit(str(error))
