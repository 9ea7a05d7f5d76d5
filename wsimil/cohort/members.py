"""The cohort: the slides that have both a label and features."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from wsimil import limits
from wsimil.cohort.labels import LabelTable
from wsimil.cohort.patients import find_patients
from wsimil.errors import counted, listing, require
from wsimil.names import folded
from wsimil.store.features import FeaturesHeader
from wsimil.store.tiles import TilesHeader

log = logging.getLogger(__name__)

Headers = Mapping[str, FeaturesHeader | TilesHeader]


@dataclass(frozen=True)
class Member:
    slide_id: str
    case_id: str
    label: int


@dataclass(frozen=True)
class Cohort:
    members: list[Member]  # in order of id, so that the table's row order decides nothing
    classes: list[str]
    sites: dict[str, str] = field(default_factory=dict)  # by patient; empty unless folds keep sites together


def build_cohort(table: LabelTable, bags: Headers, case_pattern: str | None) -> Cohort:
    tile_counts = {slide_id: header.count for slide_id, header in bags.items()}
    labelled = {slide_id: row.label for slide_id, row in sorted(table.rows.items()) if row.label}
    require(
        not labelled.keys().isdisjoint(tile_counts),
        f"No labelled slide of {table.path} has features. The table has {listing(labelled, 3) or 'no labels'}; "
        f"the features are of {listing(tile_counts, 3)}. Make the ids match the slides' file names.",
    )
    report_left_out("no features", [slide_id for slide_id in labelled if slide_id not in tile_counts])
    report_left_out("no label", [slide_id for slide_id in tile_counts if slide_id not in labelled])
    report_left_out("no tiles", [slide_id for slide_id in labelled if tile_counts.get(slide_id) == 0])
    labels = {slide_id: label for slide_id, label in labelled.items() if tile_counts.get(slide_id)}

    names: dict[str, str] = {}  # each class goes by its commonest spelling
    for spelling, _ in Counter(labels.values()).most_common():
        key = folded(spelling)
        names.setdefault(key, key if key.lstrip("-").isdigit() else spelling)
    keys = sorted(names)
    require(
        len(keys) >= 2,
        f"Training needs two classes, and the column {table.target} of {table.path} has "
        f"{listing(names.values()) or 'none'} among the slides with tiles. Check --target.",
    )
    require(
        len(keys) <= limits.CLASSES,
        f"The column {table.target} of {table.path} has over the limit of {limits.CLASSES:,} classes. Check --target.",
    )
    cases = find_patients(
        table, {slide_id: bags[slide_id].origin.slide_fingerprint for slide_id in labels}, case_pattern
    )
    members = [Member(slide_id, cases[slide_id], keys.index(folded(label))) for slide_id, label in labels.items()]
    return Cohort(members, [names[key] for key in keys])


def report_left_out(reason: str, slide_ids: Collection[str]) -> None:
    if slide_ids:
        log.warning("Left out, with %s: %s (%s).", reason, counted(len(slide_ids), "slide"), listing(slide_ids))
