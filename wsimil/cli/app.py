"""The `wsimil` command."""

import logging
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from wsimil.cli import (
    compare,
    demo,
    doctor,
    evaluate,
    export,
    extract,
    heatmap,
    import_,
    predict,
    status,
    study,
    tile,
    train,
    view,
)
from wsimil.cli.options import Debug
from wsimil.cli.output import start_output
from wsimil.errors import WsimilError, explain

log = logging.getLogger(__name__)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """An option that is left without its value says what it takes."""
        for option in self.params:
            if args and args[-1] in option.opts and "--help" not in args and not getattr(option, "is_flag", True):
                ctx.fail(f"{args[-1]} needs a value. {getattr(option, 'help', None) or ''}")
        return super().parse_args(ctx, args)


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS: dict[str, Callable[..., None]] = {
    "tile": tile.tile,
    "extract": extract.extract,
    "train": train.train,
    "evaluate": evaluate.evaluate,
    "heatmap": heatmap.heatmap,
    "view": view.view,
    "predict": predict.predict,
    "compare": compare.compare,
    "study": study.study,
    "import": import_.import_features,
    "export": export.export,
    "status": status.status,
    "doctor": doctor.doctor,
    "demo": demo.demo,
}
for name, command in _COMMANDS.items():
    app.command(name, cls=_Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"wsimil {version('wsimil')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    debug: Debug = False,
) -> None:
    """From whole slides to a multiple-instance model, and whether its heatmaps tell the truth.

    In a folder with slides/ and labels.csv, run tile, extract, train and evaluate, in that order.
    """


def main() -> None:
    start_output()
    try:
        app(prog_name="wsimil")
    except (WsimilError, OSError) as error:
        log.error("%s", error, exc_info=log.isEnabledFor(logging.DEBUG))
        sys.exit(2)
    except Exception as error:
        if log.isEnabledFor(logging.DEBUG):
            raise
        log.error("%s", explain(error))
        sys.exit(2)
