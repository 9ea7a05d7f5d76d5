"""Keeping each hospital's patients together, so that a model cannot pass its test by recognising a stain."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wsimil.cohort.labels import LabelTable
from wsimil.cohort.members import Cohort, Member
from wsimil.cohort.patients import by_pattern
from wsimil.errors import counted, listing, require
from wsimil.names import folded


def with_sites(cohort: Cohort, table: LabelTable, pattern: str | None) -> Cohort:
    """Each patient's site, from the pattern or else the table. One filled cell per patient is enough."""
    slide_ids = [member.slide_id for member in cohort.members]
    by_slide = by_pattern(slide_ids, pattern, "--site-pattern") if pattern else {}
    named: dict[str, set[str]] = defaultdict(set)
    for member in cohort.members:
        named[member.case_id] |= {folded(by_slide.get(member.slide_id, table.rows[member.slide_id].site))} - {""}
    for problem, cases in (
        ("no site", [case for case, sites in named.items() if not sites]),
        ("several sites", [case for case, sites in named.items() if len(sites) > 1]),
    ):
        require(not cases, f"{table.path} has patients with {problem}: {listing(cases)}. Give each patient one.")
    return replace(cohort, sites={case: sites.pop() for case, sites in named.items()})


def deal_sites(cohort: Cohort, folds: int, rng: np.random.Generator) -> list[set[str]]:
    """Each fold's test patients. Large sites go first, each to the fold that has least of that site's classes."""
    names = sorted(set(cohort.sites.values()))
    require(
        len(names) >= folds,
        f"The cohort has {counted(len(names), 'site')} ({listing(names)}), too few for {folds} folds. Lower --folds.",
    )
    shares = np.zeros((len(names), len(cohort.classes)))
    for member in cohort.members:
        shares[names.index(cohort.sites[member.case_id]), member.label] += 1
    shares /= shares.sum(0)

    held, fold_of = np.zeros((folds, len(cohort.classes))), {}
    # The order is only roughly by size, so that each repeat has other folds.
    for site in np.argsort(-shares.sum(1) * rng.uniform(0.5, 1, len(names))):
        fold = fold_of[names[site]] = np.lexsort((held.sum(1), held @ shares[site]))[0]
        held[fold] += shares[site]
    return [{case for case, site in cohort.sites.items() if fold_of[site] == fold} for fold in range(folds)]


def refuse_shared_sites(cohort: Cohort, test: Sequence[Member], rest: Sequence[Member], source: str) -> None:
    if cohort.sites:
        tested, seen = ({cohort.sites[member.case_id] for member in side} for side in (test, rest))
        require(
            tested.isdisjoint(seen),
            f"{source} tests on sites that it also trains or validates on ({listing(sorted(tested & seen))}). "
            "Keep each site on one side, or leave out --site-column and --site-pattern.",
        )
