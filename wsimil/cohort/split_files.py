"""Reading splits that the user brings."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

from wsimil.cohort.labels import SPLIT_COLUMNS, LabelTable
from wsimil.errors import WsimilError, require
from wsimil.names import folded, match_slide_id
from wsimil.tables import SLIDE_COLUMNS, Table, column_key, read_table

_SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

Entries = list[tuple[str, str]]  # slide, side; both as typed


@dataclass(frozen=True)
class GivenFold:
    source: str  # for messages
    sides: dict[str, str]  # train, val or test, by slide id


def split_column(labels: LabelTable) -> list[GivenFold]:
    """The label table's own fixed split, if it has one."""
    entries = [(slide_id, row.split) for slide_id, row in labels.rows.items() if row.split]
    return [_given_fold(str(labels.path), entries, labels.rows)] if entries else []


def read_splits(place: Path, slide_ids: Container[str]) -> list[GivenFold]:
    """The folds in a file, or in a folder's files."""
    paths = _split_files(place) if place.is_dir() else [place]
    folds = []
    for path in paths:
        by_fold = _entries_by_fold(read_table(path, (*SLIDE_COLUMNS, "train")))
        for name in sorted(by_fold, key=_in_number_order):
            folds.append(_given_fold(f"{path}, fold {name}" if name else str(path), by_fold[name], slide_ids))
    require(bool(folds), f"{place} holds no split. Give --splits a table, or a folder of tables.")
    return folds


def _split_files(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("[!.~]*") if path.suffix.lower() in (".csv", ".tsv", ".xlsx")]
    # CLAM writes two summaries beside each split.
    paths = [path for path in paths if not path.stem.endswith(("_bool", "_descriptor"))]
    return sorted(paths, key=lambda path: _in_number_order(path.name))


def _entries_by_fold(table: Table) -> dict[str, Entries]:
    slide = table.find(*SLIDE_COLUMNS)
    keys = [column_key(name) for name in table.header]
    if slide is None:  # CLAM's layout: a list of slides under each side
        columns = [(index, key) for index, key in enumerate(keys) if key in _SIDES]
        return {"": [(row[index], side) for row in table.rows for index, side in columns if row[index]]}
    rows = [row for row in table.rows if row[slide]]
    side, fold, repeat = table.find(*SPLIT_COLUMNS), table.find("fold"), table.find("repeat")
    if side is not None:  # wsimil's own layout, with or without folds
        by_fold = defaultdict(list)
        for row in rows:
            name = "/".join(folded(row[column]) for column in (repeat, fold) if column is not None)
            by_fold[name].append((row[slide], row[side]))
        return by_fold
    if fold is not None:  # each slide's test fold
        tested = [(row[slide], folded(row[fold])) for row in rows if row[fold]]
        names = {name for _, name in tested}
        return {name: [(typed, "test" if own == name else "train") for typed, own in tested] for name in names}
    columns = [(index, key.removeprefix("fold")) for index, key in enumerate(keys) if re.fullmatch(r"fold\d+", key)]
    require(bool(columns), f"{table.path} has no column named split or fold. Add one beside the slide ids.")
    return {name: [(row[slide], row[index]) for row in rows] for index, name in columns}


def _given_fold(source: str, entries: Iterable[tuple[str, str]], slide_ids: Container[str]) -> GivenFold:
    sides: dict[str, str] = {}
    for typed_id, typed_side in entries:
        if typed_side:
            slide_id, side = match_slide_id(typed_id, slide_ids), _SIDES.get(folded(typed_side))
            if side is None:
                raise WsimilError(f"{source} puts {slide_id} in the split {typed_side}. Use train, val or test.")
            if sides.setdefault(slide_id, side) != side:
                raise WsimilError(f"{source} puts {slide_id} in both {sides[slide_id]} and {side}. Keep it in one.")
    return GivenFold(source, sides)


def _in_number_order(name: str) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)
