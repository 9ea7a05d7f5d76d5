"""The `tile` stage."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from wsimil.errors import WsimilError, differences, listing, require, require_choice
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_MPP_TOLERANCE, DEFAULT_SLIDES, DEFAULT_WORK, MPP_AT_1X, PRESETS, Tiling
from wsimil.slides.discovery import find_slides
from wsimil.slides.resolution import parse_given_mpp
from wsimil.slides.tiler import Tiler
from wsimil.store.fingerprint import slide_fingerprint
from wsimil.store.hdf5 import if_readable
from wsimil.store.tiles import TilesHeader, read_tiles_header
from wsimil.store.work import PathLike, Work, slide_files


def tile(
    slides: PathLike | Iterable[PathLike] = DEFAULT_SLIDES,
    *,
    work: PathLike = DEFAULT_WORK,
    size: int = Tiling.size,
    magnification: float | None = None,
    mpp: float | None = None,
    overlap: int = Tiling.overlap,
    slide_mpp: float | PathLike | None = None,
    mpp_tolerance: float | None = None,
    allow_upsampling: bool = False,
    preset: str | None = None,
    saturation: int | None = None,
    min_area: float | None = None,
    min_tissue: float | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Report:
    """Find the tissue on each slide and write its tile coordinates. The arguments are those of `wsimil tile`."""
    tiling = Tiling(size, _target_mpp(magnification, mpp), overlap)
    tolerance = DEFAULT_MPP_TOLERANCE if mpp_tolerance is None else mpp_tolerance
    require(0 <= tolerance <= 0.5, f"--mpp-tolerance must be from 0 to 0.5, not {tolerance}.")
    asked = _asked_segmentation(preset, saturation=saturation, min_area_mm2=min_area, min_tissue=min_tissue)
    segmentation = replace(PRESETS["default"], **asked)
    paths = find_slides(map(Path, [slides] if isinstance(slides, str | os.PathLike) else slides))
    folder = Work(work)
    tiler = Tiler(folder, tiling, segmentation, parse_given_mpp(slide_mpp, paths), tolerance, allow_upsampling)

    headers = {slide_id: if_readable(read_tiles_header, path) for slide_id, path in slide_files(folder.tiles).items()}
    kept = {
        slide_id: header for slide_id, header in headers.items() if header and not (overwrite and slide_id in paths)
    }
    _require_one_tiling(folder, tiling, kept)

    def job(slide_id: str, path: Path) -> SlideJob:
        header = kept.get(slide_id)
        finished = header is not None and _is_tiled_from(header, path)
        if header and finished and (changes := _changes(slide_id, header, tiler, asked, mpp_tolerance is not None)):
            # An empty result is nothing to lose, and other settings are how one retries it.
            require(
                header.count == 0,
                f"{slide_id} is already tiled with {changes}. Pass --overwrite to redo it, "
                "name only the slides that are to be tiled, or choose another --work.",
            )
            finished = False
        return SlideJob(slide_id, lambda _: tiler.tile(slide_id, path), finished)

    return run_slides("tile", [job(*item) for item in paths.items()], folder.tiles, worker_count(workers))


def _target_mpp(magnification: float | None, mpp: float | None) -> float:
    if magnification is None:
        return Tiling.mpp if mpp is None else float(mpp)
    require(mpp is None, "Give --magnification or --mpp, not both.")
    require(magnification > 0, f"--magnification must be above 0, not {magnification:g}.")
    return MPP_AT_1X / magnification


def _asked_segmentation(preset: str | None, **overrides: float | None) -> dict[str, Any]:
    """Only the settings that the user named: the others may rightly differ from slide to slide."""
    if preset is not None:
        require_choice("--preset", preset, PRESETS)
    named = {name: value for name, value in overrides.items() if value is not None}
    return (asdict(PRESETS[preset]) if preset else {}) | named


def _require_one_tiling(folder: Work, tiling: Tiling, kept: dict[str, TilesHeader]) -> None:
    others = [slide_id for slide_id, header in kept.items() if header.geometry.tiling != tiling]
    if others:
        changes = differences(asdict(kept[others[0]].geometry.tiling), asdict(tiling))
        raise WsimilError(
            f"{folder.tiles} holds tiles with {changes} ({listing(others, 3)}), and a work folder holds one tiling. "
            "Choose another --work, or redo all of its slides with --overwrite."
        )


def _is_tiled_from(header: TilesHeader, path: Path) -> bool:
    try:
        return header.origin.slide_fingerprint == slide_fingerprint(path)
    except OSError:
        return False  # the slide's own job reports it


def _changes(slide_id: str, header: TilesHeader, tiler: Tiler, asked: dict[str, Any], tolerance_named: bool) -> str:
    """How a finished slide differs from what this call asks of it."""
    mpp = header.geometry.level0_mpp
    stored = header.origin.segmentation | {"slide mpp": mpp, "level-0 tile size": header.geometry.patch_size_level0}
    wanted = dict(asked)
    fallback = tiler.given_mpp.fallback if header.origin.mpp_source == "option" else None
    if given := tiler.given_mpp.by_slide.get(slide_id, fallback):
        wanted["slide mpp"] = given
    if tolerance_named:
        wanted["level-0 tile size"] = tiler.side_level0(mpp)
    return differences(stored, wanted)
