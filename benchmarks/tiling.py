"""A slide of Camelyon16's size: its tiling beside CLAM's, its heatmap, and the report on a cohort of such slides."""

from pathlib import Path

import h5py

import wsimil
from benchmarks.bags import dataset, tiles_in, write_bags
from benchmarks.setting import Setting
from benchmarks.slides import link_slides
from benchmarks.timing import heading, in_turns, row, timed, wsimil_command

_FOLDER = 10
_COHORT = 400


def beside_clam(setting: Setting) -> None:
    link_slides([setting.large], _FOLDER)
    own = wsimil_command("tile")
    heading(f"{_FOLDER} slides", "Tiles", "Time and memory", "wsimil is")
    row("wsimil", f"{tiles_in(Path('work/tiles')):,}", own, "")
    if setting.clam:
        with h5py.File("work/tiles/s0.h5") as file:
            level, size = (file["coords"].attrs[name] for name in ("patch_level", "patch_size"))
        # The tcga preset, because CLAM's default drops small pieces of tissue.
        options = (
            f"--patch_level {level} --patch_size {size} --step_size {size} --preset tcga.csv --seg --patch --stitch"
        )
        folders = ("--source", Path("slides").absolute(), "--save_dir", Path("clam").absolute())
        cost = timed(setting.peer_python, "create_patches_fp.py", *folders, *options.split(), cwd=setting.clam)
        row("CLAM", f"{tiles_in(Path('clam/patches')):,}", cost, f"{cost.seconds / own.seconds:.1f}x")


def pictures(setting: Setting) -> None:
    """The scores are noise, which a picture compresses worst."""
    coords = dataset(next(wsimil.tile(setting.large, work="one").folder.glob("*.h5")), "coords")
    write_bags(link_slides([setting.large], _COHORT), coords, setting.seed, width=16)
    wsimil.import_features("features", encoder="random")
    run = wsimil.train(epochs=1, folds=2, device="cpu")
    tiling, drawing = in_turns(
        lambda: wsimil_command("tile", setting.large, "--work=one", "--overwrite").seconds,
        lambda: wsimil_command("heatmap", "s0").seconds,
        rounds=5,
    )
    heading(f"Slides of {len(coords):,} tiles", "Cost")
    row("`tile`, one slide", f"{tiling:.2f} s")
    row("`heatmap`, one slide", f"{drawing:.2f} s: {drawing / tiling:.1f}x `tile`")
    cost = wsimil_command("evaluate", "--perturb")
    size = (run.folder / "report.html").stat().st_size
    row(f"`evaluate --perturb`, {_COHORT} slides", f"{cost}; a report of {size / 1e6:.0f} MB")
