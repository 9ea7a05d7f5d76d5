"""Extraction in a worker process, which loads the encoder for its first slide and keeps it."""

import threading

from wsimil.errors import WsimilError, require
from wsimil.features.encoders import encoder_spec
from wsimil.features.extractor import Extraction, Extractor
from wsimil.features.loading import load_encoder
from wsimil.features.tiled import TiledSlides
from wsimil.progress import Advance
from wsimil.workers.contract import WorkersError

_kept: list[Extractor] = []  # the latest only, since a cluster outlives a command
_loading = threading.Lock()


def extract_on_worker(extraction: Extraction, tiled: TiledSlides, slide_id: str, advance: Advance) -> int:
    with _loading:
        if not _kept or _kept[0].extraction != extraction:
            _kept.clear()  # first, so that two encoders need not fit at once
            _kept.append(_load(extraction))
        extractor = _kept[0]
    return extractor.extract(tiled, slide_id, advance)


def _load(extraction: Extraction) -> Extractor:
    try:
        encoder = load_encoder(encoder_spec(extraction.encoder), extraction.weights)
        require(
            encoder.weights_hash == extraction.weights_hash,
            f"It has other weights of {extraction.encoder} than this machine. Give --weights a shared file.",
        )
        return Extractor(encoder, extraction)
    except WsimilError as error:
        raise WorkersError(f"A worker cannot start. {error}") from error
