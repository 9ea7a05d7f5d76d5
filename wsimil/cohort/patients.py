"""Whose slide each slide is. A mistake here puts one patient on both sides of a split."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from wsimil.cohort.labels import LabelTable
from wsimil.errors import WsimilError, listing, require
from wsimil.names import folded

log = logging.getLogger(__name__)

# TCGA, CPTAC and Camelyon17.
_PUBLIC_IDS = re.compile(r"^(TCGA-\w{2}-\w{4}|C3[LN]-\d{5}|patient_\d+(?=_node_))", re.IGNORECASE)


def find_patients(table: LabelTable, slide_fingerprints: Mapping[str, str], pattern: str | None) -> dict[str, str]:
    """Each slide's patient: from the user's pattern, else the table, else the slide's id."""
    slide_ids = list(slide_fingerprints)
    public = {slide_id: public_case(slide_id) for slide_id in slide_ids}
    if pattern is not None:
        cases = by_pattern(slide_ids, pattern, "--case-pattern")
    else:
        cases = {slide_id: table.rows[slide_id].case_id or public[slide_id] for slide_id in slide_ids}
        if unknown := [slide_id for slide_id, case in cases.items() if not case]:
            require(not table.has_cases, f"{table.path} gives no patient for {listing(unknown)}. Fill in those cells.")
            require(
                not table.case_hint,
                f"{table.path} has no case_id column, and its column {table.case_hint} looks like patients. "
                f"Pass --case-column '{table.case_hint}'; if each slide is its own patient, pass --case-pattern '.+'.",
            )
            _refuse_hints_of_shared_patients(table, unknown)
            log.info("%s has no case_id column, so %d slides count as one patient each.", table.path, len(unknown))
            cases |= {slide_id: slide_id for slide_id in unknown}
    spelling: dict[str, str] = {}
    cases = {slide_id: spelling.setdefault(folded(case), case) for slide_id, case in cases.items()}
    if pattern is not None:
        return cases
    # Tables for CLAM often repeat the slide's id as its case.
    return _joined(_joined(cases, slide_fingerprints, "are copies of one file"), public, "have one patient's id")


def _joined(cases: dict[str, str], marks: Mapping[str, str], reason: str) -> dict[str, str]:
    """Patients who have slides with the same mark become one."""
    merged_into: dict[str, str] = {}

    def final(case: str) -> str:
        while case in merged_into:
            case = merged_into[case]
        return case

    firsts: dict[str, str] = {}
    pairs = []
    for slide_id, case in cases.items():
        first = firsts.setdefault(folded(marks[slide_id]), slide_id)
        if marks[slide_id] and final(case) != final(cases[first]):
            merged_into[final(case)] = final(cases[first])
            pairs.append(f"{first} and {slide_id}")
    if pairs:
        log.warning("These slides %s, and so count as one patient's: %s.", reason, listing(pairs, 3))
    return {slide_id: final(case) for slide_id, case in cases.items()}


def public_case(slide_id: str) -> str:
    found = _PUBLIC_IDS.match(slide_id)
    return found[1] if found else ""


def by_pattern(slide_ids: Sequence[str], pattern: str, option: str) -> dict[str, str]:
    """The pattern's first group, or all that it matches, in each slide's id."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise WsimilError(f"{option} {pattern} is not a regular expression ({error}).") from error
    matches = {slide_id: compiled.search(slide_id) for slide_id in slide_ids}
    found = {slide_id: match[min(compiled.groups, 1)] if match else "" for slide_id, match in matches.items()}
    unmatched = [slide_id for slide_id, text in found.items() if not text]
    require(not unmatched, f"{option} {pattern} finds nothing in {listing(unmatched)}. Widen it.")
    return found


def _refuse_hints_of_shared_patients(table: LabelTable, slide_ids: Sequence[str]) -> None:
    # Two or three shared words (tumor, normal, test) name classes or sets; many name patients.
    ways: list[tuple[Callable[[str], str], int]] = [(partial(_through_number, count=n), 2) for n in (1, 2, 3, 4)]
    ways.append((lambda slide_id: re.sub(r"[\W_][^\W_]*$", "", slide_id), 5))
    for stem_of, fewest_stems in ways:
        by_stem = defaultdict(list)
        for slide_id in slide_ids:
            by_stem[stem_of(slide_id).casefold()].append(slide_id)
        shared = next((slides for slides in by_stem.values() if len(slides) > 1), None)
        if shared and len(by_stem) >= fewest_stems:
            raise WsimilError(
                f"{table.path} has no case_id column, and ids such as {shared[0]} and {shared[1]} look like one "
                "patient's. Add the column, or pass --case-pattern REGEX; if each slide is its own patient, "
                "pass --case-pattern '.+'."
            )


def _through_number(slide_id: str, count: int) -> str:
    """`P17_A` up to the end of its first number is `P17`."""
    ends = [number.end() for number in re.finditer(r"\d+", slide_id)]
    return slide_id[: ends[count - 1]] if len(ends) >= count else slide_id
