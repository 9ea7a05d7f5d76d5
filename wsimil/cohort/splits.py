"""Folds, in which a patient is on one side only."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wsimil.cohort.members import Cohort, Member
from wsimil.cohort.sites import deal_sites, refuse_shared_sites
from wsimil.cohort.split_files import GivenFold
from wsimil.errors import WsimilError, counted, listing, require

VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Fold:
    repeat: int
    number: int
    train: list[Member]
    val: list[Member]
    test: list[Member]

    def placed(self) -> Iterator[tuple[str, Member]]:
        for side, members in (("train", self.train), ("val", self.val), ("test", self.test)):
            yield from ((side, member) for member in members)


def cross_validation(cohort: Cohort, folds: int, repeat: int, seed: int) -> list[Fold]:
    """Stratified folds of whole patients, and of whole sites where the cohort has them."""
    for label, name in enumerate(cohort.classes):
        patients = len({member.case_id for member in cohort.members if member.label == label})
        require(
            patients >= folds,
            f"The class {name} has {counted(patients, 'patient')}, too few for {folds} folds. "
            "Lower --folds, or blank that label in the table.",
        )
    rng = np.random.default_rng([seed, repeat])
    result = []
    for number, tested in enumerate((deal_sites if cohort.sites else _deal_patients)(cohort, folds, rng)):
        test, rest = _take(cohort.members, tested)
        val, train = _hold_out_validation(rest, rng)
        result.append(_trainable(Fold(repeat, number, train, val, test), cohort.classes, f"Fold {number}"))
    return result


def given_folds(cohort: Cohort, given: Sequence[GivenFold], repeat: int, seed: int) -> list[Fold]:
    """The user's folds, checked for leaks, with validation patients drawn from training where none are given."""
    rng = np.random.default_rng([seed, repeat])
    result = []
    for number, fold in enumerate(given):
        train, val, test = (
            [member for member in cohort.members if fold.sides.get(member.slide_id) == side]
            for side in ("train", "val", "test")
        )
        sides_of_case = Counter(case for side in (train, val, test) for case in {member.case_id for member in side})
        if leaked := sorted(case for case, sides in sides_of_case.items() if sides > 1):
            raise WsimilError(
                f"{fold.source} leaks: it has {counted(len(leaked), 'patient')} on more than one side "
                f"({listing(leaked, 20)}). Keep each patient's slides in one of train, val and test."
            )
        refuse_shared_sites(cohort, test, train + val, fold.source)
        require(bool(test), f"{fold.source} has no test slide with a label and features. Mark some slides as test.")
        if not val:
            val, train = _hold_out_validation(train, rng)
        result.append(_trainable(Fold(repeat, number, train, val, test), cohort.classes, fold.source))
    return result


def _deal_patients(cohort: Cohort, folds: int, rng: np.random.Generator) -> list[set[str]]:
    """Like cards, one class after another, so that folds differ by at most one patient, in all and per class."""
    deck = [case for stratum in _shuffled_strata(cohort.members, rng) for case in stratum]
    return [set(deck[number::folds]) for number in range(folds)]


def _shuffled_strata(members: Sequence[Member], rng: np.random.Generator) -> list[list[str]]:
    """Patients by class. One with slides of several classes goes with the rarest, which most needs spreading."""
    slides_of_class = Counter(member.label for member in members)
    commonest_first = sorted(members, key=lambda member: (-slides_of_class[member.label], member.label))
    strata = defaultdict(list)
    for case, label in sorted({member.case_id: member.label for member in commonest_first}.items()):
        strata[label].append(case)
    return [[cases[index] for index in rng.permutation(len(cases))] for _, cases in sorted(strata.items())]


def _hold_out_validation(members: Sequence[Member], rng: np.random.Generator) -> tuple[list[Member], list[Member]]:
    chosen = set()
    for stratum in _shuffled_strata(members, rng):
        count = max(round(VALIDATION_SHARE * len(stratum)), 1)
        chosen.update(stratum[: min(count, len(stratum) - 1)])
    return _take(members, chosen)


def _take(members: Sequence[Member], cases: set[str]) -> tuple[list[Member], list[Member]]:
    """These patients' slides, and the rest."""
    return [m for m in members if m.case_id in cases], [m for m in members if m.case_id not in cases]


def _trainable(fold: Fold, classes: Sequence[str], source: str) -> Fold:
    present = {member.label for member in fold.train}
    absent = [name for label, name in enumerate(classes) if label not in present]
    require(
        not absent, f"{source} has no training slide of the class {listing(absent)}. Add some, or blank that label."
    )
    require(bool(fold.val), f"{source} has too few training patients to set any aside for validation. Add patients.")
    return fold
