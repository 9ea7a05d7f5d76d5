"""Each model's training step and peak memory, on random bags of growing size. Every measurement has its own process."""

import argparse
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from wsimil.model_table import MODEL_KINDS
from wsimil.resources import reusing_memory
from wsimil.settings import Recipe

_WIDTH = 1024
_SECONDS = 2
_STEPS = 5  # at least


@reusing_memory()
def measure(model_name: str, tiles: int, threads: int | None) -> tuple[float, float]:
    """Seconds a step, and the gigabytes that the bag and its training add to the process."""
    import torch

    from wsimil.models.registry import build_model

    torch.set_num_threads(threads or torch.get_num_threads())
    model, label = build_model(Recipe.among({"model": model_name}), _WIDTH, 2), torch.tensor(1)
    if first := model.first_stage():
        model.continue_from(first, torch.randn(8, 10, _WIDTH))
    optimiser = torch.optim.Adam(model.parameters(), Recipe.lr, fused=True)

    def step(bag: torch.Tensor) -> float:
        started = time.perf_counter()
        optimiser.zero_grad()
        model.loss(bag, label).backward()
        optimiser.step()
        model.after_step(0.5)
        return time.perf_counter() - started

    step(torch.randn(10, _WIDTH))
    before, times = _peak_gb(), []
    while len(times) < _STEPS or sum(times) < _SECONDS:
        times.append(step(torch.randn(tiles, _WIDTH)))  # a new bag each time: one that is learnt has no gradient
    return statistics.median(times), _peak_gb() - before


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODEL_KINDS, default=list(MODEL_KINDS))
    parser.add_argument("--tiles", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    print(f"| Model | {' | '.join(f'{tiles:,} tiles' for tiles in args.tiles)} |\n{'|---' * (1 + len(args.tiles))}|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in args.models:
            costs = [pool.submit(measure, name, tiles, args.threads).result() for tiles in args.tiles]
            print(f"| {name} | {' | '.join(f'{1000 * s:,.0f} ms, {gb:.2f} GB' for s, gb in costs)} |", flush=True)


if __name__ == "__main__":
    main()
