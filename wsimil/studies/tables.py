"""A table of figures as Markdown, CSV and LaTeX. Names from the user stay plain text in each."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from wsimil.metric_table import METRIC_KINDS, Column
from wsimil.metrics.intervals import Figure
from wsimil.studies.grid import Panel
from wsimil.tables.cells import csv_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$"} | {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>|"},
    "[": "{[}",  # after a line break it would open an option
    "*": "{*}",
}


@dataclass(frozen=True)
class Block:
    """One panel's part of a table. A figure that a row does not have is absent."""

    panel: Panel
    rows: dict[str, dict[Column, Figure]]
    columns: list[Column]


def as_markdown(blocks: Sequence[Block], is_difference: bool) -> str:
    """A table for each panel, in which a model has a line for each of its tile scores."""
    return "\n".join(_markdown_table(block, with_spread=not is_difference) for block in blocks)


def _markdown_table(block: Block, with_spread: bool) -> str:
    metrics = list(dict.fromkeys(column.metric for column in block.columns))
    by_score = any(column.score for column in block.columns)
    header = (["Model", "Tile score"] if by_score else ["Model"]) + [METRIC_KINDS[metric].title for metric in metrics]
    lines = [_line(header), "|---" * len(header) + "|"]
    for title, figures in block.rows.items():
        scores = list(dict.fromkeys(column.score for column in figures if column.score)) or [""]
        for score in scores:
            is_first = score == scores[0]  # what no tile score changes is on a model's first line only
            cells = [_markdown_text(title) if is_first else ""] + ([score] if by_score else [])
            for metric in metrics:
                column = Column(metric, score if METRIC_KINDS[metric].is_by_score else "")
                is_shown = is_first or column.score
                cells.append(_cell(figures.get(column), column, with_spread, with_interval=True) if is_shown else "")
            lines.append(_line(cells))
    heading = f"### {_markdown_text(block.panel.title)}\n\n" if block.panel.title else ""
    return heading + "\n".join(lines) + "\n"


def as_csv(blocks: Sequence[Block]) -> str:
    """A row for each figure, unrounded."""
    header = ("cohort", "encoder", "model", "metric", "score", "mean", "std", "ci95_low", "ci95_high", "n")
    rows = (
        (block.panel.cohort, block.panel.encoder, title, *column, f["mean"], f["std"], *(f["ci95"] or ("", "")), f["n"])
        for block in blocks
        for title, figures in block.rows.items()
        for column, f in figures.items()
    )
    return csv_text(header, rows)


def as_latex(blocks: Sequence[Block], is_difference: bool) -> str:
    """The panels side by side, as the papers have them."""
    columns = [(block, column) for block in blocks for column in block.columns]
    groups = [rf"\multicolumn{{{len(b.columns)}}}{{c}}{{{_latex_text(b.panel.title)}}}" for b in blocks]
    head = [["", *groups]] if any(block.panel.title for block in blocks) else []
    head.append(["Model", *(_latex_text(column.title) for _, column in columns)])
    body = []
    for title in dict.fromkeys(title for block in blocks for title in block.rows):
        cells = (_cell(b.rows.get(title, {}).get(c), c, not is_difference, is_difference) for b, c in columns)
        body.append([_latex_text(title), *(cell.replace("±", r"$\pm$").replace("-", "$-$") for cell in cells)])
    head_lines, body_lines = ([" & ".join(cells) + r" \\" for cells in part] for part in (head, body))
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{l{'c' * len(columns)}}}", r"\toprule"]
    return "\n".join([*opening, *head_lines, r"\midrule", *body_lines, r"\bottomrule", r"\end{tabular}", ""])


def _cell(figure: Figure | None, column: Column, with_spread: bool, with_interval: bool) -> str:
    if figure is None or figure["mean"] is None:
        return "n/a"
    shown = f"{{:z.{column.kind.decimals}f}}".format
    spread = f" ± {shown(figure['std'])}" if with_spread and figure["std"] is not None else ""
    interval = f" ({' to '.join(map(shown, figure['ci95']))})" if with_interval and figure["ci95"] else ""
    return shown(figure["mean"]) + spread + interval


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$#~]", r"\\\g<0>", " ".join(text.split()))


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
