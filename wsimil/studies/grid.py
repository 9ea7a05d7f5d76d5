"""From a study's grids to its runs. A panel is a cohort under one encoder; a row is a model, whose seeds are pooled."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import product

from wsimil.errors import WsimilError, listing, require
from wsimil.model_table import MODEL_KINDS
from wsimil.settings import Recipe
from wsimil.store.fingerprint import fingerprint
from wsimil.studies.file import EVALUATION_KEYS, Options, StudyFile

_MAX_RUNS = 10_000
_IN_THE_TITLE = ("name", "model", "additive", "cia", "encoder", "weights", "seed")
# These change no result.
_NOT_IN_THE_HASH = ("work", "slides", "cache_gb")


@dataclass(frozen=True)
class Panel:
    cohort: str
    encoder: str
    evaluation: Options
    rows: dict[str, list[Options]] = field(default_factory=dict)  # the arguments of `train`, for each seed

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.cohort, self.encoder)))


def plan_panels(study: StudyFile, defaults: Options) -> list[Panel]:
    count = len(study.cohorts) * sum(math.prod(map(len, grid.values())) for grid in study.grids)
    require(count <= _MAX_RUNS, f"The study has {count:,} runs, over the limit of {_MAX_RUNS:,}. Shrink its grids.")
    panels: dict[tuple[str, str], Panel] = {}
    for cohort in study.cohorts:
        shared = defaults | study.train | {k: v for k, v in cohort.items() if k not in ("name", *EVALUATION_KEYS)}
        shared.setdefault("split_seed", shared.get("seed", Recipe.seed))  # so that a grid's seeds share their splits
        evaluation = {key: cohort.get(key) for key in EVALUATION_KEYS}
        for cell in _cells(study):
            options = shared | {key: value for key, value in cell.items() if key != "name"}
            if options.get("cia", Recipe.cia) == "none":
                options.pop("cia_weight", None)  # the grid's weights all give this one run
            recipe = Recipe.among(options)
            key = cohort.get("name", ""), options.get("encoder", "")
            panel = panels.setdefault(key, Panel(*key, evaluation))
            title = cell.get("name") or _row_title(recipe, cell, asdict(Recipe()) | shared)
            _add_run(panel.rows.setdefault(title, []), options, title)
    return list(panels.values())


def plan_pairs(study: StudyFile, panels: list[Panel]) -> list[tuple[str, str]]:
    """Each comparison's row, and the row that it is held against."""
    titles = list(dict.fromkeys(title for panel in panels for title in panel.rows))
    pairs = [(title, study.baseline) for title in titles if title != study.baseline] if study.baseline else []
    pairs += [(row, baseline) for row, baseline in study.compare]
    for title in filter(None, (study.baseline, *(title for pair in pairs for title in pair))):
        require(title in titles, f"The study has no row {title} to compare. Its rows are: {listing(titles, 50)}.")
    return list(dict.fromkeys(pairs))


def _cells(study: StudyFile) -> Iterator[Options]:
    for grid in study.grids:
        yield from (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _row_title(recipe: Recipe, cell: Options, usual: Options) -> str:
    kind = MODEL_KINDS[recipe.model]
    title = kind.title
    if recipe.cia != "none":
        title = "CIA-MIL" if recipe.model == "abmil" else f"CIA-{title}"
    if recipe.additive != kind.additive_by_default:
        title += " + Additive" if recipe.additive else " twin"
    varied = {key: getattr(recipe, key) for key in cell if key not in _IN_THE_TITLE}
    details = ["uniform"] * (recipe.cia == "uniform")
    details += [_detail(key, value) for key, value in varied.items() if value != usual[key]]
    return f"{title} ({', '.join(details)})" if details else title


def _detail(key: str, value: object) -> str:
    words = key.removeprefix("cia_").replace("_", " ")
    if isinstance(value, bool):
        return words if value else f"no {words}"
    return f"{words} {value:g}" if isinstance(value, float) else f"{words} {value}"


def _add_run(row: list[Options], options: Options, title: str) -> None:
    if row and _settings(row[0]) | {"seed": 0} != _settings(options) | {"seed": 0}:
        raise WsimilError(f"Two rows of the study would be called {title}. Give each its own [[grid]] and name.")
    if all(_settings(run) != _settings(options) for run in row):
        # Named by all that decides it, so that studies share the runs they have in common and no others.
        words = [options.get("encoder"), *Recipe.among(options).words, fingerprint(repr(_settings(options)))[:8]]
        row.append(options | {"name": "-".join(filter(None, words))})


def _settings(options: Options) -> Options:
    every = options | asdict(Recipe.among(options))
    return {key: every[key] for key in sorted(every) if key not in ("name", *_NOT_IN_THE_HASH)}
