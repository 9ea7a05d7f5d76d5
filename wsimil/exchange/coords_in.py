"""Importing coordinates as tile files, ready for `extract`."""

from dataclasses import asdict

import numpy as np

from wsimil.errors import differences, require
from wsimil.exchange.finding import Files
from wsimil.exchange.placing import Placer
from wsimil.exchange.reading import read_incoming
from wsimil.names import require_utf8_id
from wsimil.progress import Advance
from wsimil.runner import SlideJob
from wsimil.settings import Tiling
from wsimil.slides.contact_sheet import write_contact_sheet
from wsimil.slides.overview import read_overview
from wsimil.slides.parts import slide_fingerprint
from wsimil.slides.preview import preview_downsample, preview_jpeg
from wsimil.slides.slide import Slide
from wsimil.slides.stage import is_tiled_from
from wsimil.store.atomic import write_bytes
from wsimil.store.tiles import TilesOrigin, read_coords, read_tiles_header, write_tiles
from wsimil.store.work import Work, kept_headers, slide_file


class CoordsImport:
    def __init__(self, work: Work, sources: dict[str, Files], placer: Placer, overwrite: bool) -> None:
        require(placer.slides is not None, "Coordinates need their slides. Give --slides a folder that has them all.")
        self._work, self._sources, self._placer = work, sources, placer
        self._kept = kept_headers(read_tiles_header, work.tiles, sources if overwrite else ())
        self._tilings: list[Tiling] = [header.geometry.tiling for header in self._kept.values()]  # the first counts

    def jobs(self) -> list[SlideJob]:
        def job(slide_id: str) -> SlideJob:
            stored, slide = self._kept.get(slide_id), (self._placer.slides or {}).get(slide_id)
            is_same = stored and stored.origin.segmentation == self._segmentation(slide_id)
            finished = bool(stored and slide and is_same and is_tiled_from(stored, slide))
            return SlideJob(
                slide_id, lambda advance: self._copy(slide_id, advance), finished, source=self._sources[slide_id].main
            )

        return list(map(job, self._sources))

    def report(self) -> None:
        write_contact_sheet(self._work)

    def _segmentation(self, slide_id: str) -> dict[str, str]:
        return {"imported": self._placer.fingerprint(slide_id, self._sources[slide_id])}

    def _copy(self, slide_id: str, advance: Advance) -> int:
        require_utf8_id(slide_id, self._sources[slide_id].main)
        incoming, path = read_incoming(self._sources[slide_id], with_features=False), self._placer.slide(slide_id)
        with Slide(path) as slide:
            placed = self._placer.place_on(slide_id, incoming, slide)
            coords, geometry = placed.coords, placed.geometry
            assert coords is not None
            # A guess that is wrong would be encoded, and not only miscount some tiles' edges.
            require(not placed.side_is_guess, f"{incoming.source} does not state its tiles' size. Pass --tile-side.")
            if incoming.tool == "stamp":  # whose order is chance, and would have the reader keep the slide in memory
                coords = coords[np.lexsort(coords.T)]
            self._require_room(slide_id, coords, geometry.tiling)
            overview = read_overview(slide, preview_downsample(slide.size), lambda: advance(0))
        write_bytes(self._work.preview(slide_id), preview_jpeg(overview, [], coords, geometry.patch_size_level0))
        in_full, from_work = self._work.slide_paths(path)
        origin = TilesOrigin(
            in_full, from_work, slide_fingerprint(path), placed.mpp_source, self._segmentation(slide_id)
        )
        write_tiles(slide_file(self._work.tiles, slide_id), coords, geometry, origin, [])
        return len(coords)

    def _require_room(self, slide_id: str, coords: np.ndarray, tiling: Tiling) -> None:
        self._tilings.append(tiling)
        changes = differences(asdict(tiling), asdict(self._tilings[0]))
        require(
            not changes,
            f"{self._sources[slide_id].main} has tiles with {changes} as the others have, and a work folder holds one "
            "tiling. Tile that slide again at the same scale, or choose another --work.",
        )
        target = slide_file(self._work.tiles, slide_id)
        require(
            slide_id not in self._kept or np.array_equal(read_coords(target), coords),
            f"{target} holds other tiles. Pass --overwrite to replace them, or choose another --work.",
        )
