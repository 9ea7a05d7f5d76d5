"""Importing features."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from wsimil.errors import WsimilError, counted, listing, require
from wsimil.exchange.finding import Files
from wsimil.exchange.placing import Placer
from wsimil.exchange.reading import read_incoming
from wsimil.names import require_utf8_id
from wsimil.runner import SlideJob
from wsimil.store.features import FeaturesOrigin, read_features_header, write_features
from wsimil.store.fingerprint import fingerprint
from wsimil.store.work import kept_headers, slide_file

log = logging.getLogger(__name__)


class FeaturesImport:
    def __init__(self, target: Path, sources: dict[str, Files], placer: Placer, overwrite: bool) -> None:
        self._target, self._sources, self._placer = target, sources, placer
        self._kept = kept_headers(read_features_header, target, sources if overwrite else ())
        extracted = sorted(key for key, header in self._kept.items() if not header.origin.is_imported)
        require(
            not extracted,
            f"{target} holds features that wsimil extracted ({listing(extracted, 3)}), which imported ones cannot be "
            "told to match. Choose another --encoder name.",
        )
        self._guessed_sides: list[int] = []
        self._unplaced: list[str] = []

    def jobs(self) -> list[SlideJob]:
        def job(slide_id: str) -> SlideJob:
            stored = self._kept.get(slide_id)
            finished = bool(stored and stored.origin.tiles_fingerprint == self._fingerprint(slide_id))
            return SlideJob(slide_id, lambda _: self._copy(slide_id), finished, source=self._sources[slide_id].main)

        jobs = list(map(job, self._sources))
        self._require_same_set(job.slide_id for job in jobs if job.slide_id in self._kept and not job.finished)
        return jobs

    def report(self) -> None:
        if sides := Counter(filter(None, self._guessed_sides)):
            log.warning(
                "CLAM's feature files state no tile size, so the step of each grid is taken for it: %s level-0 pixels. "
                "If the tiles overlap, import again with --patches or --tile-side. Only localisation needs it.",
                listing(side for side, _ in sides.most_common()),
            )
        if self._unplaced:
            log.warning(
                "STAMP's coordinates are in micrometres, so %s came without them. "
                "For localisation, import again with --slides or --slide-mpp.",
                counted(len(self._unplaced), "slide"),
            )

    def _require_same_set(self, changed: Iterable[str]) -> None:
        """Another encoder's set differs in its first slide, and none of its slides may join those that are here."""
        for slide_id in changed:
            try:
                features = read_incoming(self._sources[slide_id], with_features=True).features
            except WsimilError, OSError:
                continue  # its own job reports it
            assert features is not None
            self._require_same_features(slide_id, fingerprint(features))
            return

    def _require_same_features(self, slide_id: str, content: str) -> None:
        require(
            slide_id not in self._kept or self._kept[slide_id].origin.slide_fingerprint == content,
            f"{slide_file(self._target, slide_id)} holds other features than {self._sources[slide_id].main}. "
            "Choose another --encoder name, or pass --overwrite to replace them.",
        )

    def _fingerprint(self, slide_id: str) -> str:
        return self._placer.fingerprint(slide_id, self._sources[slide_id])

    def _copy(self, slide_id: str) -> int:
        require_utf8_id(slide_id, self._sources[slide_id].main)
        incoming, before = read_incoming(self._sources[slide_id], with_features=True), self._kept.get(slide_id)
        path, features = slide_file(self._target, slide_id), incoming.features
        assert features is not None
        content = fingerprint(features)
        self._require_same_features(slide_id, content)
        placed = self._placer.place(slide_id, incoming)
        if before and before.geometry.patch_size_level0 and placed.coords is None:
            return before.count  # the same features are there already, and with their coordinates
        origin = FeaturesOrigin(
            self._target.name, incoming.weights_hash, content, self._fingerprint(slide_id), incoming.tool
        )
        count, width = features.shape
        batches = [features] if count else []
        write_features(path, batches, width, features.dtype.name, count, placed.coords, placed.geometry, origin)
        if placed.side_is_guess:
            self._guessed_sides.append(placed.geometry.patch_size_level0)
        if placed.coords is None and incoming.coords is not None:
            self._unplaced.append(slide_id)
        return count
