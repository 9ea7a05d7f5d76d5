"""Reading the label table."""

import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.names import folded, match_slide_id
from wsimil.tables import SLIDE_COLUMNS, Table, column_key, read_table

# In order of preference: Camelyon16's reference.csv has the label under `type`, and lesion sizes under `class`.
_LABEL_COLUMNS = ("label", "labels", "target", "type", "class", "diagnosis")
# `case_id`, `Patient No.` and `bcr_patient_barcode`, but not `patient_age`. Missing one would split its patients.
_PERSON = "(case|patient|subject|participant|donor)"
_CASE_COLUMN = re.compile(
    rf"{_PERSON}s?|.*{_PERSON}.*(ids?|identifier|no|nr|num|number|name|code|key)|(p|pt|pat)id|mrn"
)
SPLIT_COLUMNS = ("split", "splits", "set", "subset", "partition")


@dataclass(frozen=True)
class LabelRow:
    """What the table says of one slide. A cell that is blank, or a column that is absent, gives empty text."""

    label: str
    case_id: str
    split: str
    site: str


@dataclass(frozen=True)
class LabelTable:
    path: Path
    target: str
    rows: dict[str, LabelRow]
    has_cases: bool


def read_labels(
    path: Path, slide_ids: Container[str], target: str | None, case_column: str | None, site_column: str | None = None
) -> LabelTable:
    require(path.exists(), f"{path} does not exist. Pass --labels with a table of slide_id and label.")
    table = read_table(path)
    slide = table.need(SLIDE_COLUMNS, "Name the column of slides slide_id.")
    case = table.need([case_column], "Check --case-column.") if case_column else _case_column(table)
    split = table.find(*SPLIT_COLUMNS)
    site = table.need([site_column], "Check --site-column.") if site_column else None
    label = table.need([target], "Check --target.") if target else _label_column(table, {slide, case, split, site})

    rows: dict[str, LabelRow] = {}
    for line, cells in zip(table.lines, table.rows, strict=True):
        if cells[slide]:
            slide_id = match_slide_id(cells[slide], slide_ids)
            texts = ["" if column is None else cells[column] for column in (label, case, split, site)]
            earlier = vars(rows.get(slide_id, LabelRow(*texts))).values()
            for before, now in zip(earlier, texts, strict=True):
                if before and now and folded(before) != folded(now):
                    raise WsimilError(f"{path}, row {line}: {slide_id} is {now} here and {before} above. Keep one row.")
            rows[slide_id] = LabelRow(*(before or now for before, now in zip(earlier, texts, strict=True)))
    return LabelTable(path, table.header[label], rows, case is not None)


def _label_column(table: Table, taken: set[int | None]) -> int:
    named = table.find(*_LABEL_COLUMNS)
    if named is not None:
        return named
    others = [index for index, name in enumerate(table.header) if name and index not in taken]
    require(bool(others), f"{table.path} has no column of labels. Add one named label.")
    names = listing(table.header[index] for index in others)
    require(len(others) == 1, f"{table.path} has no column named label. Choose one of {names} with --target.")
    return others[0]


def _case_column(table: Table) -> int | None:
    found = [index for index, name in enumerate(table.header) if _CASE_COLUMN.fullmatch(column_key(name))]
    # Where a case is one operation and a patient may have several, the column with fewer values is the safe one.
    return min(found, key=lambda index: len({row[index] for row in table.rows}), default=None)
