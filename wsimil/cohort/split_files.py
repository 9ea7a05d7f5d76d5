"""Reading splits that the user brings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from wsimil import camelyon16
from wsimil.cohort.labels import SIDES, SPLIT_COLUMNS, LabelTable, column_of_sides
from wsimil.errors import WsimilError, require
from wsimil.names import folded, name_key, slide_matcher
from wsimil.tables.cells import SPREADSHEET_EXTENSIONS
from wsimil.tables.table import SLIDE_COLUMNS, Table, read_table

Entries = list[tuple[str, str]]  # slide, side; both as typed


@dataclass(frozen=True)
class GivenFold:
    source: str  # for messages
    sides: dict[str, str]  # train, val or test, by slide id


def split_column(labels: LabelTable) -> list[GivenFold]:
    """The label table's own fixed split, if it has one."""
    entries = [(slide_id, row.split) for slide_id, row in labels.rows.items() if row.split]
    return [_given_fold(str(labels.path), entries, labels.rows)] if entries else []


def means_camelyon16(place: Path) -> bool:
    return str(place).lower() == "camelyon16" and not place.is_file() and not _split_files(place)


def camelyon16_split(slide_ids: Collection[str]) -> list[GivenFold]:
    return [GivenFold("Camelyon16's official split", camelyon16.official_split(slide_ids))]


def read_splits(place: Path, slide_ids: Collection[str]) -> list[GivenFold]:
    """The folds in a file, or in a folder's files."""
    if means_camelyon16(place):
        return camelyon16_split(slide_ids)
    paths = _split_files(place) if place.is_dir() else [place]
    folds = []
    for path in paths:
        by_fold = _entries_by_fold(read_table(path, (*SLIDE_COLUMNS, "train", "training"), slide_ids), slide_ids)
        for name in sorted(by_fold, key=_in_number_order):
            folds.append(_given_fold(f"{path}, fold {name}" if name else str(path), by_fold[name], slide_ids))
    require(any(fold.sides for fold in folds), f"{place} holds no split. Give --splits a table, or a folder of tables.")
    return folds


def _split_files(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("[!.~]*") if path.suffix.lower() in (".csv", ".tsv", *SPREADSHEET_EXTENSIONS)]
    # CLAM writes two summaries beside each split.
    paths = [path for path in paths if not path.stem.endswith(("_bool", "_descriptor"))]
    return sorted(paths, key=lambda path: _in_number_order(path.name))


def _entries_by_fold(table: Table, slide_ids: Collection[str]) -> dict[str, Entries]:
    keys = [name_key(name) for name in table.header]
    if (entries := _clam_entries(table, keys, slide_ids)) is not None:
        return {"": entries}
    slide = table.slide_column(slide_ids)
    rows = [row for row in table.rows if row[slide]]
    side, fold, repeat = table.find(*SPLIT_COLUMNS), table.find("fold"), table.find("repeat")
    numbered = [(index, key.removeprefix("fold")) for index, key in enumerate(keys) if re.fullmatch(r"fold\d+", key)]
    if side is None and fold is None and not numbered:
        side = column_of_sides(table)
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
    require(bool(numbered), f"{table.path} has no column named split or fold. Add one beside the slide ids.")
    return {name: [(row[slide], row[index]) for row in rows] for index, name in numbered}


def _clam_entries(table: Table, keys: list[str], slide_ids: Collection[str]) -> Entries | None:
    """CLAM's two layouts, with a column for each side; None for any other."""
    columns = [(index, key) for index, key in enumerate(keys) if key in SIDES]
    cells = [(row, folded(row[index]), index, side) for row in table.rows for index, side in columns if row[index]]
    if cells and {cell for _, cell, _, _ in cells} <= {"true", "false", "1", "0"}:  # splits_0_bool.csv
        slide = table.slide_column(slide_ids)
        return [(row[slide], side) for row, cell, _, side in cells if cell in ("true", "1")]
    if columns and table.find(*SLIDE_COLUMNS) is None:  # splits_0.csv: a list of slides under each side
        return [(row[index], side) for row, _, index, side in cells]
    return None


def _given_fold(source: str, entries: Iterable[tuple[str, str]], slide_ids: Collection[str]) -> GivenFold:
    sides: dict[str, str] = {}
    match = slide_matcher(slide_ids)
    for typed_id, typed_side in entries:
        if typed_side:
            slide_id, side = match(typed_id), SIDES.get(folded(typed_side))
            if side is None:
                raise WsimilError(f"{source} puts {slide_id} in the split {typed_side}. Use train, val or test.")
            if sides.setdefault(slide_id, side) != side:
                raise WsimilError(f"{source} puts {slide_id} in both {sides[slide_id]} and {side}. Keep it in one.")
    return GivenFold(source, sides)


def _in_number_order(name: str) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)
