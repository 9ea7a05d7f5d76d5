from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import WORK, Debug, Device, Overwrite, Positive, Trainers, Work, api_options
from wsimil.cli.output import stdout
from wsimil.errors import counted
from wsimil.model_table import MODEL_KINDS
from wsimil.settings import DEFAULT_FINETUNED_ENCODER, DEFAULT_FOLDS, DEFAULT_LABELS, PAPER_BAG_SIZE, Recipe

_cohort, _model, _bags, _fit = (
    partial(Option, rich_help_panel=panel) for panel in ("Cohort and splits", "Model", "Sampled bags", "Optimiser")
)


def train(
    work: Work = WORK,
    encoder: Annotated[str | None, Option(help="Whose features to use, when there are several.")] = None,
    name: Annotated[str | None, Option(help="The run's name.", show_default="as in uni-abmil-cia-random")] = None,
    device: Device = "auto",
    workers: Trainers = None,
    cache_gb: Annotated[float | None, Option(help="Memory for bags.", show_default="half of what is free")] = None,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check everything, and write nothing.")] = False,
    debug: Debug = False,
    labels: Annotated[Path, _cohort(help="A table of slide_id, label and case_id.")] = Path(DEFAULT_LABELS),
    target: Annotated[str | None, _cohort(help="The column to predict.", show_default="label")] = None,
    positive: Positive = None,
    case_column: Annotated[str | None, _cohort(help="The column of patients.", show_default="case_id")] = None,
    case_pattern: Annotated[
        str | None, _cohort(help="A regular expression whose first group is the patient in a slide's id.")
    ] = None,
    site_column: Annotated[str | None, _cohort(help="The column of hospitals; none is split between folds.")] = None,
    site_pattern: Annotated[str | None, _cohort(help="The same from a slide's id, as in 'TCGA-(..)'.")] = None,
    patient_bags: Annotated[bool, _cohort("--patient-bags", help="One bag from all of a patient's slides.")] = False,
    splits: Annotated[
        Path | None, _cohort(help="A file of folds, a folder with a file per fold, or camelyon16.")
    ] = None,
    folds: Annotated[
        int | None, _cohort(help="Folds of whole patients, when no split is given.", show_default=str(DEFAULT_FOLDS))
    ] = None,
    repeats: Annotated[int, _cohort(help="Times to train it all, each from another seed.")] = 1,
    split_seed: Annotated[int | None, _cohort(help="Decides the folds alone.", show_default="--seed")] = None,
    model: Annotated[str, _model(help=f"{', '.join(MODEL_KINDS)}.")] = Recipe.model,
    additive: Annotated[
        bool | None, _model(help="Predict by a sum over the tiles, as Additive MIL does.", show_default="for addmil")
    ] = None,
    cia: Annotated[str, _model(help="Counterfactual attention: random (CIA-MIL), uniform or none.")] = Recipe.cia,
    cia_weight: Annotated[float, _model(help="The weight of the counterfactual loss.")] = Recipe.cia_weight,
    activation: Annotated[str, _model(help="In ABMIL's and IBMIL's attention: tanh or relu.")] = Recipe.activation,
    subtyping: Annotated[bool, _model("--subtyping", help="CLAM's loss for classes that exclude each other.")] = False,
    masking: Annotated[str, _model(help="MHIM's published settings: camelyon16 or tcga.")] = Recipe.masking,
    centre: Annotated[bool, _model(help="Take the training slides' mean off the features.")] = Recipe.centre,
    bag_size: Annotated[
        int | None, _bags(help="Deal each slide's tiles into bags of this many.", show_default="whole slides")
    ] = None,
    vote: Annotated[bool, _bags("--vote", help="Predict by the bags' votes, not by their mean probability.")] = False,
    finetune: Annotated[
        bool,
        _bags(
            "--finetune",
            help=f"Train --encoder ({DEFAULT_FINETUNED_ENCODER}) too, from the tiles, in bags of {PAPER_BAG_SIZE}.",
        ),
    ] = False,
    weights: Annotated[Path | None, _bags(help="With --finetune: the encoder's first weights, as a file.")] = None,
    slides: Annotated[Path | None, _bags(help="With --finetune: where the slides are, if they have moved.")] = None,
    epochs: Annotated[int, _fit(help="The most epochs to train.")] = Recipe.epochs,
    patience: Annotated[int, _fit(help="Stop after this many epochs with no gain on validation.")] = Recipe.patience,
    batch_size: Annotated[int | None, _fit(help="Bags per step.", show_default="1; 16 sampled ones")] = None,
    lr: Annotated[float, _fit(help="Adam's first learning rate.")] = Recipe.lr,
    encoder_lr_factor: Annotated[
        float, _fit(help="With --finetune: the encoder's learning rate, as a share of --lr.")
    ] = Recipe.encoder_lr_factor,
    weight_decay: Annotated[
        float | None, _fit(help="Adam's weight decay.", show_default=f"{Recipe.weight_decay}; 0 for sampled bags")
    ] = None,
    seed: Annotated[int, _fit(help="Decides the folds and the training.")] = Recipe.seed,
) -> None:
    """Train a model on each fold, and predict the slides that it held out."""
    run = wsimil.train(**api_options(locals()))
    skipped = f"; {run.skipped} already done" if run.skipped else ""
    verb = "Would train" if dry_run else "Trained"
    stdout.print(f"{verb} {counted(run.trained, 'model')}{skipped}. Output: {run.folder}")
