"""Pages that set runs side by side."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from wsimil.errors import counted, listing
from wsimil.metric_table import Column, figures_in
from wsimil.metrics.intervals import Figure
from wsimil.pages.render import inlined, render
from wsimil.store.atomic import write_bytes
from wsimil.store.work import RunFolder, Work

_SHOWN = ("auc", "f1", "balanced_accuracy", "aupc", "aopcr", "auprc", "pg@5", "froc")


@dataclass(frozen=True)
class Row:
    title: str
    link: str
    figures: Mapping[Column, Figure]


@dataclass(frozen=True)
class Table:
    heading: str
    columns: Sequence[Column]
    rows: Sequence[Row]


def comparison_page(title: str, tables: Sequence[Table], pictures: Mapping[str, bytes]) -> bytes:
    kinds = list(dict.fromkeys(column.kind for table in tables for column in table.columns))
    shown = {name: inlined(picture, "png") for name, picture in pictures.items()}
    return render("comparison.html", title=title, tables=tables, kinds=kinds, pictures=shown)


def link_to(run: RunFolder, from_folder: Path) -> str:
    return quote(Path(os.path.relpath(run.report, from_folder)).as_posix()) if run.report.exists() else ""


def write_comparison(work: Work) -> None:
    """Of every evaluated run, once there are several. Runs share a table only if they had the same test."""
    runs = [run for run in work.find_runs(None) if run.metrics.exists()]
    if len(runs) < 2 and not work.report.exists():
        return
    by_test = defaultdict(list)
    for run in runs:
        metrics = json.loads(run.metrics.read_bytes())
        figures = {Column(name, score): figure for name, _, score, figure in figures_in(metrics) if name in _SHOWN}
        about, tested = metrics["run"], metrics["classification"]["auc"]["n"]
        heading = f"Classes {listing(about['classes'])}; positive {about['positive']}; n = {tested:,}"
        by_test[heading, about["test_fingerprint"]].append(Row(run.path.name, link_to(run, work.root), figures))
    tables: list[Table] = []
    for number, ((heading, _), rows) in enumerate(by_test.items(), 1):
        columns = sorted(
            {column for row in rows for column in row.figures}, key=lambda c: (_SHOWN.index(c.metric), c.score)
        )
        named = f"Test {number}. {heading}" if len(by_test) > 1 else heading
        tables += (Table(named, list(own), rows) for _, own in groupby(columns, lambda column: column.kind.section))
    write_bytes(work.report, comparison_page(f"{counted(len(runs), 'run')} compared", tables, {}))
