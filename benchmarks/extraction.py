"""`extract` on the CPU, from start to exit, beside plain code, the peers and the matrix-product limit."""

import re
import sys
from pathlib import Path

import torch

import wsimil
from benchmarks import peers, plain
from benchmarks.bags import lowest_cosine
from benchmarks.machine import operations_a_tile, product_limit
from benchmarks.setting import Setting
from benchmarks.slides import link_slides, write_slide
from benchmarks.timing import Cost, heading, row, timed, wsimil_command
from benchmarks.weights import random_weights
from wsimil.devices import has_native_bf16
from wsimil.features.encoders import ENCODERS
from wsimil.features.fusion import can_fuse
from wsimil.features.loading import load_encoder

_CLAM_BATCH_SIZES = (2, 4, 8)  # on a CPU, its default of 256 is half as fast
_FLOATS = ["bf16", "fp32"] if has_native_bf16(torch.device("cpu")) else ["fp32"]  # the default first
_VIT_TILES = 160


def resnet50(setting: Setting) -> None:
    link_slides(setting.slides, len(setting.slides))
    table = _Table("resnet50", None, _FLOATS + ["int8"] * can_fuse(torch.float32))
    if setting.clam:
        for batch_size in _CLAM_BATCH_SIZES:
            table.add_peer(f"CLAM, batch {batch_size}", *peers.clam(setting, "resnet50", None, "cpu", batch_size))
    if setting.trident:
        table.add_peer("TRIDENT", *peers.trident(setting, "resnet50", None, "cpu"))


def vit(setting: Setting) -> None:
    write_slide(Path("slides/s0.tif"), "svs-20x", _VIT_TILES, setting.seed)
    weights = random_weights("uni", setting.seed)
    table = _Table("uni", weights, _FLOATS)
    if setting.clam:
        table.add_peer("CLAM, batch 4", *peers.clam(setting, "uni", weights, "cpu", 4))


class _Table:
    """The plain code's features are the reference for wsimil's."""

    def __init__(self, encoder: str, weights: Path | None, precisions: list[str]) -> None:
        self._tiles, self._own = wsimil.tile().tiles, Path(precisions[0])
        operations = operations_a_tile(load_encoder(ENCODERS[encoder], weights).model, plain.SIDE)
        print(f"\n{self._tiles:,} tiles, of {operations / 1e9:.1f} billion operations each")
        baseline = timed(sys.executable, "-P", plain.__file__, encoder, "work", "plain", weights or "")
        heading("wsimil", "Tiles/s", "Without start-up", "Limit", "Of the limit", "Peak memory", "Lowest cosine")
        rates = []
        for precision in precisions:
            before = product_limit(precision)
            options = [f"--encoder={encoder}", f"--precision={precision}", *([f"--weights={weights}"] * bool(weights))]
            cost = wsimil_command("extract", "--device=cpu", *options)
            limit = max(before, product_limit(precision)) / operations  # a slow spell must not flatter wsimil
            steady = self._tiles / float(re.findall(r"tiles\) in ([\d.]+) s", cost.output)[0])
            cosine = lowest_cosine(Path("work/features", encoder).rename(precision), Path("plain"))
            rates.append(self._tiles / cost.seconds)
            figures = (f"{rate:.1f}" for rate in (rates[-1], steady, limit))
            row(precision, *figures, f"{steady / limit:.0%}", f"{cost.peak_gb:.2f} GB", f"{cosine:.4f}")
        self._rates = rates
        heading("Other", "Tiles/s", "Peak memory", *(f"wsimil in {name}" for name in precisions), "Lowest cosine")
        self.add_peer("Plain code", baseline, Path("plain"))

    def add_peer(self, name: str, cost: Cost, features: Path) -> None:
        """Its cosine is to wsimil's default."""
        rate, cosine = self._tiles / cost.seconds, f"{lowest_cosine(self._own, features):.4f}"
        row(name, f"{rate:.1f}", f"{cost.peak_gb:.2f} GB", *(f"{own / rate:.1f}x" for own in self._rates), cosine)
