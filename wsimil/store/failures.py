"""Why each slide failed the last time that it was tried, kept for `status` and the contact sheet."""

import json
import os
from contextlib import suppress
from pathlib import Path

from wsimil.names import file_stem
from wsimil.store.atomic import write_bytes

_FOLDER = ".failed"


def write_failure(folder: Path, slide_id: str, reason: str, source: Path | None) -> None:
    record = {"slide_id": slide_id, "reason": reason, "source": source and str(source.absolute())}
    write_bytes(_path(folder, slide_id), json.dumps(record).encode())


def forget_failure(folder: Path, slide_id: str) -> None:
    _path(folder, slide_id).unlink(missing_ok=True)


def read_failures(folder: Path) -> dict[str, str]:
    """Moving a bad file away is one way to be done with it."""
    failures = {}
    for path in sorted(folder.glob(f"{_FOLDER}/*.json")):
        with suppress(FileNotFoundError):  # another job has just succeeded with it
            record = json.loads(path.read_bytes())
            if record["source"] is None or os.path.lexists(record["source"]):
                failures[record["slide_id"]] = record["reason"]
    return failures


def _path(folder: Path, slide_id: str) -> Path:
    return folder / _FOLDER / f"{file_stem(slide_id)}.json"
