"""ABMIL's removal curves for a bag of 10,000 tiles, beside a forward pass for each of their 100 steps."""

from functools import partial

import numpy as np
import torch

import wsimil
from benchmarks.bags import dataset, grid, write_bags
from benchmarks.setting import Setting
from benchmarks.timing import heading, in_turns, row, seconds_of
from wsimil.evaluation.faithfulness import removal_results
from wsimil.metrics.faithfulness import RANDOM_ORDERS, STEPS
from wsimil.settings import Recipe
from wsimil.store.runs import finished_folds_of
from wsimil.store.work import Work
from wsimil.training.inference import Predictor
from wsimil.training.removal import verdicts_after_removal

_TILES = 10_000
_RANKINGS = 2 + RANDOM_ORDERS  # attention and contribution


@torch.no_grad()
def beside_forward_passes(setting: Setting) -> None:
    write_bags([f"s{number}" for number in range(12)], grid(_TILES), setting.seed)
    wsimil.import_features("features", encoder="random")
    with torch.enable_grad():
        run = wsimil.train(epochs=2, folds=2, device="cpu")
    fold = finished_folds_of(Work("work").run(run.name))[0]
    slide, model = fold.predictions.bags[0][0], wsimil.load_model(fold.folder.model)
    bag = torch.from_numpy(dataset(f"features/{slide.slide_id}.h5", "features"))
    order = np.argsort(-model(bag).attention[0].numpy(), kind="stable")

    def naive() -> np.ndarray:
        rests = (bag[order[step * _TILES // STEPS :]] for step in range(STEPS))
        return np.array([model(rest).logits.softmax(0)[slide.likeliest].item() for rest in rests])

    stored = partial(removal_results, fold, Work("work"), "cpu")
    replayed = partial(verdicts_after_removal, Predictor(model, Recipe()), bag)
    calls = naive, partial(replayed, order[None]), partial(replayed, np.tile(order, (_RANKINGS, 1))), stored
    plain, one, every, from_scores = in_turns(*(partial(seconds_of, call) for call in calls))
    from_scores /= len(fold.predictions.bags)
    heading("", "Rankings", "Time", "Ratio")
    row(f"{STEPS} forward passes", 1, f"{1000 * plain:,.0f} ms", "")
    for name, rankings, seconds in (
        ("From the features", 1, one),
        ("From the features", _RANKINGS, every),
        ("From the stored scores", _RANKINGS, from_scores),
    ):
        row(name, rankings, f"{1000 * seconds:.1f} ms", f"{plain * rankings / seconds:,.0f}x")
    print(
        f"\nThe curves differ by at most {np.abs(stored().arrays['attention/curves'][0, :STEPS] - naive()).max():.0e}."
    )
