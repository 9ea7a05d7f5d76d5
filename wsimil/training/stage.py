"""The `train` stage."""

import logging
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wsimil.classes import positive_class
from wsimil.cohort.bags import whole_bags
from wsimil.cohort.feature_set import FeatureSet
from wsimil.cohort.labels import LabelTable, read_labels
from wsimil.cohort.members import Cohort, build_cohort, report_left_out
from wsimil.cohort.sites import with_sites
from wsimil.cohort.split_files import GivenFold, camelyon16_split, read_splits, split_column
from wsimil.cohort.splits import Fold, cross_validation, given_folds
from wsimil.devices import choose_device
from wsimil.errors import counted, listing, require
from wsimil.resources import cache_bytes
from wsimil.settings import DEFAULT_FINETUNED_ENCODER, DEFAULT_FOLDS, DEFAULT_LABELS, DEFAULT_WORK, Recipe
from wsimil.store.fingerprint import fingerprint
from wsimil.store.jobs import working_in
from wsimil.store.runs import forget_checkpoints, forget_fold, write_predictions_table, write_splits
from wsimil.store.work import FoldFolder, PathLike, RunFolder, Work
from wsimil.training.folds import FoldTrainer
from wsimil.training.parallel import Load, training_processes
from wsimil.training.resume import folds_to_keep
from wsimil.training.sources import Source, StoredFeatures
from wsimil.workers.contract import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedRun:
    name: str
    folder: Path
    trained: int  # models; the others were finished already
    skipped: int
    splits_fingerprint: str
    tested: list[str]  # slide ids
    loads: list[Load]  # by fold


def train(
    *,
    work: PathLike = DEFAULT_WORK,
    labels: PathLike = DEFAULT_LABELS,
    target: str | None = None,
    positive: str | None = None,
    case_column: str | None = None,
    case_pattern: str | None = None,
    site_column: str | None = None,
    site_pattern: str | None = None,
    patient_bags: bool = Recipe.patient_bags,
    splits: PathLike | None = None,
    folds: int | None = None,
    repeats: int = 1,
    split_seed: int | None = None,
    encoder: str | None = None,
    model: str = Recipe.model,
    additive: bool | None = None,
    cia: str = Recipe.cia,
    cia_weight: float = Recipe.cia_weight,
    activation: str = Recipe.activation,
    subtyping: bool = Recipe.subtyping,
    masking: str = Recipe.masking,
    bag_size: int | None = None,
    batch_size: int | None = None,
    vote: bool = Recipe.vote,
    finetune: bool = Recipe.finetune,
    weights: PathLike | None = None,
    slides: PathLike | None = None,
    epochs: int = Recipe.epochs,
    patience: int = Recipe.patience,
    lr: float = Recipe.lr,
    encoder_lr_factor: float = Recipe.encoder_lr_factor,
    weight_decay: float | None = None,
    seed: int = Recipe.seed,
    centre: bool = Recipe.centre,
    name: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    cache_gb: float | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
) -> TrainedRun:
    """Train one model per fold and repeat, and predict its test slides. The arguments are those of `wsimil train`."""
    recipe = Recipe.among(locals())
    split_seed = seed if split_seed is None else split_seed
    require(repeats >= 1, f"--repeats must be 1 or more, not {repeats}.")
    require(folds is None or folds >= 2, f"--folds must be 2 or more, not {folds}.")
    require(split_seed >= 0, f"--split-seed must be 0 or more, not {split_seed}.")
    require(not (site_column and site_pattern), "--site-column and --site-pattern both name the sites. Keep one.")
    require(finetune or not (weights or slides), "--weights and --slides do nothing without --finetune. Add it.")
    folder = Work(work)
    source = (
        _tiles(folder, encoder, weights, slides, device) if finetune else _features(folder, encoder, cache_gb, device)
    )
    table = read_labels(Path(labels), source.headers, target, case_column, site_column)
    cohort = build_cohort(table, source.headers, case_pattern)
    if site_column or site_pattern:
        cohort = with_sites(cohort, table, site_pattern)
    case_options = {"case_column": case_column, "case_pattern": case_pattern}
    trainer = FoldTrainer(source, recipe, cohort.classes, *positive_class(cohort.classes, positive), case_options)
    _describe(cohort, trainer)
    given = _given_folds(table, cohort, splits, folds)
    run = folder.run(name or "-".join([source.name, *recipe.words]))
    plan = {run.fold(fold.repeat, fold.number): fold for fold in _folds(cohort, given, folds, repeats, split_seed)}

    origins = {place: trainer.origin(fold) for place, fold in plan.items()}
    loads = [trainer.load(fold) for fold in plan.values()]
    processes = training_processes(loads, device, workers)
    with nullcontext() if dry_run else working_in(run.path):
        finished = set() if overwrite else folds_to_keep(run, origins)
        if not dry_run:
            _train_the_rest(run, plan, finished, trainer, processes, overwrite)
    splits_fingerprint = fingerprint(*(origin.split_fingerprint for origin in origins.values()))
    tested = sorted({member.slide_id for fold in plan.values() for member in fold.test})
    return TrainedRun(
        run.path.name, run.path, len(plan) - len(finished), len(finished), splits_fingerprint, tested, loads
    )


