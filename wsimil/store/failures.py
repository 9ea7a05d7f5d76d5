"""Why each slide failed the last time that it was tried, kept for `status`."""

from pathlib import Path

from wsimil.names import file_stem
from wsimil.store.atomic import write_bytes

_FOLDER = ".failed"


def write_failure(folder: Path, slide_id: str, reason: str) -> None:
    write_bytes(folder / _FOLDER / f"{file_stem(slide_id)}.txt", reason.encode(errors="backslashreplace"))


def forget_failure(folder: Path, slide_id: str) -> None:
    (folder / _FOLDER / f"{file_stem(slide_id)}.txt").unlink(missing_ok=True)


def read_failures(folder: Path) -> dict[str, str]:
    return {path.stem: path.read_text("utf-8") for path in sorted(folder.glob(f"{_FOLDER}/*.txt"))}
