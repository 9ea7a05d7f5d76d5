"""The `train` stage."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from wsimil.classes import positive_class
from wsimil.cohort.bags import Bags
from wsimil.cohort.labels import read_labels
from wsimil.cohort.members import Cohort, build_cohort, report_left_out
from wsimil.cohort.split_files import GivenFold, read_splits, split_column
from wsimil.cohort.splits import Fold, cross_validation, given_folds
from wsimil.devices import choose_device
from wsimil.errors import WsimilError, counted, differences, listing, require, require_choice
from wsimil.models.registry import MODELS
from wsimil.resources import cache_bytes
from wsimil.settings import DEFAULT_FOLDS, DEFAULT_LABELS, DEFAULT_WORK, Recipe
from wsimil.store.models import ModelOrigin
from wsimil.store.runs import forget_fold, read_finished_fold, write_predictions_table, write_splits
from wsimil.store.work import FoldFolder, PathLike, RunFolder, Work
from wsimil.training.folds import FoldTrainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedRun:
    name: str
    folder: Path
    trained: int  # models; the others were finished already
    skipped: int


def train(
    *,
    work: PathLike = DEFAULT_WORK,
    labels: PathLike = DEFAULT_LABELS,
    target: str | None = None,
    positive: str | None = None,
    case_column: str | None = None,
    case_pattern: str | None = None,
    splits: PathLike | None = None,
    folds: int | None = None,
    repeats: int = 1,
    encoder: str | None = None,
    model: str = Recipe.model,
    activation: str = Recipe.activation,
    cia: str = Recipe.cia,
    cia_weight: float = Recipe.cia_weight,
    epochs: int = Recipe.epochs,
    patience: int = Recipe.patience,
    lr: float = Recipe.lr,
    weight_decay: float = Recipe.weight_decay,
    seed: int = Recipe.seed,
    centre: bool = Recipe.centre,
    name: str | None = None,
    device: str = "auto",
    cache_gb: float | None = None,
    overwrite: bool = False,
) -> TrainedRun:
    """Train one model per fold and repeat, and predict its test slides. The arguments are those of `wsimil train`."""
    require_choice("--model", model, MODELS)
    require(repeats >= 1, f"--repeats must be 1 or more, not {repeats}.")
    require(folds is None or folds >= 2, f"--folds must be 2 or more, not {folds}.")
    recipe = Recipe(model, activation, cia, cia_weight, epochs, patience, lr, weight_decay, seed, centre)
    folder, torch_device = Work(work), choose_device(device)
    features = folder.find_features(encoder)
    bags = Bags(features, cache_bytes(cache_gb))
    table = read_labels(Path(labels), bags.headers, target, case_column)
    cohort = build_cohort(table, bags.headers, case_pattern)
    trainer = FoldTrainer(bags, recipe, cohort.classes, *positive_class(cohort.classes, positive), torch_device)
    _describe(cohort, trainer)
    given = split_column(table) if splits is None else read_splits(Path(splits), table.rows)
    run = folder.run(name or "-".join([features.name, model, *([] if cia == "none" else ["cia", cia])]))
    plan = {run.fold(fold.repeat, fold.number): fold for fold in _folds(cohort, given, folds, repeats, seed)}

    finished = set() if overwrite else _finished_folds(run, plan, trainer)
    pending = [place for place in plan if place not in finished]
    for place in {*run.existing_folds(), *pending} - finished:
        forget_fold(run, place)
    write_splits(
        run, ((m.slide_id, m.case_id, f.repeat, f.number, side) for f in plan.values() for side, m in f.placed())
    )
    for place in pending:
        trainer.train(plan[place], place)
    write_predictions_table(run, cohort.classes, [(fold.repeat, fold.number) for fold in plan.values()])
    return TrainedRun(run.path.name, run.path, len(pending), len(finished))


def _describe(cohort: Cohort, trainer: FoldTrainer) -> None:
    counts = Counter(member.label for member in cohort.members)
    log.info(
        "%s of %s: %s. Positive class: %s%s.",
        counted(len(cohort.members), "slide"),
        counted(len({member.case_id for member in cohort.members}), "patient"),
        listing(f"{name} {counts[label]}" for label, name in enumerate(cohort.classes)),
        cohort.classes[trainer.positive],
        " (the last by name; choose with --positive)" if trainer.positive_is_guess else "",
    )


def _folds(cohort: Cohort, given: list[GivenFold], folds: int | None, repeats: int, seed: int) -> list[Fold]:
    if given:
        if folds is not None:
            log.warning("--folds is not used: %s gives the split.", given[0].source)
        named, members = {slide_id for fold in given for slide_id in fold.sides}, {m.slide_id for m in cohort.members}
        report_left_out("no place in the split", sorted(members - named))
        report_left_out("a place in the split but no label or tiles", sorted(named - members))
        plan = [fold for repeat in range(repeats) for fold in given_folds(cohort, given, repeat, seed)]
    else:
        count = folds or DEFAULT_FOLDS
        plan = [fold for repeat in range(repeats) for fold in cross_validation(cohort, count, repeat, seed)]
    log.info(
        "%s on %s; the first has %d training, %d validation and %d test slides.",
        counted(len(plan), "model"),
        "the given split" if given else "folds of whole patients",
        *(len(side) for side in (plan[0].train, plan[0].val, plan[0].test)),
    )
    return plan


def _finished_folds(run: RunFolder, plan: dict[FoldFolder, Fold], trainer: FoldTrainer) -> set[FoldFolder]:
    """The folds that need no training. New features make a fold stale; any other difference is refused."""
    finished = set()
    for place in run.existing_folds():
        if found := read_finished_fold(place):
            wanted = trainer.origin(plan[place]) if place in plan else None
            if changes := _changes(found.origin, wanted) if wanted else "more folds or repeats":
                raise WsimilError(
                    f"{run.path} was trained with {changes}. Choose another --name, or pass --overwrite to replace it."
                )
            if found.origin == wanted:
                finished.add(place)
    return finished


def _changes(stored: ModelOrigin, wanted: ModelOrigin) -> str:
    def settings(origin: ModelOrigin) -> dict[str, object]:
        return origin.recipe | {"classes": origin.classes, "positive class": origin.classes[origin.positive]}

    if changes := differences(settings(stored), settings(wanted)):
        return changes
    if stored.feature_set["encoder"] != wanted.feature_set["encoder"]:
        return f"features from {stored.feature_set['encoder']}"
    if stored.split_fingerprint != wanted.split_fingerprint:
        return "other splits, which follow from the slides, their labels, --splits and --folds"
    return "other labels or patients" if stored.labels_fingerprint != wanted.labels_fingerprint else ""
