"""A heatmap's whole picture: the slide beside its scores, with a legend, a scale bar and the strongest tiles."""

import math
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wsimil.metrics.arrays import ranking
from wsimil.slides.slide import Slide
from wsimil.slides.views import read_view
from wsimil.visuals.colours import AGAINST, ATTENDED, BARE_TILE, FOR, over
from wsimil.visuals.panels import Frame, heat_panel, with_outlines
from wsimil.visuals.scored import ScoredSlide

_WIDTH, _GAP = 1720, 20
_HEAD, _LEGEND, _STRIP = 84, 64, 190  # heights
_BESIDE, _ABOVE, _ALONE = (830, 1000), (1680, 560), (1680, 1000)  # a panel's room
_TOP_TILES, _TILE_SIDE, _TILE_STEP = 6, 130, 140
_BAR_WIDTH = 520
_INK, _SOFT = (29, 35, 41), (91, 102, 112)

Colour = tuple[int, int, int]
Pick = tuple[str, Colour, np.ndarray]  # a heading, and the tiles' rows


def heatmap_picture(scored: ScoredSlide, slide: Slide | None) -> Image.Image:
    """Without the slide, it shows the scores alone."""
    beside, above = (Frame.around(scored, room) for room in (_BESIDE, _ABOVE))
    frame = min(beside, above, key=lambda each: each.downsample) if slide else Frame.around(scored, _ALONE)
    tissue = read_view(slide, frame.corner, frame.size, frame.downsample) if slide else None
    panels = [panel for panel in (tissue, heat_panel(scored, frame, tissue)) if panel is not None]
    (width, height), step = frame.size, (0, frame.size[1] + _GAP) if frame is above else (_WIDTH // 2 - _GAP // 2, 0)
    left = (_WIDTH - width - step[0] * (len(panels) - 1)) // 2
    corners = [(left + n * step[0], _HEAD + n * step[1]) for n in range(len(panels))]
    bottom = corners[-1][1] + height + _GAP // 2

    picture = Image.new("RGB", (_WIDTH, bottom + _LEGEND + _STRIP * bool(slide)), "white")
    pen = ImageDraw.Draw(picture)
    _write(pen, (_GAP, 14), f"{scored.slide.slide_id}: {scored.title}", 26, _INK)
    _write(pen, (_GAP, 50), scored.verdict)
    for corner, panel in zip(corners, panels, strict=True):
        picture.paste(Image.fromarray(with_outlines(panel, frame, scored.tumour)), corner)
    _draw_legend(picture, scored, frame, bottom)
    if slide:
        for number, pick in enumerate(_strongest(scored)):
            _draw_tiles(picture, scored, slide, pick, (_GAP + number * (_WIDTH // 2 - _GAP // 2), bottom + _LEGEND))
            _mark_tiles(pen, frame.place(scored.coords[pick[2]] + scored.side / 2) + corners[0], pick[1])
    return picture


def _strongest(scored: ScoredSlide) -> list[Pick]:
    values, name = scored.values, scored.class_name
    highest, lowest = ranking(values)[:_TOP_TILES], ranking(-values)[:_TOP_TILES]
    if scored.scale.is_signed:
        return [
            (f"Most for {name}", FOR, highest[values[highest] > 0]),
            (f"Most against {name}", AGAINST, lowest[values[lowest] < 0]),
        ]
    return [("Most attention", ATTENDED, highest), ("Least attention", _SOFT, lowest)]


def _draw_tiles(picture: Image.Image, scored: ScoredSlide, slide: Slide, pick: Pick, corner: tuple[int, int]) -> None:
    (heading, colour, rows), (left, top), pen = pick, corner, ImageDraw.Draw(picture)
    _write(pen, corner, heading if len(rows) else f"{heading}: no tile", 17, colour)
    for number, row in enumerate(rows):
        x, y = left + number * _TILE_STEP, top + 26
        pixels = read_view(slide, tuple(scored.coords[row].tolist()), (_TILE_SIDE,) * 2, scored.side / _TILE_SIDE)
        picture.paste(Image.fromarray(pixels), (x, y))
        _write(pen, (x, y + _TILE_SIDE + 4), f"{number + 1}:  {scored.values[row]:+.3g}", 15)


def _mark_tiles(pen: ImageDraw.ImageDraw, centres: np.ndarray, colour: Colour) -> None:
    for number, (x, y) in reversed(list(enumerate(centres.tolist(), 1))):
        pen.circle((x, y), 9, colour, "white")
        pen.text((x, y), str(number), "white", _font(13), "mm")


def _draw_legend(picture: Image.Image, scored: ScoredSlide, frame: Frame, top: int) -> None:
    pen, left = ImageDraw.Draw(picture), (_WIDTH - _BAR_WIDTH) // 2
    picture.paste(Image.fromarray(over(BARE_TILE, scored.scale.palette)[None]).resize((_BAR_WIDTH, 16)), (left, top))
    low, high = scored.scale.ends(scored.class_name)
    _write(pen, (left - 10, top - 1), low, anchor="ra", room=380)
    _write(pen, (left + _BAR_WIDTH + 10, top - 1), high, room=380)
    _write(pen, (_WIDTH // 2, top + 22), "one scale for all of this model's slides", 14, anchor="ma")
    if scored.tumour is not None and not scored.tumour.is_empty:
        pen.line((_WIDTH - 156, top + 9, _WIDTH - 122, top + 9), "black", 3)
        _write(pen, (_WIDTH - _GAP, top - 1), "annotation", anchor="ra")

    per_pixel = frame.downsample * (scored.slide.level0_mpp or 1)
    power = 10 ** math.floor(math.log10(180 * per_pixel))
    length = max(step * power for step in (1, 2, 5) if step * power <= 180 * per_pixel)
    in_units = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    pen.rectangle((_GAP, top + 4, _GAP + round(length / per_pixel) - 1, top + 9), _INK)
    _write(pen, (_GAP, top + 14), in_units if scored.slide.level0_mpp else f"{length:,g} level-0 px")


def _write(
    pen: ImageDraw.ImageDraw,
    place: tuple[int, int],
    text: str,
    size: int = 17,
    colour: Colour = _SOFT,
    anchor: str = "la",
    room: int = _WIDTH - 2 * _GAP,
) -> None:
    """On one line, and smaller if it would not fit."""
    text = " ".join(text.split())
    fitting = min(size, max(int(size * room / max(_font(size).getlength(text), 1)), 6))
    pen.text(place, text, colour, _font(fitting), anchor)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # matplotlib's font has most alphabets. It is found without loading matplotlib, which takes longer than a heatmap.
    package = Path(find_spec("matplotlib").origin).parent  # type: ignore[union-attr, arg-type]
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size, layout_engine=ImageFont.Layout.BASIC)
