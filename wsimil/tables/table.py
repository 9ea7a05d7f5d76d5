"""Finding the table in a file: its header, or that it has none, and its column of slides."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.names import folded, name_key, slide_matcher
from wsimil.tables.cells import Rows, readings

# In order of preference, as `name_key` spells them.
SLIDE_COLUMNS = ("slideid", "slide", "slidename", "filename", "file", "imageid", "image", "imagename", "wsi", "id")

_MOST_TITLE_ROWS = 1000


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # without one, the columns are named 1, 2, ...
    rows: Rows  # each as wide as the header
    lines: list[int]  # where each row stands in the file
    has_header: bool = True

    def find(self, *keys: str) -> int | None:
        """The column of the first of these names that the table has."""
        for key in keys:
            found = [index for index, name in enumerate(self.header) if name and name_key(name) == name_key(key)]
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

    def slide_column(self, slide_ids: Collection[str]) -> int:
        """The one that is named so, unless it holds none of the slides and another does."""
        named, found = self.find(*SLIDE_COLUMNS), _slides_by_column(self.rows, slide_ids)
        most = max(map(len, found), default=0)
        if not most or (named is not None and found[named]):
            return self.need(SLIDE_COLUMNS, "Name the column of slides slide_id.")
        best = [column for column, slides in enumerate(found) if len(slides) == most]
        names = " or ".join(self.header[column] or "with no name" for column in best)
        require(
            all(found[column] == found[best[0]] for column in best),
            f"{self.path} could have its slides in the column {names}. Name the right one slide_id.",
        )
        return best[0]


def read_table(path: Path, header_keys: Collection[str] = SLIDE_COLUMNS, slide_ids: Collection[str] = ()) -> Table:
    """The header is the first row that holds one of `header_keys`; titles above it are skipped.

    Without such a row, the table is found by the `slide_ids` in it.
    """
    by_content: list[tuple[int, Rows, list[dict[int, str]]]] = []
    for rows in readings(path):
        for start, row in enumerate(islice(rows, _MOST_TITLE_ROWS)):
            named = [column for column, cell in enumerate(row) if name_key(cell) in header_keys]
            if named and _filled(row) > 1 and not _recurs(rows, start, named[0]):
                return _table(path, rows, start, row)
        found = _slides_by_column([row if _filled(row) > 1 else [] for row in rows], slide_ids)
        by_content.append((max(map(len, found), default=0), rows, found))
    most, rows, found = max(by_content, key=lambda reading: reading[0], default=(0, [], []))
    require(
        most > 0,
        f"{path} has no header row with a slide_id column and at least one more"
        + (f", and no row that names a slide such as {next(iter(slide_ids))} beside another cell" if slide_ids else "")
        + ". Add a first row that names the columns, and check the ids.",
    )
    column = max(range(len(found)), key=lambda column: len(found[column]))
    return _around_slides(path, rows, min(found[column]), column)


def _around_slides(path: Path, rows: Rows, first: int, column: int) -> Table:
    """Above the first known slide may stand other slides, then a header in any words, then titles."""
    counts = Counter((index, folded(cell)) for row in rows for index, cell in enumerate(row) if cell)
    for start in reversed(range(first)):
        row = rows[start]
        if not any(row):
            continue
        if _filled(row) < 2 or not "".join(row[column : column + 1]):
            break
        others = [index for index, cell in enumerate(row) if cell and index != column]
        if not any(counts[index, folded(row[index])] > 1 or re.fullmatch(r"[-\d.,]+", row[index]) for index in others):
            if _filled(row) >= _filled(rows[first]) - (not row[0]):  # pandas leaves its index unnamed
                return _table(path, rows, start, row)
            break
        first = start
    width = max(index for row in rows[first:] for index, cell in enumerate(row, 1) if cell)
    return _table(path, rows, first - 1, [str(number + 1) for number in range(width)], has_header=False)


def _slides_by_column(rows: Rows, slide_ids: Collection[str]) -> list[dict[int, str]]:
    """For each column, the rows in which it first names each of the slides."""
    match, found = slide_matcher(slide_ids), []
    for cells in zip_longest(*rows, fillvalue=""):
        first_rows = {cell: number for number, cell in reversed(list(enumerate(cells))) if cell} if slide_ids else {}
        found.append({number: slide for cell, number in first_rows.items() if (slide := match(cell)) in slide_ids})
    return found


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _recurs(rows: Rows, start: int, column: int) -> bool:
    """A value comes again in its column. A heading does so only where the whole header is repeated."""
    own, cell = list(map(folded, rows[start])), folded(rows[start][column])
    alike = (row for row in rows if column < len(row) and folded(row[column]) == cell)
    return any(list(map(folded, row)) != own and _filled(row) > 1 for row in alike)


def _table(path: Path, rows: Rows, start: int, header: list[str], has_header: bool = True) -> Table:
    table = Table(path, header, [], [], has_header)
    for line, row in enumerate(rows[start + 1 :], start + 2):
        if any(row[len(header) :]):
            raise WsimilError(
                f"{path}, row {line}, has more cells than the header. Put quotes around text that holds the delimiter."
            )
        if any(row) and row != header:
            table.rows.append((row + [""] * len(header))[: len(header)])
            table.lines.append(line)
    return table
