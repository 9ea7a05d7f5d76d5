"""Bags: what a model is given at once. A whole bag is a slide or a patient; sampled bags are parts of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wsimil.cohort.members import Member
from wsimil.errors import listing, require


@dataclass(frozen=True)
class Bag:
    name: str  # the slide's id, or the patient's
    case_id: str
    label: int
    slide_ids: tuple[str, ...]


def whole_bags(members: Sequence[Member], by_patient: bool) -> list[Bag]:
    groups = defaultdict(list)
    for member in members:
        groups[member.case_id if by_patient else member.slide_id].append(member)
    mixed = [name for name, group in groups.items() if len({member.label for member in group}) > 1]
    require(
        not mixed,
        f"--patient-bags needs one label per patient, and the slides of {listing(mixed)} differ. "
        "Give every slide its patient's label.",
    )
    return [
        Bag(name, group[0].case_id, group[0].label, tuple(member.slide_id for member in group))
        for name, group in groups.items()
    ]


def deal(count: int, size: int, seed: int = 0) -> np.ndarray:
    """`count` tiles, shuffled into the fewest bags of `size`, (bags, size). The last is filled up from the start.

    Each bag's tiles are in their first order, which matters to TransMIL.
    """
    shuffled = np.random.default_rng(seed).permutation(count)
    return np.sort(np.resize(shuffled, (-(-count // size), size)))
