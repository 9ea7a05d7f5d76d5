"""A slide's pixel size, and what to read for a tile at the requested scale."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.names import slide_matcher
from wsimil.settings import MPP_AT_1X, Tiling
from wsimil.slides.formats.contract import SlideFacts
from wsimil.tables.table import read_table

log = logging.getLogger(__name__)

# TIFF writers fill in screen resolutions such as 72 dpi (352.8 um/px). No slide scanner is outside this range.
_SENSIBLE_MPP = (0.1, 2.0)
# Downsamples are ratios of rounded sizes: 3.9998 and 64.08 mean 4 and 64.
_LEVEL_TOLERANCE = 1.02
_SQUARE_TOLERANCE = 0.05


@dataclass(frozen=True)
class GivenMpp:
    """The user's pixel sizes: a table that overrides its slides' own, or one value for slides that have none."""

    by_slide: dict[str, float]
    fallback: float | None = None


def parse_given_mpp(given: object, slide_ids: Collection[str]) -> GivenMpp:
    """Read --slide-mpp, which is absent, a number, or the path of a table."""
    if given is None:
        return GivenMpp({})
    if not Path(str(given)).is_file():
        return GivenMpp({}, _typed_mpp(str(given), "--slide-mpp takes a table of slide_id and mpp, or one number"))
    table = read_table(Path(str(given)), slide_ids=slide_ids)
    slide_column = table.slide_column(slide_ids)
    mpp_column = 1 - slide_column
    if table.has_header or len(table.header) != 2:
        mpp_column = table.need(("mpp", "slide_mpp", "mpp_x"), "Name the column of pixel sizes mpp.")
    by_slide: dict[str, float] = {}
    match, unmatched = slide_matcher(slide_ids), []
    for line, row in zip(table.lines, table.rows, strict=True):
        slide_id = match(row[slide_column])
        if slide_id not in slide_ids:
            unmatched.append(row[slide_column] or f"row {line}")
        elif row[mpp_column]:
            mpp = _typed_mpp(row[mpp_column], f"{given}, row {line}")
            require(by_slide.setdefault(slide_id, mpp) == mpp, f"{given} gives {slide_id} two pixel sizes. Keep one.")
    if unmatched:
        log.warning("%s has rows for none of these slides, which are not used: %s.", given, listing(unmatched))
    return GivenMpp(by_slide)


def level0_mpp(path: Path, slide_id: str, facts: SlideFacts, given: GivenMpp) -> tuple[float, str]:
    """A slide's micrometres per level-0 pixel, and where that value came from."""
    if slide_id in given.by_slide:
        return given.by_slide[slide_id], "table"
    (stated, down), objective = facts.mpp, facts.objective_power
    by_objective = MPP_AT_1X / objective if objective and objective > 0 else None
    if stated and _is_sensible(stated):
        require(
            abs((down or stated) / stated - 1) <= _SQUARE_TOLERANCE,
            f"{path} has pixels of {stated:.4g} by {down or 0:.4g} um, which are not square. "
            "Resample it, or give its true size in a --slide-mpp table.",
        )
        if by_objective and abs(math.log2(stated / by_objective)) > 0.5:
            log.warning("%s states both %gx and %g um/px. The pixel size is used.", path, objective, stated)
        return stated, "slide"
    if by_objective and _is_sensible(by_objective):
        log.warning("%s has no pixel size. Its %gx objective is taken as %g um/px.", path, objective, by_objective)
        return by_objective, "objective"
    if given.fallback:
        return given.fallback, "option"
    problem = "has no pixel size" if stated is None else f"states a senseless pixel size ({stated:.4g} um/px)"
    raise WsimilError(f"{path} {problem}. Pass --slide-mpp 0.25 if it was scanned at 40x, or 0.5 if at 20x.")


def tile_downsample(slide_mpp: float, tiling: Tiling, tolerance: float) -> float:
    """Level-0 pixels per tile pixel: a power of two where that is near enough, which needs no resampling."""
    exact = tiling.mpp / slide_mpp
    powers = (2 ** max(rounded(math.log2(exact)), 0) for rounded in (math.floor, math.ceil))
    nearest = min(powers, key=lambda power: abs(power / exact - 1))
    return nearest if abs(nearest / exact - 1) <= tolerance + 1e-9 else exact


def best_level(downsamples: Sequence[float], wanted: float) -> int:
    """The coarsest level that still has the wanted detail."""
    return max((level for level, found in enumerate(downsamples) if found <= wanted * _LEVEL_TOLERANCE), default=0)


def _is_sensible(mpp: float) -> bool:
    return _SENSIBLE_MPP[0] <= mpp <= _SENSIBLE_MPP[1]


def _typed_mpp(text: str, where: str) -> float:
    try:
        mpp = float(text.replace(",", "."))
    except ValueError:
        mpp = math.nan
    # Wider than a scanner's range, for exported images; narrow enough to catch a magnification typed by mistake.
    require(0.05 <= mpp < 10, f"{where}: {text} is not a pixel size. Give um/px, such as 0.25 for 40x.")
    return mpp
