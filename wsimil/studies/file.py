"""Reading a study's TOML file. An unknown key, or a value of the wrong type, is refused."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from wsimil.errors import WsimilError, listing, require, require_choice
from wsimil.evaluation.scores import SCORES
from wsimil.metric_table import METRIC_KINDS
from wsimil.reports.stage import evaluate
from wsimil.settings import Recipe
from wsimil.tables.cells import decoded
from wsimil.training.stage import train

Options = dict[str, Any]

EVALUATION_KEYS = ("annotations", "groups", "partly_annotated", "slide_mpp")

_MAX_BYTES = 1_000_000
_NOT_IN_A_FILE = ("return", "name", "device", "workers", "overwrite", "dry_run")
_TRAIN = {key: hint for key, hint in get_type_hints(train).items() if key not in _NOT_IN_A_FILE}
_COHORT = {"name": str} | _TRAIN | {key: get_type_hints(evaluate)[key] for key in EVALUATION_KEYS}
# A grid may vary nothing that decides the bags or the splits, or its rows could not be compared.
_AXES = {field.name for field in fields(Recipe)} - {"patient_bags"} | {"encoder", "weights"}
_GRID = {"name": str} | {key: hint for key, hint in _TRAIN.items() if key in _AXES}
_TOP = {
    "name": str,
    "metrics": Annotated[list[str], Field(min_length=1)],
    "scores": Annotated[list[str], Field(min_length=1)],
    "baseline": str,
    "compare": list[Annotated[list[str], Field(min_length=2, max_length=2)]],
    "train": dict,
    "cohort": dict | list[dict],
    "grid": dict | list[dict],
}


@dataclass(frozen=True)
class StudyFile:
    name: str
    metrics: list[str] | None
    scores: list[str]
    baseline: str | None
    compare: list[list[str]]
    train: Options
    cohorts: list[Options]
    grids: list[dict[str, list[Any]]]


def read_study(path: Path) -> StudyFile:
    require(path.is_file(), f"{path} does not exist, or is not a file. Give `wsimil study` a TOML file.")
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is over 1 MB, too large for a study. Check the path.")
    try:
        top = _checked(tomllib.loads(decoded(path.read_bytes(), path)), _TOP, str(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise WsimilError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and paths need /."
        ) from error
    require(bool(top.get("grid")), f'{path} has no [grid]. Add one, as in: [grid] model = ["abmil", "clam-sb"].')
    for metric in top.get("metrics", ()):
        require_choice(f"{path}: the metric", metric, METRIC_KINDS)
    for score in top.get("scores", ()):
        require_choice(f"{path}: the score", score, SCORES)

    cohorts = [_checked(cohort, _COHORT, f"{path}, [cohort]") for cohort in _as_list(top.get("cohort") or {})]
    names = {cohort.get("name") for cohort in cohorts}
    require(len(cohorts) == 1 or len(names - {None}) == len(cohorts), f"{path}: give each [[cohort]] its own name.")
    return StudyFile(
        name=top.get("name", path.stem),
        metrics=top.get("metrics"),
        scores=top.get("scores", list(SCORES)),
        baseline=top.get("baseline"),
        compare=top.get("compare", []),
        train=_checked(top.get("train", {}), _TRAIN, f"{path}, [train]"),
        cohorts=cohorts,
        grids=[_axes(grid, f"{path}, [grid]") for grid in _as_list(top["grid"])],
    )


def _axes(grid: Options, where: str) -> dict[str, list[Any]]:
    lists = {key: Annotated[list[hint], Field(min_length=1)] for key, hint in _GRID.items()}  # type: ignore[valid-type]
    return _checked({key: _as_list(values) for key, values in grid.items()}, lists, where)


def _checked(table: Options, hints: Mapping[str, Any], where: str) -> Options:
    checked = {}
    for typed, value in table.items():
        key = typed.replace("-", "_")  # as on the command line
        if key not in hints:
            close = get_close_matches(key, hints, 1)
            fix = f"Did you mean {close[0]}?" if close else f"It takes: {listing(hints, len(hints))}."
            raise WsimilError(f"{where} cannot have {typed}. {'Put it in [cohort].' if key in _COHORT else fix}")
        require(key not in checked, f"{where} has {key} twice. Keep one.")
        try:
            checked[key] = TypeAdapter(hints[key]).validate_python(value, strict=True)
        except ValidationError as error:
            raise WsimilError(f"{where}: {typed} cannot be {value!r}. {error.errors()[0]['msg']}.") from error
    return checked


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]
