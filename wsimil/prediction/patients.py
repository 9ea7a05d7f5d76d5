"""Which of a run's models may judge a slide: none that has seen its patient."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wsimil.cohort.labels import read_cases
from wsimil.cohort.patients import by_pattern, public_case
from wsimil.errors import WsimilError
from wsimil.names import folded, slide_matcher
from wsimil.settings import DEFAULT_LABELS
from wsimil.store.runs import FinishedFold, read_split_rows
from wsimil.store.work import FoldFolder, PathLike, RunFolder


class KnownPatients:
    """A slide is a known patient's by its id, by its content, by a table, or by the patient in its id."""

    def __init__(
        self, run: RunFolder, folds: Sequence[FinishedFold], slide_ids: Collection[str], labels: PathLike | None
    ) -> None:
        self._folds, self._pattern = folds, folds[0].outcome.inputs["case_pattern"]
        self._case_of: dict[str, str] = {}
        self._sides: dict[str, dict[FoldFolder, str]] = defaultdict(dict)
        for slide_id, case_id, place, side in read_split_rows(run):
            self._case_of[slide_id], self._sides[case_id][place] = case_id, side
        self._match = slide_matcher(self._case_of)
        self._by_content = {mark: key for fold in folds for key, mark in fold.outcome.slide_fingerprints.items()}
        self._tabled = _read_cases(labels, [*slide_ids, *self._case_of], folds[0].outcome.inputs["case_column"])
        self._by_name = {
            name: case for key, case in self._case_of.items() for name in (folded(case), *self._names(key))
        }

    def patient(self, slide_id: str, fingerprint: str) -> str:
        """For bags of whole patients."""
        return min(self._cases(slide_id, fingerprint) or self._names(slide_id)[:1] or [slide_id])

    def models(self, slides: Mapping[str, str]) -> tuple[list[FinishedFold], bool]:
        """For a bag's slides and their fingerprints; and whether those models have seen the patient after all."""
        cases = {case for slide_id, fingerprint in slides.items() for case in self._cases(slide_id, fingerprint)}
        held_out = [fold for fold in self._folds if all(self._sides[case].get(fold.folder) == "test" for case in cases)]
        return held_out or list(self._folds), not held_out

    def _cases(self, slide_id: str, fingerprint: str) -> set[str]:
        same_slides = (self._match(slide_id), self._by_content.get(fingerprint))
        by_slide = {self._case_of[key] for key in same_slides if key in self._case_of}
        return by_slide | {self._by_name[name] for name in self._names(slide_id) if name in self._by_name}

    def _names(self, slide_id: str) -> list[str]:
        names = [self._tabled.get(slide_id, ""), public_case(slide_id)]
        with suppress(WsimilError):  # a new slide need not follow the cohort's pattern
            names += by_pattern([slide_id], self._pattern, "").values() if self._pattern else ()
        return [folded(name) for name in names if name]


def _read_cases(labels: PathLike | None, slide_ids: Collection[str], column: str | None) -> dict[str, str]:
    if labels is not None:
        return read_cases(Path(labels), slide_ids, column)
    with suppress(WsimilError):  # nobody asked for this table, so it may be absent, or of something else
        return read_cases(Path(DEFAULT_LABELS), slide_ids, column)
    return {}
