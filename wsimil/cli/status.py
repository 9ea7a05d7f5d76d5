import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from rich.box import SIMPLE_HEAD
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

import wsimil
from wsimil.cli.options import WORK, Debug, Work
from wsimil.cli.output import stdout
from wsimil.errors import listing
from wsimil.settings import DEFAULT_ANNOTATIONS, DEFAULT_SLIDES

_MOST_REASONS = 10


def status(
    slides: Annotated[
        list[Path] | None, Argument(help="The slides that are to be tiled.", show_default=DEFAULT_SLIDES)
    ] = None,
    work: Work = WORK,
    annotations: Annotated[
        Path | None, Option(help="The outlines that are to be evaluated against.", show_default=DEFAULT_ANNOTATIONS)
    ] = None,
    as_json: Annotated[bool, Option("--json", help="List every slide and fold, as JSON.")] = False,
    debug: Debug = False,
) -> None:
    """Show what is done, empty, failed, stale or pending, and why."""
    stages = wsimil.status(slides or None, work=work, annotations=annotations)
    if as_json:
        print(json.dumps(list(map(asdict, stages)), indent=2))
        return
    if not stages:
        stdout.print(f"{work} holds no work yet. Start with `wsimil tile` or `wsimil import`.")
        return
    table, lines = Table(box=SIMPLE_HEAD, pad_edge=False), []
    table.add_column("Stage", overflow="fold")
    for state in stages[0].by_state:
        table.add_column(state.title(), justify="right")
    for stage in stages:
        title = f"{stage.stage} {stage.name}".strip()
        counts = (f"{len(each):,}" for each in stage.by_state.values())
        table.add_row(Text(f"{title} (running)" if stage.is_running else title), *counts)
        for state, items in stage.by_state.items():
            by_reason = defaultdict(list)
            for item, reason in items.items():
                if reason or (state == "pending" and len(items) < sum(map(len, stage.by_state.values()))):
                    by_reason[reason].append(item)
            for reason, names in list(by_reason.items())[:_MOST_REASONS]:
                lines.append(f"{title}, {state}: {listing(names)}" + (f": {reason}" if reason else ""))
            if len(by_reason) > _MOST_REASONS:
                lines.append(f"{title}, {state}: for the others, pass --json.")
    stdout.print(table, soft_wrap=False)
    for line in lines:
        stdout.print(line)
