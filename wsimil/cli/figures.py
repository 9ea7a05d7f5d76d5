"""Printing a table of figures."""

from typing import Any

from rich.box import SIMPLE_HEAD
from rich.table import Table

from wsimil.cli.output import stdout
from wsimil.metric_table import figures_in


def print_figures(title: str, sections: dict[str, Any]) -> None:
    """`sections` is laid out as metrics.json."""
    stdout.print(f"\n{title}", style="bold")
    table = Table("Metric", "Tile score", box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("Mean", "SD", "95% interval", "n"):
        table.add_column(heading, justify="right")
    for _, kind, score, figure in figures_in(sections):
        shown = f"{{:.{kind.decimals}f}}".format
        mean, std = ("-" if figure[key] is None else shown(figure[key]) for key in ("mean", "std"))
        interval = " to ".join(map(shown, figure["ci95"] or ())) or "-"
        table.add_row(kind.title, score, mean, std, interval, str(figure["n"]))
    stdout.print(table, soft_wrap=False)
    if sections["faithfulness"]:
        stdout.print("Lower is better for AUPC, higher for the rest.")
