"""Feature files, held against those that the run was trained on."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wsimil.cohort.feature_set import describe_features, mismatch
from wsimil.errors import WsimilError, explain, require
from wsimil.exchange.finding import Files
from wsimil.exchange.placing import Placer
from wsimil.exchange.reading import Incoming, read_incoming
from wsimil.names import require_utf8_id
from wsimil.prediction.inputs import NewSlide, NewSlides
from wsimil.store.features import read_feature_coords, read_features, read_features_header
from wsimil.store.fingerprint import fingerprint
from wsimil.store.runs import FinishedFold

log = logging.getLogger(__name__)


def from_feature_files(sources: Mapping[str, Files], fold: FinishedFold, placer: Placer) -> NewSlides:
    """A file that cannot be read fails alone. One from another encoder or scale stops everything."""
    require(not fold.origin.recipe["finetune"], "A fine-tuned run makes its own features. Give it the slides.")
    new = NewSlides()
    # Only the last file is kept: a cohort must never be all in memory, and a heatmap follows its prediction.
    read = lru_cache(maxsize=1)(partial(read_incoming, with_features=True))
    for slide_id, files in sources.items():
        try:
            require_utf8_id(slide_id, files.main)
            if _is_own(files.main):
                add_own_file(new, slide_id, files.main, fold)
            else:
                _add_foreign_file(new, slide_id, partial(read, files), fold, placer)
        except _OtherFeaturesError:
            raise
        except (WsimilError, OSError) as error:
            new.failed[slide_id] = explain(error)
            log.error("%s: %s", slide_id, new.failed[slide_id])
    return new


class _OtherFeaturesError(WsimilError):
    pass


def _is_own(path: Path) -> bool:
    try:
        return bool(read_features_header(path))
    except WsimilError:
        return False


def add_own_file(new: NewSlides, slide_id: str, path: Path, fold: FinishedFold) -> None:
    header = read_features_header(path)
    if not header.count:
        new.empty.append(slide_id)
        return
    origin = header.origin
    _require_match(path, describe_features(origin.encoder, origin.weights_hash, header.width, header.geometry), fold)
    coords, features = partial(read_feature_coords, path), lambda _: torch.from_numpy(read_features(path))
    new.ready[slide_id] = NewSlide(origin.slide_fingerprint, header.geometry, coords, features, origin.is_imported)


def _add_foreign_file(
    new: NewSlides, slide_id: str, read: Callable[[], Incoming], fold: FinishedFold, placer: Placer
) -> None:
    incoming = read()
    features = np.asarray(incoming.features)
    if not len(features):
        new.empty.append(slide_id)
        return
    geometry, name = placer.place(slide_id, incoming).geometry, fold.origin.feature_set["encoder"]
    _require_match(incoming.source, describe_features(name, incoming.weights_hash, features.shape[1], geometry), fold)
    new.ready[slide_id] = NewSlide(
        fingerprint(features),
        geometry,
        lambda: placer.place(slide_id, read()).coords,
        lambda _: torch.from_numpy(read().features),
        is_imported=True,
    )


def _require_match(path: Path, description: dict[str, Any], fold: FinishedFold) -> None:
    if changes := mismatch(description, fold.origin.feature_set):
        raise _OtherFeaturesError(
            f"{path} is not like the features that the run was trained on: it has {changes}. "
            "Give the slide itself, or features that were made in the same way."
        )
