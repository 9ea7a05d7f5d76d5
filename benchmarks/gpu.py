"""Check the GPU's results against the CPU's, and time them. It needs no network: slides and weights are random."""

import argparse
import logging
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

import torch

import wsimil
from benchmarks import peers
from benchmarks.bags import WIDTH, lowest_cosine
from benchmarks.machine import description, gpu_product_limit
from benchmarks.setting import Setting, add_peer_options
from benchmarks.slides import SCANNERS, link_slides, write_slide
from benchmarks.timing import heading, row, wsimil_command
from benchmarks.training import epoch_beside_clam
from benchmarks.weights import random_weights
from wsimil.devices import choose_device
from wsimil.model_table import MODEL_KINDS
from wsimil.models.registry import build_model
from wsimil.settings import Recipe

_LEAST_COSINES = {"resnet50": 0.999, "uni": 0.995}
_COPIES = {"resnet50": 8, "uni": 2}  # of a slide, so that each run takes some seconds
_OPTIONS = {
    "`--compile`": {"compile": True},
    "`--cuda-graphs`": {"cuda_graphs": True},
    "`--workers 2`": {"workers": 2},
    "`--workers 2 --reader nvjpeg`": {"workers": 2, "reader": "nvjpeg"},
}
_CASES = [(scanner, "", {}) for scanner in SCANNERS] + [("svs-20x", *option) for option in _OPTIONS.items()]
_CHECKED_TILES = 24
_CLAM_BATCH_SIZE = 256  # its default
_LOGIT_TOLERANCE = 1e-3


def main() -> None:
    sections = {"extract": _extraction, "peers": _beside_peers, "models": _models, "epoch": _epoch}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--device", default="cuda:0", help="`cuda` is every GPU, whose waiting is not measured")
    parser.add_argument("--tiles", type=int, default=10_000, help="in each slide and bag")
    add_peer_options(parser)
    args = parser.parse_args()
    logging.getLogger("wsimil").setLevel(logging.WARNING)
    device = choose_device(args.device)
    with tempfile.TemporaryDirectory() as scratch:
        drawn = [Path(scratch, f"{name}.tif") for name in SCANNERS]
        with ProcessPoolExecutor() as pool:
            slides = list(pool.map(partial(write_slide, tiles=args.tiles, seed=args.seed), drawn, SCANNERS))
        if device.type == "cuda":
            print(f"{torch.cuda.get_device_name(device)}, {gpu_product_limit(device) / 1e12:.0f} TFLOP/s in fp16")
        print(f"{description()}; seed {args.seed}")
        setting = Setting(Path(scratch), args.seed, args.peer_python, args.clam, args.trident, slides, None)
        faults = []
        for name in args.only:
            with tempfile.TemporaryDirectory(dir=scratch) as own, chdir(own):
                faults += sections[name](setting, args.device, args.tiles)
    sys.exit(f"These failed, or differ from the CPU: {', '.join(faults)}" if faults else 0)


def _extraction(setting: Setting, device: str, _: int) -> list[str]:
    """From the first slide to the last file, so without start-up."""
    checked = {name: write_slide(Path(name, "checked.tif"), name, _CHECKED_TILES, setting.seed) for name in SCANNERS}
    heading("Encoder", "Slides", "Option", "Tiles/s", "Waiting for tiles", "Lowest cosine to the CPU's fp32")
    faults = []
    for encoder, least in _LEAST_COSINES.items():
        extract = partial(wsimil.extract, encoder=encoder, weights=random_weights(encoder, setting.seed))
        references = {}
        for scanner, slide in zip(SCANNERS, setting.slides, strict=True):
            work = Path(scanner, encoder)
            link_slides([slide], _COPIES[encoder], work / "slides")
            (
                wsimil.tile([work / "slides", checked[scanner]], work=work),
                wsimil.tile(checked[scanner], work=work / "cpu"),
            )
            references[scanner] = extract(work=work / "cpu", device="cpu", precision="fp32").folder
        for scanner, name, option in _CASES:
            try:
                report = extract(**option, work=Path(scanner, encoder), device=device, overwrite=True)
            except Exception as error:  # one option's failure says nothing of the others
                row(encoder, scanner, name, repr(error)[:200], "", "")
                faults.append(f"{encoder} {scanner} {name}")
                continue
            cosine = float("nan") if report.failed else lowest_cosine(report.folder, references[scanner])
            waiting = "" if report.waiting is None else f"{report.waiting:.0%}"
            row(encoder, scanner, name, f"{report.tiles / report.seconds:,.0f}", waiting, f"{cosine:.4f}")
            if not cosine >= least:
                faults.append(f"{encoder} {scanner} {name}")
    return faults


def _beside_peers(setting: Setting, device: str, _: int) -> list[str]:
    link_slides(setting.slides, 2 * len(setting.slides))
    tiles = wsimil.tile().tiles
    heading(f"{tiles:,} tiles, start to exit", "Tool", "Time", "Tiles/s", "wsimil against it")
    for encoder in _LEAST_COSINES:
        weights = random_weights(encoder, setting.seed)
        own = wsimil_command("extract", f"--encoder={encoder}", f"--weights={weights}", f"--device={device}")
        costs = {"wsimil": own}
        if setting.clam:
            costs["CLAM"] = peers.clam(setting, encoder, weights, device, _CLAM_BATCH_SIZE)[0]
        if setting.trident:
            costs["TRIDENT"] = peers.trident(setting, encoder, weights, device)[0]
        for tool, cost in costs.items():
            ratio = "" if cost is own else f"{cost.seconds / own.seconds:.1f}x"
            row(encoder, tool, f"{cost.seconds:.1f} s", f"{tiles / cost.seconds:,.0f}", ratio)
    return []


@torch.no_grad()
def _models(_: Setting, device_name: str, tiles: int) -> list[str]:
    heading("Model", "Largest difference from the CPU's logits")
    faults, bag, device = [], torch.randn(tiles, WIDTH), choose_device(device_name)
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


def _epoch(setting: Setting, device: str, tiles: int) -> list[str]:
    epoch_beside_clam(setting, device, ((tiles // 10, 100), (tiles, 40)), epochs=9, rounds=1)
    return []


if __name__ == "__main__":
    try:
        main()
    except wsimil.WsimilError as error:
        sys.exit(str(error))
