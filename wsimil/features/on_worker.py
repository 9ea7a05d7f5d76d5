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
_under_way: list[str] = []
_turn = threading.Condition()


def extract_on_worker(extraction: Extraction, tiled: TiledSlides, slide_id: str, advance: Advance) -> int:
    def is_loaded() -> bool:
        return bool(_kept) and _kept[0].extraction == extraction

    with _turn:
        # Another command's slides end first: two encoders need not fit at once, and torch.fx disturbs other threads.
        _turn.wait_for(lambda: is_loaded() or not _under_way)
        if not is_loaded():
            _kept.clear()
            _kept.append(_load(extraction))
        _under_way.append(slide_id)
    try:
        return _kept[0].extract(tiled, slide_id, advance)
    finally:
        with _turn:
            _under_way.remove(slide_id)
            _turn.notify_all()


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
