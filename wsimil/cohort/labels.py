"""Reading the label table."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from wsimil import camelyon16
from wsimil.errors import WsimilError, listing, require
from wsimil.names import folded, name_key, slide_matcher
from wsimil.tables.table import SLIDE_COLUMNS, Table, read_table

# In order of preference: Camelyon16's reference.csv has the label under `type`, and lesion sizes under `class`.
_LABEL_COLUMNS = ("label", "labels", "target", "type", "class", "diagnosis")
# `case_id`, `Patient No.` and `bcr_patient_barcode`, but not `patient_age`. Missing one would split its patients.
_PERSON = "(case|patient|subject|participant|donor)"
_CASE_COLUMN = re.compile(
    rf"{_PERSON}s?|.*{_PERSON}.*(ids?|identifier|no|nr|num|number|name|code|key)|(p|pt|pat)id|mrn"
)
SPLIT_COLUMNS = ("split", "splits", "set", "subset", "partition")
SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TUMOUR_OR_NOT = {"normal", "tumor"}
# `P17` and `100234`, but no age, measurement or date.
_LIKE_AN_ID = re.compile(r"(?=.*[a-z])(?=.*\d)(?!\d{4}-\d\d-\d\d)\S+|\d{5,}")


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
    case_hint: str = ""  # a column that is not named as patients are, and yet looks like them
    is_camelyon16_reference: bool = False


def read_labels(
    path: Path, slide_ids: Collection[str], target: str | None, case_column: str | None, site_column: str | None = None
) -> LabelTable:
    require(path.exists(), f"{path} does not exist. Pass --labels with a table of slide_id and label.")
    table = _with_a_row_per_slide(read_table(path, (*SLIDE_COLUMNS, "train"), slide_ids))
    slide, match = table.slide_column(slide_ids), slide_matcher(slide_ids)
    series = {camelyon16.series_of(match(row[slide])) for row in table.rows if row[slide]}
    # The older reference.csv has no header, and lists the test slides only.
    is_older = not table.has_header and series == {"test"} and {folded(row[1]) for row in table.rows} <= _TUMOUR_OR_NOT
    is_newer = None not in series and {"image", "type", "class"} <= set(map(name_key, table.header))

    case = table.need([case_column], "Check --case-column.") if case_column else _case_column(table)
    split = table.find(*SPLIT_COLUMNS) if table.has_header else column_of_sides(table)
    site = table.need([site_column], "Check --site-column.") if site_column else None
    taken = {slide, case, split, site}
    label = table.need([target], "Check --target.") if target else 1 if is_older else _label_column(table, taken)

    rows = _rows_by_slide(table, slide, match, (label, case, split, site))
    if is_older and label == 1:
        named = {key: camelyon16.series_of(key) or "" for key in slide_ids}
        rows |= {key: LabelRow(name.title(), "", "", "") for key, name in named.items() if name in _TUMOUR_OR_NOT}
    hints = (name for n, name in enumerate(table.header) if n not in {*taken, label} and _looks_like_patients(table, n))
    return LabelTable(path, table.header[label], rows, case is not None, next(hints, ""), is_older or is_newer)


def read_cases(path: Path, slide_ids: Collection[str], case_column: str | None) -> dict[str, str]:
    """Only the slides' patients. `case_column` is used if the table has it."""
    table, match = read_table(path, slide_ids=slide_ids), slide_matcher(slide_ids)
    slide, named = table.slide_column(slide_ids), table.find(*filter(None, [case_column]))
    case = _case_column(table) if named is None else named
    if case is None:
        raise WsimilError(f"{path} has no column of patients. Name it case_id.")
    return {match(row[slide]): row[case] for row in table.rows if row[case]}


def _rows_by_slide(
    table: Table, slide: int, match: Callable[[str], str], columns: Sequence[int | None]
) -> dict[str, LabelRow]:
    """`columns` are those of a `LabelRow`. A slide's rows may fill each other's blanks, but not disagree."""
    rows: dict[str, LabelRow] = {}
    for line, cells in zip(table.lines, table.rows, strict=True):
        if not cells[slide]:
            continue
        slide_id = match(cells[slide])
        texts = ["" if column is None else cells[column] for column in columns]
        earlier = vars(rows.get(slide_id, LabelRow(*texts))).values()
        for before, now in zip(earlier, texts, strict=True):
            if before and now and folded(before) != folded(now):
                raise WsimilError(
                    f"{table.path}, row {line}: {slide_id} is {now} here and {before} above. Keep one row."
                )
        rows[slide_id] = LabelRow(*(before or now for before, now in zip(earlier, texts, strict=True)))
    return rows


def _with_a_row_per_slide(table: Table) -> Table:
    """TransMIL's tables have a list of slides and a list of labels for each side of the split."""
    lists = {side: (table.find(side), table.find(f"{side}_label")) for side in ("train", "val", "test")}
    if table.find(*SLIDE_COLUMNS) is not None or lists["train"][0] is None:
        return table
    require(lists["train"][1] is not None, f"{table.path} holds a split, and no labels. Pass it as --splits.")
    columns = [
        (side, slide, label) for side, (slide, label) in lists.items() if slide is not None and label is not None
    ]
    rows = [[row[slide], row[label], side] for row in table.rows for side, slide, label in columns]
    return Table(table.path, ["slide_id", "label", "split"], rows, [line for line in table.lines for _ in columns])


def column_of_sides(table: Table) -> int | None:
    """The one column that says nothing but train, val and test, whatever its name."""
    values = ({folded(cell) for cell in cells if cell} for cells in zip(*table.rows, strict=True))
    columns = [column for column, found in enumerate(values) if found and found <= SIDES.keys()]
    return columns[0] if len(columns) == 1 else None


def _label_column(table: Table, taken: set[int | None]) -> int:
    named = table.find(*_LABEL_COLUMNS)
    if named is not None:
        return named
    others = [
        index
        for index, name in enumerate(table.header)
        if name and index not in taken and not re.fullmatch(r"fold\d*", name_key(name))
    ]
    require(bool(others), f"{table.path} has no column of labels. Add one named label.")
    names = listing(table.header[index] for index in others)
    lack = "column named label" if table.has_header else "header, so its columns go by their numbers"
    require(len(others) == 1, f"{table.path} has no {lack}. Choose one of {names} with --target.")
    return others[0]


def _case_column(table: Table) -> int | None:
    found = [index for index, name in enumerate(table.header) if _CASE_COLUMN.fullmatch(name_key(name))]
    # Where a case is one operation and a patient may have several, the column with fewer values is the safe one.
    return min(found, key=lambda index: len({row[index] for row in table.rows}), default=None)


def _looks_like_patients(table: Table, column: int) -> bool:
    """Many different values, some of which repeat. Under a heading they must also look like ids."""
    values = [folded(row[column]) for row in table.rows]
    is_id = all(values) and (not table.has_header or all(map(_LIKE_AN_ID.fullmatch, values)))
    return is_id and max(len(values) / 5, 3) <= len(set(values)) < len(values)
