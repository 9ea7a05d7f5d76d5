"""Every command, through the CLI and the API: on a cohort, on ten times its slides, and on ten times its tiles."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import wsimil
from benchmarks.bags import dataset, write_bags
from benchmarks.setting import Setting
from benchmarks.slides import link_slides, write_slide
from benchmarks.timing import Cost, heading, row, timed, wsimil_command
from wsimil.demo.files import write_asap

_SLIDES, _TILES = 20, 500
_ENCODED_SHARE = 20  # only one slide in so many is encoded, which takes most of the time even so
_DEMO_SLIDES = 12
_STUDY = '[train]\nepochs = 3\nfolds = 2\n[grid]\nmodel = ["clam-sb", "dsmil"]'


@dataclass(frozen=True)
class _Call:
    name: str
    arguments: tuple[str, ...] = ()
    options: dict[str, object] = field(default_factory=dict)
    until: str | None = None

    def through_cli(self) -> Cost:
        flags = {f"--{name.replace('_', '-')}": value for name, value in self.options.items()}
        words = [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]
        return wsimil_command(self.name, *self.arguments, *words, until=self.until)

    def through_api(self) -> Cost:
        function = "import_features" if self.name == "import" else self.name
        call = f"result = wsimil.{function}(*{self.arguments}, **{self.options})"
        check = "assert not getattr(result, 'failed', None); print('RETURNED'.lower(), flush=True)"
        return timed(sys.executable, "-P", "-c", f"import wsimil; {call}; {check}", until="returned")


_CALLS = [
    _Call("tile", options={"work": "tiled"}),
    _Call("extract", options={"work": "few", "encoder": "timm:resnet18.a1_in1k", "device": "cpu"}),
    _Call("import", ("features",), {"encoder": "random"}),
    _Call("train", options={"cia": "random", "epochs": 3, "folds": 2, "name": "cia", "device": "cpu"}),
    _Call("evaluate", options={"perturb": True}),
    _Call("heatmap"),
    _Call("view", options={"port": 0}, until="http://"),
    _Call("predict", ("work/features/random",), {"device": "cpu"}),
    _Call("study", ("study.toml",), {"device": "cpu"}),
    _Call("compare", ("cia", "baseline"), {"perturb": True}),
    _Call("export", ("exported",), {"format": "trident"}),
    _Call("status"),
    _Call("doctor"),
]


def at_three_sizes(setting: Setting) -> None:
    sizes = [(_SLIDES, _TILES), (10 * _SLIDES, _TILES), (_SLIDES, 10 * _TILES)]
    costs = {}
    for slides, tiles in sizes:
        slide = write_slide(Path(f"{tiles}.tif").absolute(), "svs-40x", tiles, setting.seed)
        for way in ("cli", "api"):
            Path(way).mkdir()
            with chdir(way):
                _write_cohort(slide, slides, setting.seed)
                costs[slides, tiles, way] = list(_run(way))
            shutil.rmtree(way)
    heading("Command", *(f"{slides} slides of {tiles:,} tiles" for slides, tiles in sizes), "API's time to CLI's")
    for number, call in enumerate(_CALLS):
        cli, api = ([costs[*size, way][number] for size in sizes] for way in ("cli", "api"))
        row(f"`{call.name}`", *cli, f"{sum(cost.seconds for cost in api) / sum(cost.seconds for cost in cli):.2f}")
    heading("Command", "Cost")
    row("`--help`", wsimil_command("--help"))
    for slides in (_DEMO_SLIDES, 10 * _DEMO_SLIDES):
        row(f"`demo --slides {slides}`", wsimil_command("demo", slides, f"--slides={slides}"))


def _run(way: str) -> Iterator[Cost]:
    for call in _CALLS:
        if call.name == "compare":
            wsimil.train(epochs=1, folds=2, name="baseline", device="cpu")
        yield call.through_cli() if way == "cli" else call.through_api()


def _write_cohort(slide: Path, count: int, seed: int) -> None:
    slide_ids = link_slides([slide], count)
    wsimil.tile([f"slides/{name}.tif" for name in slide_ids[::_ENCODED_SHARE]], work="few")
    coords = dataset(Path("few/tiles/s0.h5"), "coords")
    write_bags(slide_ids, coords, seed)
    # One round lesion of a twentieth of the tissue, with as many vertices as the slide has tiles.
    turns = np.exp(2j * np.pi * np.arange(len(coords)) / len(coords)) * 512 * np.sqrt(len(coords) / 20 / np.pi)
    for slide_id in slide_ids[1::2]:
        write_asap(
            Path(f"annotations/{slide_id}.xml"), [coords[len(coords) // 4] + np.column_stack([turns.real, turns.imag])]
        )
    Path("study.toml").write_text(_STUDY)
