"""One page with every slide's preview, on which those that deserve a look come first."""

from dataclasses import dataclass
from statistics import median
from urllib.parse import quote

from wsimil.errors import counted
from wsimil.pages.render import render
from wsimil.store.atomic import write_bytes
from wsimil.store.failures import read_failures
from wsimil.store.tiles import TilesHeader, read_tiles_header
from wsimil.store.work import Work, kept_headers

_FEW, _MANY = 0.1, 10  # times the cohort's median number of tiles
_MPP_SOURCES = {"objective": "its objective power", "option": "--slide-mpp"}


@dataclass(frozen=True)
class _Card:
    slide_id: str
    preview: str
    facts: str
    doubts: dict[str, float]  # each with its weight


def write_contact_sheet(work: Work) -> None:
    headers = kept_headers(read_tiles_header, work.tiles)
    failures = read_failures(work.tiles)
    usual = median([header.count for header in headers.values() if header.count] or [0])
    cards = [_Card(slide_id, "", "failed", {reason: 100}) for slide_id, reason in failures.items()]
    for slide_id, header in headers.items():
        if slide_id not in failures:
            preview = work.preview(slide_id)
            facts = f"{counted(header.count, 'tile')}, scanned at {header.geometry.level0_mpp:.3g} µm/px"
            link = quote(preview.relative_to(work.tiles).as_posix(), errors="surrogateescape") * preview.exists()
            cards.append(_Card(slide_id, link, facts, _doubts(header, usual)))
    cards.sort(key=lambda card: -sum(card.doubts.values()))
    summary = (
        f"{counted(len(cards), 'slide')}, of which the first {sum(bool(card.doubts) for card in cards)} need a look."
    )
    write_bytes(
        work.contact_sheet, render("contact_sheet.html", title="Tissue and tiles", summary=summary, cards=cards)
    )


def _doubts(header: TilesHeader, usual_count: float) -> dict[str, float]:
    geometry, source, shares = header.geometry, header.origin.mpp_source, header.origin.shares
    ink, untiled, filled, unread = (shares.get(name, 0) for name in ("ink", "untiled", "filled", "unread"))
    checks = [
        (header.count == 0, "No tissue was found.", 10),
        (0 < header.count < _FEW * usual_count, f"Few tiles: the median slide has {usual_count:,.0f}.", 3),
        (header.count > _MANY * usual_count, f"Many tiles: the median slide has {usual_count:,.0f}.", 2),
        (filled > 0.9, f"Tiles cover {filled:.0%} of the slide. Is glass among them?", 3),
        (untiled > 0.2, f"{untiled:.0%} of the stain is in pieces too small to keep.", 2 + untiled),
        (ink > 0.05, f"{ink:.0%} of the stain was left out as ink or a dark edge.", 1 + ink),
        (unread > 0, "Part of the slide is damaged.", 4),
        (source in _MPP_SOURCES, f"Its pixel size comes from {_MPP_SOURCES.get(source)}.", 0.5),
        (geometry.patch_size_level0 < geometry.tile_size, "Its tiles are upsampled.", 0.5),
    ]
    return {text: weight for applies, text, weight in checks if applies}
