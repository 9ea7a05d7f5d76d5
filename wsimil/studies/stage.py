"""The `study` stage."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wsimil.devices import require_device_name
from wsimil.errors import WsimilError, listing, require
from wsimil.evaluation.annotations import find_annotations
from wsimil.evaluation.evaluator import Evaluator
from wsimil.metric_table import METRIC_KINDS
from wsimil.names import folder_name
from wsimil.reports.comparison import Row, Table, comparison_page, link_to
from wsimil.reports.run_report import write_report
from wsimil.settings import DEFAULT_WORK
from wsimil.store.runs import finished_folds_of, write_study
from wsimil.store.work import PathLike, Work
from wsimil.studies.file import Options, StudyFile, read_study
from wsimil.studies.grid import Panel, plan_pairs, plan_panels
from wsimil.studies.results import PanelResults
from wsimil.studies.running import train_runs
from wsimil.studies.tables import Block, as_csv, as_latex, as_markdown
from wsimil.tables.cells import csv_text
from wsimil.training.stage import TrainedRun, train

log = logging.getLogger(__name__)

_USUAL_METRICS = ["auc", "f1", "aupc", "aopcr"]
_USUAL_LOCALIZATION = ["auprc", "pg@5"]


@dataclass(frozen=True)
class FinishedStudy:
    folder: Path
    runs: int
    trained: int  # models; the others were finished already
    skipped: int
    markdown: str = ""


def study(
    file: PathLike,
    *,
    work: PathLike = DEFAULT_WORK,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
) -> FinishedStudy:
    """Train and evaluate every run that is missing, and write the tables. The arguments are those of `wsimil study`."""
    asked = read_study(Path(file))
    folder = Work(work).study(asked.name)
    require_device_name(device)
    own_device = "cpu" if scheduler else device  # a login node may have no GPU
    try:
        panels = plan_panels(asked, {"work": work})
        pairs = plan_pairs(asked, panels)
        evaluators = [_evaluator(panel, asked, own_device) for panel in panels]
        metrics = _metrics(asked, evaluators, bool(pairs))
        planned = _check_runs(panels, evaluators, {"device": own_device, "workers": workers, "overwrite": overwrite})
    except WsimilError as error:
        raise WsimilError(f"{file}: {error}") from error
    counts = len(planned), sum(run.trained for run in planned), sum(run.skipped for run in planned)
    if dry_run:
        return FinishedStudy(folder, *counts)
    calls = [options | {"device": device, "overwrite": overwrite} for panel in panels for _, options in _runs(panel)]
    train_runs(list(zip(calls, planned, strict=True)), evaluators[0].perturb, workers, scheduler)
    return FinishedStudy(folder, *counts, _write_results(folder, asked, panels, evaluators, metrics, pairs))


def _write_results(
    folder: Path,
    asked: StudyFile,
    panels: Sequence[Panel],
    evaluators: Sequence[Evaluator],
    metrics: list[str],
    pairs: list[tuple[str, str]],
) -> str:
    """Returns the tables as Markdown."""
    tables: dict[str, list[Block]] = defaultdict(list)
    files: dict[str, bytes] = {}
    listed: list[tuple[object, ...]] = []
    links: dict[tuple[str, str], str] = {}  # of each row, to its first run's report
    for number, (panel, evaluator) in enumerate(zip(panels, evaluators, strict=True), 1):
        measured = defaultdict(list)
        for title, options in _runs(panel):
            log.info("Evaluating %s, as %s", title, options["name"])
            run = evaluator.work.run(options["name"])
            measured[title].append(evaluator.measure(run, finished_folds_of(run)))
            write_report(evaluator.work, run, measured[title][-1])
            links.setdefault((panel.title, title), link_to(run, folder))
            listed.append((panel.cohort, panel.encoder, title, run.path.name))
        results = PanelResults(panel, measured, metrics, asked.scores)
        for name, block in results.blocks(pairs).items():
            tables[name].append(block)
        suffix = f"-{number}-{folder_name(panel.title)}" if len(panels) > 1 else ""
        files |= {f"{name}{suffix}.png": picture for name, picture in results.plots().items()}

    texts = {"runs.csv": csv_text(("cohort", "encoder", "model", "run"), listed)}
    for name, blocks in tables.items():
        texts[f"{name}.md"] = as_markdown(blocks, is_difference=name == "differences")
        texts[f"{name}.tex"] = as_latex(blocks, is_difference=name == "differences")
        texts[f"{name}.csv"] = as_csv(blocks)
    files["report.html"] = comparison_page(asked.name, _page_tables(tables, links), files)
    write_study(folder, files | {name: text.encode() for name, text in texts.items()})
    return "".join(f"\n{texts[f'{name}.md']}" for name in tables) + "\n"


def _page_tables(tables: dict[str, list[Block]], links: dict[tuple[str, str], str]) -> list[Table]:
    return [
        Table(
            ": ".join(filter(None, (name.title(), block.panel.title))),
            block.columns,
            [Row(title, links.get((block.panel.title, title), ""), figures) for title, figures in block.rows.items()],
        )
        for name, blocks in tables.items()
        for block in blocks
    ]


def _runs(panel: Panel) -> list[tuple[str, Options]]:
    return [(title, options) for title, seeds in panel.rows.items() for options in seeds]


def _evaluator(panel: Panel, asked: StudyFile, device: str) -> Evaluator:
    perturb = any(METRIC_KINDS[metric].section == "faithfulness" for metric in asked.metrics or _USUAL_METRICS)
    given = panel.evaluation
    annotations = find_annotations(given["annotations"], given["groups"], given["partly_annotated"])
    return Evaluator(Work(_runs(panel)[0][1]["work"]), perturb, annotations, given["slide_mpp"], device)


def _metrics(asked: StudyFile, evaluators: Sequence[Evaluator], has_pairs: bool) -> list[str]:
    is_annotated = any(evaluator.annotations for evaluator in evaluators)
    metrics = asked.metrics or _USUAL_METRICS + _USUAL_LOCALIZATION * is_annotated
    located = [name for name in metrics if METRIC_KINDS[name].section == "localization" or name == "positive_tiles"]
    require(is_annotated or not located, f"{listing(located)} needs outlines. Add annotations = FOLDER to [cohort].")
    paired = [name for name in metrics if METRIC_KINDS[name].section == "spearman"]
    require(has_pairs or not paired, f"{listing(paired)} needs two rows to compare. Add baseline = ROW at the top.")
    return metrics


def _check_runs(panels: Sequence[Panel], evaluators: Sequence[Evaluator], calling: Options) -> list[TrainedRun]:
    """Whatever would stop a run stops the study now, not after a night's work."""
    planned = []
    firsts: dict[str, tuple[Panel, str]] = {}  # by cohort
    for panel, evaluator in zip(panels, evaluators, strict=True):
        for _, options in _runs(panel):
            planned.append(train(**options, **calling, dry_run=True))
            first_panel, first_splits = firsts.setdefault(panel.cohort, (panel, planned[-1].splits_fingerprint))
            require(
                planned[-1].splits_fingerprint == first_splits,
                f"{first_panel.title} and {panel.title} do not have the same slides, so their splits would differ. "
                "Extract the missing ones, or take them out of the label table.",
            )
        if evaluator.annotations:
            for file in evaluator.annotations.files(planned[-1].tested).values():
                evaluator.annotations.tumour(file)
    return planned
