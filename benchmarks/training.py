"""Training on random bags of 1,024-wide features: an epoch beside CLAM's, folds side by side, each model's step."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil
import torch

import wsimil
from benchmarks.bags import WIDTH, grid, write_bags
from benchmarks.peers import seeing
from benchmarks.setting import Setting
from benchmarks.timing import heading, in_turns, row, seconds_of, timed, wsimil_command
from wsimil.model_table import MODEL_KINDS
from wsimil.models.registry import build_model
from wsimil.resources import reusing_memory
from wsimil.settings import Recipe

Sizes = tuple[tuple[int, int], ...]  # tiles in a bag, and bags

_SIZES = ((1000, 60), (10_000, 10), (40_000, 4))
_STEP_SECONDS = 2
_LEAST_STEPS = 3


def epoch_beside_clam(
    setting: Setting, device: str = "cpu", sizes: Sizes = _SIZES, epochs: int = 4, rounds: int = 3
) -> None:
    heading("CLAM-SB, an epoch", "wsimil", "CLAM", "Ratio")
    for tiles, bags in sizes:
        Path(str(tiles)).mkdir()
        with chdir(str(tiles)):
            own, *clam = _epoch_seconds(tiles, bags, device, setting, epochs, rounds)
        compared = (f"{clam[0]:.2f} s", f"{clam[0] / own:.1f}x") if clam else ("", "")
        row(f"{bags} bags of {tiles:,} tiles", f"{own:.2f} s", *compared)


def _epoch_seconds(tiles: int, bags: int, device: str, setting: Setting, epochs: int, rounds: int) -> list[float]:
    """wsimil's, and CLAM's if it is there. Both validate on two more bags."""
    _import_bags(bags + 4, tiles, setting.seed)
    lines, sides = (
        Path("labels.csv").read_text().splitlines(),
        ["split"] + ["train"] * bags + ["val", "val", "test", "test"],
    )
    Path("labels.csv").write_text("".join(f"{line},{side}\n" for line, side in zip(lines, sides, strict=True)))

    def own() -> float:
        train = partial(wsimil.train, model="clam-sb", device=device, overwrite=True)
        _, short, long = (seconds_of(partial(train, epochs=count)) for count in (1, 1, epochs))  # the first warms up
        return (long - short) / (epochs - 1)

    def clam() -> float:
        script = Path(__file__).with_name("clam_epoch.py")
        cost = timed(setting.peer_python, script, Path.cwd(), epochs, PYTHONPATH=setting.clam, **seeing(device))
        return float(cost.output.split()[-1])

    if setting.clam:
        wsimil.export("clam", format="clam")
    return in_turns(own, *[clam] * bool(setting.clam), rounds=rounds)


def folds_side_by_side(setting: Setting) -> None:
    heading("ABMIL, 5 folds of 10 epochs", "One at a time", "By default", "Ratio")
    for tiles, bags in ((100, 400), (500, 100)):
        Path(str(tiles)).mkdir()
        with chdir(str(tiles)):
            _import_bags(bags, tiles, setting.seed)
            train = partial(wsimil_command, "train", "--epochs=10", "--device=cpu", "--overwrite")
            alone, together = train("--workers=1"), train()
        row(f"{bags} bags of {tiles:,} tiles", alone, together, f"{alone.seconds / together.seconds:.2f}x")


def steps(_: Setting) -> None:
    sizes = (1000, 10_000, 100_000)
    heading("A step", *(f"{tiles:,} tiles" for tiles in sizes))
    for name in MODEL_KINDS:
        # In the main thread, as in `train`: glibc gives another thread's memory back regardless.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            costs = fresh.submit(_step_costs, name, sizes).result()
        row(name, *(f"{1000 * seconds:,.0f} ms, {gb:.2f} GB" for seconds, gb in costs))


@reusing_memory()
def _step_costs(model_name: str, sizes: tuple[int, ...]) -> list[tuple[float, float]]:
    """The median time, and the memory that the bag and its step add to the process, which keeps all that it frees."""
    model, label = build_model(Recipe.among({"model": model_name}), WIDTH, 2), torch.tensor(1)
    if first := model.first_stage():
        model.continue_from(first, torch.randn(8, 10, WIDTH))
    optimiser = torch.optim.Adam(model.parameters(), Recipe.lr, fused=True)

    def step(bag: torch.Tensor) -> None:
        optimiser.zero_grad()
        model.loss(bag, label).backward()
        optimiser.step()
        model.after_step(0.5)

    step(torch.randn(10, WIDTH))
    before, costs = psutil.Process().memory_info().rss, []
    for tiles in sizes:
        times: list[float] = []
        while len(times) < _LEAST_STEPS or sum(times) < _STEP_SECONDS:
            times.append(seconds_of(partial(step, torch.randn(tiles, WIDTH))))  # a bag that is learnt has no gradient
        costs.append((statistics.median(times), (psutil.Process().memory_info().rss - before) / 1e9))
    return costs


def _import_bags(count: int, tiles: int, seed: int) -> None:
    write_bags([f"s{number}" for number in range(count)], grid(tiles), seed)
    wsimil.import_features("features", encoder="random")
