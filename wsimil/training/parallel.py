"""How many models to train at once, each in a process of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from wsimil.devices import choose_device, every_gpu
from wsimil.models.layers import CHUNK_TILES
from wsimil.resources import free_memory, worker_count
from wsimil.workers.processes import Processes

# A step has a fixed cost of about this many tiles, which no second core shortens.
_STEP_TILES = 200
# Cores that each get this many tiles of a step gain as much from sharing it, in a third of the memory.
_TILES_A_CORE = 300
# About 15 s on one core. Less would not repay the seconds that a process takes to start.
_LEAST_TILES = 1_000_000
_PROCESS_BYTES = 10**9
STEP_BYTES_A_TILE = 80_000  # in a step of TransMIL, which needs the most


@dataclass(frozen=True)
class Load:
    """What a fold or a run asks of a machine."""

    steps: int  # all that it may take
    tiles: int  # in those steps
    largest_step: int  # in tiles; 0 if its memory cannot be told

    @classmethod
    def of_all(cls, loads: Sequence[Load]) -> Load:
        largest = [load.largest_step for load in loads]
        steps, tiles = sum(load.steps for load in loads), sum(load.tiles for load in loads)
        return cls(steps, tiles, max(largest, default=0) if all(largest) else 0)


def training_processes(loads: Sequence[Load], device: str, requested: int | None) -> Processes | None:
    """None means one after another, in this process.

    Give it finished work too: a model's cores decide its rounding, and a resumed run must equal an undisturbed one.
    """
    cores = worker_count(None)
    count = min(worker_count(requested), len(loads))
    if choose_device(device).type == "cuda":
        gpus = every_gpu(device)[:count]
    else:
        gpus = [""] * (count if requested else _cpu_processes(loads, cores))
    return Processes(gpus, max(cores // len(gpus), 1)) if len(gpus) > 1 else None


def _cpu_processes(loads: Sequence[Load], cores: int) -> int:
    whole = Load.of_all(loads)
    is_short = whole.tiles + _STEP_TILES * whole.steps < _LEAST_TILES
    if cores == 1 or is_short or not whole.largest_step:
        return 1
    if min(whole.tiles / whole.steps, CHUNK_TILES) >= _TILES_A_CORE * cores:
        return 1
    each = _PROCESS_BYTES + STEP_BYTES_A_TILE * whole.largest_step
    # Five folds on two cores go three at a time: two at a time would leave a core idle for the last.
    rounds = max(len(loads) // cores, 1)
    return min(-(-len(loads) // rounds), free_memory() // 2 // each)