def _train_the_rest(
    run: RunFolder,
    plan: dict[FoldFolder, Fold],
    finished: set[FoldFolder],
    trainer: FoldTrainer,
    processes: Workers | None,
    overwrite: bool,
) -> None:
    for place in {*run.existing_folds(), *plan}:
        if overwrite or place in finished or place not in plan:
            forget_checkpoints(place)
        if place not in finished:
            forget_fold(run, place)
    write_splits(
        run, ((m.slide_id, m.case_id, f.repeat, f.number, side) for f in plan.values() for side, m in f.placed())
    )
    tasks = [partial(trainer.train, fold, place) for place, fold in plan.items() if place not in finished]
    if processes:
        trainer.source.share_memory_among(processes.at_once)
        with processes:
            list(processes.each(tasks))
    else:
        for task in tasks:
            task()
    write_predictions_table(run, trainer.classes, [(fold.repeat, fold.number) for fold in plan.values()])


def _given_folds(table: LabelTable, cohort: Cohort, splits: PathLike | None, folds: int | None) -> list[GivenFold]:
    if splits is not None:
        return read_splits(Path(splits), table.rows)
    given = split_column(table)
    if not given and table.is_camelyon16_reference and folds is None:
        official = camelyon16_split([member.slide_id for member in cohort.members])
        if len(set(official[0].sides.values())) > 1:
            log.info("%s is Camelyon16's, so its official split is used. --folds cross-validates instead.", table.path)
            return official
    return given


def _features(work: Work, encoder: str | None, cache_gb: float | None, device: str) -> Source:
    folder = work.find_features(encoder)
    return StoredFeatures(folder.name, FeatureSet(folder, cache_bytes(cache_gb)), choose_device(device))


def _tiles(work: Work, encoder: str | None, weights: PathLike | None, slides: PathLike | None, device: str) -> Source:
    # Imported here: timm and OpenSlide take seconds to load, and training on features needs neither.
    from wsimil.features.encoders import encoder_spec
    from wsimil.features.loading import load_encoder
    from wsimil.features.tiled import TiledSlides
    from wsimil.training.finetune import EncodedTiles

    tiled, first_weights = TiledSlides(work, Path(slides) if slides else None), Path(weights) if weights else None
    loaded = load_encoder(encoder_spec(encoder or DEFAULT_FINETUNED_ENCODER), first_weights)
    return EncodedTiles(tiled, loaded, choose_device(device))


def _describe(cohort: Cohort, trainer: FoldTrainer) -> None:
    counts = Counter(bag.label for bag in whole_bags(cohort.members, trainer.recipe.patient_bags))
    log.info(
        "%s of %s%s: %s. Positive class: %s%s.",
        counted(len(cohort.members), "slide"),
        counted(len({member.case_id for member in cohort.members}), "patient"),
        ", a bag each" if trainer.recipe.patient_bags else "",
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
        "the given split" if given else f"folds of whole {'sites' if cohort.sites else 'patients'}",
        *(len(side) for side in (plan[0].train, plan[0].val, plan[0].test)),
    )
    if lopsided := sum(len({member.label for member in fold.test}) == 1 for fold in plan):
        log.warning("%s will be tested on one class alone, and so have no AUC.", counted(lopsided, "model"))
    return plan
