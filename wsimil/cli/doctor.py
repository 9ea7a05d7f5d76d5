from typing import Annotated

import typer
from typer import Option

import wsimil
from wsimil.cli.options import WORK, Debug, Work, api_options
from wsimil.cli.output import stdout
from wsimil.settings import DEFAULT_ENCODER

_STYLES = {"ok": None, "warning": "yellow", "problem": "red"}


def doctor(
    work: Work = WORK,
    encoder: Annotated[str, Option(help="The encoder whose weights to look for.")] = DEFAULT_ENCODER,
    debug: Debug = False,
) -> None:
    """Check that this machine is ready, and say how to fix what is not."""
    findings = wsimil.doctor(**api_options(locals()))
    for finding in findings:
        stdout.print(f"{finding.verdict:8} {finding.subject}: {finding.found}", style=_STYLES[finding.verdict])
        if finding.fix:
            stdout.print(f"{'':8} {finding.fix}")
    if any(finding.verdict == "problem" for finding in findings):
        raise typer.Exit(1)
