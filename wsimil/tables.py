"""Tables as people save them (CSV, TSV, Excel), with every cell kept as text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from wsimil.errors import WsimilError, listing, require

# In order of preference, as `column_key` spells them.
SLIDE_COLUMNS = ("slideid", "slide", "slidename", "filename", "file", "imageid", "image", "imagename", "wsi", "id")

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_BYTES = 100_000_000
# Terminal colour codes, NUL padding and zero-width marks: they come along when text is pasted, and nobody sees them.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\u200e\u200f\ufeff]")
# What a spreadsheet would run. Leading quotes count too, so that escaping can be undone exactly.
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+(?:\.\d+)?$))")


def column_key(name: str) -> str:
    """`Slide ID`, `slide_id` and `slideId` are one column name."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]  # each as wide as the header
    lines: list[int]  # where each row stands in the file

    def find(self, *keys: str) -> int | None:
        """The column of the first of these names that the table has."""
        for key in keys:
            found = [index for index, name in enumerate(self.header) if name and column_key(name) == column_key(key)]
            if len(found) > 1:
                raise WsimilError(f"{self.path} has {len(found)} columns named {self.header[found[0]]}. Rename one.")
            if found:
                return found[0]
        return None

    def need(self, keys: Sequence[str], fix: str) -> int:
        index = self.find(*keys)
        if index is None:
            names = listing(filter(None, self.header))
            raise WsimilError(f"{self.path} has no column named {keys[0]}, only {names}. {fix}")
        return index


def read_table(path: Path, header_keys: Collection[str] = SLIDE_COLUMNS) -> Table:
    """Read the table whose header is the first row that holds one of `header_keys`; titles above it are skipped."""
    require(path.is_file(), f"{path} does not exist, or is not a file. Check the path.")
    require(path.stat().st_size <= _MAX_BYTES, f"{path} is over 100 MB, too large for a table. Check the path.")
    readings = _sheets(path) if path.suffix.lower() in _SPREADSHEETS else _delimited_readings(path)
    for reading in readings:
        for start, row in enumerate(reading):
            if any(column_key(cell) in header_keys for cell in row) and sum(bool(cell.strip()) for cell in row) > 1:
                return _table(path, reading, start)
    raise WsimilError(
        f"{path} has no header row with a slide_id column and at least one more. "
        "Add a first row that names the columns."
    )


def read_text(path: Path) -> str:
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    require(text is not None, f"{path} is not a text file. Save it as UTF-8.")
    return str(text)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text cell can run as a formula. `read_table` gives the text back as it was."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def _delimited_readings(path: Path) -> Iterable[list[list[str]]]:
    """The file split by each usual delimiter in turn: only the right one shows a header."""
    text = read_text(path)
    for delimiter in ",;\t|":
        try:
            yield list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise WsimilError(f"{path} is not a readable table ({error}). Save it as CSV (UTF-8).") from error


def _sheets(path: Path) -> Iterable[list[list[str]]]:
    try:
        book = CalamineWorkbook.from_path(path)
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield [[f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    except CalamineError as error:
        raise WsimilError(f"{path} is not a readable spreadsheet ({error}). Save it again, or as CSV.") from error


def _table(path: Path, reading: list[list[str]], start: int) -> Table:
    header = [_cell_text(cell) for cell in reading[start]]
    table = Table(path, header, [], [])
    for line, raw in enumerate(reading[start + 1 :], start + 2):
        row = [_cell_text(cell) for cell in raw]
        if any(row[len(header) :]):
            raise WsimilError(
                f"{path}, row {line}, has more cells than the header. Put quotes around text that holds the delimiter."
            )
        if any(row) and row != header:
            table.rows.append((row + [""] * len(header))[: len(header)])
            table.lines.append(line)
    return table


def _cell_text(cell: str) -> str:
    text = _INVISIBLE.sub("", cell).strip()
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
