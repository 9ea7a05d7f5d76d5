"""The `tile` stage."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsimil.errors import WsimilError, differences, listing, require, require_choice
from wsimil.resources import worker_count
from wsimil.runner import Report, SlideJob, run_slides
from wsimil.settings import DEFAULT_MPP_TOLERANCE, DEFAULT_SLIDES, DEFAULT_WORK, MPP_AT_1X, PRESETS, Tiling
from wsimil.shards import Shard
from wsimil.slides.contact_sheet import write_contact_sheet
from wsimil.slides.discovery import find_slides
from wsimil.slides.parts import slide_fingerprint
from wsimil.slides.resolution import parse_given_mpp
from wsimil.slides.tiler import Tiler
from wsimil.store.jobs import in_turn, working_in
from wsimil.store.tiles import TilesHeader, read_tiles_header
from wsimil.store.work import PathLike, Work, as_paths, kept_headers
from wsimil.workers.connect import connect

if TYPE_CHECKING:
    from wsimil.slides.regions import Regions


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
    keep_ink: bool = False,
    regions: PathLike | None = None,
    groups: Mapping[str, str] | None = None,
    workers: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Report:
    """Find the tissue on each slide and write its tile coordinates. The arguments are those of `wsimil tile`."""
    tiling = Tiling(size, _target_mpp(magnification, mpp), overlap)
    tolerance = DEFAULT_MPP_TOLERANCE if mpp_tolerance is None else mpp_tolerance
    require(0 <= tolerance <= 0.5, f"--mpp-tolerance must be from 0 to 0.5, not {tolerance}.")
    asked = _asked_segmentation(
        preset, saturation=saturation, min_area_mm2=min_area, min_tissue=min_tissue, keep_ink=keep_ink or None
    )
    require(
        regions is None or asked.keys() <= {"min_tissue"},
        "--regions takes the place of segmentation. Leave out --preset, --saturation, --min-area and --keep-ink.",
    )
    require(regions is not None or not groups, "--group does nothing without --regions. Add it.")
    own, threads, places = Shard.parse(shard), worker_count(workers), as_paths(slides)
    if scheduler:  # its workers have other working directories
        work, regions, places = (
            Path(work).absolute(),
            regions and Path(regions).absolute(),
            [*map(Path.absolute, places)],
        )
    folder = Work(work)
    paths = find_slides(places, [*folder.folders, *([Path(regions)] if regions else [])])
    tiler = Tiler(
        folder,
        tiling,
        segmentation=replace(PRESETS["default"], **asked),
        given_mpp=parse_given_mpp(slide_mpp, paths),
        mpp_tolerance=tolerance,
        allow_upsampling=allow_upsampling,
        regions=None if regions is None else _regions(Path(regions), paths, groups),
    )
    with working_in(folder.tiles, (tiling, asked, tolerance, allow_upsampling, str(slide_mpp), str(regions), groups)):
        jobs = _jobs(tiler, paths, own, asked, mpp_tolerance is not None, overwrite)
        with connect(scheduler, folder.tiles) if scheduler else nullcontext(threads) as doers:
            report = run_slides("tile", jobs, folder.tiles, doers)
        with in_turn(folder.tiles, "contact-sheet"):  # so that the last one written has every job's slides
            write_contact_sheet(folder)
    return report


def _regions(place: Path, slides: dict[str, Path], groups: Mapping[str, str] | None) -> Regions:
    from wsimil.slides.regions import Regions  # with shapely, which segmentation need not wait for

    return Regions(place, slides, groups)


def _jobs(
    tiler: Tiler, paths: dict[str, Path], own: Shard, asked: dict[str, Any], tolerance_named: bool, overwrite: bool
) -> list[SlideJob]:
    folder = tiler.work
    kept = kept_headers(read_tiles_header, folder.tiles, paths if overwrite else ())
    _require_one_tiling(folder, tiler.tiling, kept)

    def job(slide_id: str, path: Path) -> SlideJob:
        header = kept.get(slide_id)
        finished = header is not None and is_tiled_from(header, path)
        if header and finished and (changes := _changes(slide_id, header, tiler, asked, tolerance_named)):
            # An empty result is nothing to lose, and other settings are how one retries it.
            require(
                header.count == 0,
                f"{slide_id} is already tiled with {changes}. Pass --overwrite to redo it, "
                "name only the slides that are to be tiled, or choose another --work.",
            )
            finished = False
        return SlideJob(slide_id, partial(tiler.tile, slide_id, path), finished, source=path)

    return [job(slide_id, path) for slide_id, path in paths.items() if slide_id in own]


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


def is_tiled_from(header: TilesHeader, path: Path) -> bool:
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
    if tiler.regions and slide_id in tiler.regions.slide_ids:
        wanted["regions"] = tiler.regions.fingerprint(slide_id)
    if tolerance_named:
        wanted["level-0 tile size"] = tiler.side_level0(mpp)
    return differences(stored, wanted)
