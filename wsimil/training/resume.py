"""Which folds of a run are finished, and whether they were trained as is asked now."""

from collections.abc import Mapping

from wsimil.errors import WsimilError, differences
from wsimil.store.models import ModelOrigin
from wsimil.store.runs import read_finished_fold
from wsimil.store.work import FoldFolder, RunFolder


def folds_to_keep(run: RunFolder, planned: Mapping[FoldFolder, ModelOrigin]) -> set[FoldFolder]:
    """The folds that need no training. New features make a fold stale; any other difference is refused."""
    finished = set()
    for place in run.existing_folds():
        if found := read_finished_fold(place):
            wanted = planned.get(place)
            if changes := _changes(found.origin, wanted) if wanted else "more folds or repeats":
                raise WsimilError(
                    f"{run.path} was trained with {changes}. Choose another --name, or pass --overwrite to replace it."
                )
            if found.origin == wanted:
                finished.add(place)
    return finished


def _changes(stored: ModelOrigin, wanted: ModelOrigin) -> str:
    def settings(origin: ModelOrigin) -> dict[str, object]:
        start = {"first weights": origin.feature_set["weights_hash"]} if origin.recipe["finetune"] else {}
        return origin.recipe | start | {"classes": origin.classes, "positive class": origin.classes[origin.positive]}

    if stored.feature_set["encoder"] != wanted.feature_set["encoder"]:
        return f"features from {stored.feature_set['encoder']}"
    if changes := differences(settings(stored), settings(wanted)):
        return changes
    if stored.split_fingerprint != wanted.split_fingerprint:
        return "other splits, which follow from the slides, their labels, --splits and --folds"
    return "other labels or patients" if stored.labels_fingerprint != wanted.labels_fingerprint else ""
