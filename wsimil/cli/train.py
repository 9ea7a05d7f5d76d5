from pathlib import Path
from typing import Annotated

from typer import Option

import wsimil
from wsimil.cli.options import WORK, Debug, Device, Overwrite, Positive, Work
from wsimil.cli.output import stdout
from wsimil.errors import counted
from wsimil.settings import DEFAULT_FOLDS, DEFAULT_LABELS, Recipe


def train(
    work: Work = WORK,
    labels: Annotated[Path, Option(help="A table of slide_id, label and case_id.")] = Path(DEFAULT_LABELS),
    target: Annotated[str | None, Option(help="The column to predict.", show_default="label")] = None,
    positive: Positive = None,
    case_column: Annotated[str | None, Option(help="The column of patients.", show_default="case_id")] = None,
    case_pattern: Annotated[
        str | None, Option(help="A regular expression whose first group is the patient in a slide's id.")
    ] = None,
    splits: Annotated[Path | None, Option(help="A file of folds, or a folder with a file per fold.")] = None,
    folds: Annotated[
        int | None, Option(help="Folds of whole patients, when no split is given.", show_default=str(DEFAULT_FOLDS))
    ] = None,
    repeats: Annotated[int, Option(help="Times to train it all, each from another seed.")] = 1,
    encoder: Annotated[str | None, Option(help="Whose features to use, when there are several.")] = None,
    model: Annotated[str, Option(help="abmil: gated attention MIL.")] = Recipe.model,
    activation: Annotated[str, Option(help="In the attention: tanh or relu.")] = Recipe.activation,
    cia: Annotated[str, Option(help="CIA-MIL's counterfactual attention: none, random or uniform.")] = Recipe.cia,
    cia_weight: Annotated[float, Option(help="The weight of the counterfactual loss.")] = Recipe.cia_weight,
    epochs: Annotated[int, Option(help="The most epochs to train.")] = Recipe.epochs,
    patience: Annotated[int, Option(help="Stop after this many epochs with no gain on validation.")] = Recipe.patience,
    lr: Annotated[float, Option(help="Adam's first learning rate.")] = Recipe.lr,
    weight_decay: Annotated[float, Option(help="Adam's weight decay.")] = Recipe.weight_decay,
    seed: Annotated[int, Option(help="Decides the folds and the training.")] = Recipe.seed,
    centre: Annotated[bool, Option(help="Take the training slides' mean off the features.")] = Recipe.centre,
    name: Annotated[str | None, Option(help="The run's name.", show_default="as in uni-abmil-cia-random")] = None,
    device: Device = "auto",
    cache_gb: Annotated[float | None, Option(help="Memory for bags.", show_default="half of what is free")] = None,
    overwrite: Overwrite = False,
    debug: Debug = False,
) -> None:
    """Train a model on each fold, and predict the slides that it held out."""
    run = wsimil.train(
        work=work,
        labels=labels,
        target=target,
        positive=positive,
        case_column=case_column,
        case_pattern=case_pattern,
        splits=splits,
        folds=folds,
        repeats=repeats,
        encoder=encoder,
        model=model,
        activation=activation,
        cia=cia,
        cia_weight=cia_weight,
        epochs=epochs,
        patience=patience,
        lr=lr,
        weight_decay=weight_decay,
        seed=seed,
        centre=centre,
        name=name,
        device=device,
        cache_gb=cache_gb,
        overwrite=overwrite,
    )
    skipped = f"; {run.skipped} already done" if run.skipped else ""
    stdout.print(f"Trained {counted(run.trained, 'model')}{skipped}. Output: {run.folder}")
