"""Files as rows of text cells, and back."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from wsimil import limits
from wsimil.errors import WsimilError, require

Rows = list[list[str]]

SPREADSHEET_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")
# Terminal colour codes, NUL padding and zero-width marks: they come along when text is pasted, and nobody sees them.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\u200e\u200f\ufeff]")
# What a spreadsheet would run. Leading quotes count too, so that escaping can be undone exactly.
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d+(?:\.\d+)?$))")
# What a spreadsheet saves for a look-up that found nothing, and the like. It is no label and no patient.
_FAILED_FORMULAS = {"#N/A", "#NV", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!"}
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')


def readings(path: Path) -> Iterator[Rows]:
    """Each sheet of a spreadsheet, or a text file split by each usual delimiter in turn."""
    require(path.is_file(), f"{path} does not exist, or is not a file. Check the path.")
    _require_size(path, path.stat().st_size)
    for rows in _sheets(path) if path.suffix.lower() in SPREADSHEET_EXTENSIONS else _delimited(path):
        _require_cells(path, len(rows), len(rows) * max(map(len, rows), default=0))
        yield [[_cell_text(cell) for cell in row] for row in rows]


def decoded(content: bytes, source: object) -> str:
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    require(text is not None, f"{source} is not a text file. Save it as UTF-8.")
    return str(text)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text cell can run as a formula. `readings` gives the text back as it was."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def _delimited(path: Path) -> Iterator[Rows]:
    text = decoded(path.read_bytes(), path)
    lines = max(text.count("\n"), text.count("\r"))
    for delimiter in ",;\t|":
        _require_cells(path, lines, lines + text.count(delimiter))
        try:
            yield list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise WsimilError(f"{path} is not a readable table ({error}). Save it as CSV (UTF-8).") from error


def _sheets(path: Path) -> Iterator[Rows]:
    try:
        if zipfile.is_zipfile(path):
            _check_archive(path)
        book = CalamineWorkbook.from_path(path)
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield [[f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise WsimilError(f"{path} is not a readable spreadsheet ({error}). Save it again, or as CSV.") from error


def _check_archive(path: Path) -> None:
    """A sheet is read as one rectangle, so a single stray cell at its far corner would fill the memory."""
    with zipfile.ZipFile(path) as archive:
        _require_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and (cells := _FILLED_CELL.findall(archive.read(name))):
                letters = max((column for column, _ in cells), key=lambda column: (len(column), column))
                columns = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
                rows = max(int(row) for _, row in cells)
                _require_cells(path, rows, rows * columns)


def _require_size(path: Path, size: int) -> None:
    most = limits.TABLE_BYTES
    require(size <= most, f"{path} holds over the limit of {most // 10**6} MB for a table. Check the path.")


def _require_cells(path: Path, rows: int, cells: int) -> None:
    require(
        rows <= limits.TABLE_ROWS and cells <= limits.TABLE_CELLS,
        f"{path} is over the limit of {limits.TABLE_ROWS:,} rows or {limits.TABLE_CELLS:,} cells, blank ones included. "
        "Copy the table alone into a new file.",
    )


def _cell_text(cell: str) -> str:
    text = _INVISIBLE.sub("", cell).strip()
    if text in _FAILED_FORMULAS:
        return ""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
