"""Finding each slide's file of outlines, in folders and in zip archives such as Camelyon16's."""

import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wsimil import limits
from wsimil.errors import WsimilError, require
from wsimil.names import slide_id_of, slide_matcher

OUTLINE_EXTENSIONS = (".xml", ".geojson", ".json")


@dataclass(frozen=True)
class DrawnFile:
    path: Path
    member: str = ""  # where `path` is an archive

    def __str__(self) -> str:
        return str(self.path / self.member)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.path.name

    def read(self) -> bytes:
        try:
            with (zipfile.Path(self.path, self.member) if self.member else self.path).open("rb") as file:
                content = file.read(limits.ANNOTATION_BYTES + 1)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last for one with a password
            raise WsimilError(f"{self} cannot be unpacked ({error}). Download the archive again.") from error
        require(
            len(content) <= limits.ANNOTATION_BYTES,
            f"{self} is over the limit of {limits.ANNOTATION_BYTES // 10**6} MB. Simplify its outlines.",
        )
        return content


def list_files(place: Path, extensions: tuple[str, ...]) -> list[DrawnFile]:
    """In a folder and below it, or the one file that `place` is."""
    paths = sorted(place.rglob("[!.]*")) if place.is_dir() else [place]
    files = (
        file for path in paths for file in (_members(path) if path.suffix.lower() == ".zip" else [DrawnFile(path)])
    )
    return [file for file in files if file.name.lower().endswith(extensions) and not file.name.startswith(".")]


def files_by_slide(files: Sequence[DrawnFile], slide_ids: Collection[str]) -> dict[str, DrawnFile]:
    """For those of these slides that have one: `a.xml`, `a.svs.xml`, or else `a_mask.png`."""
    match = slide_matcher(slide_ids)
    exact: dict[str, DrawnFile] = {}
    suffixed: dict[str, DrawnFile] = {}
    for file in files:
        stem = file.name.rpartition(".")[0]
        for found, slide_id in ((exact, match(stem)), (suffixed, match(slide_id_of(stem, ("_mask", "_tissue"))))):
            if slide_id in slide_ids:
                first = found.setdefault(slide_id, file)
                # An archive is often left beside what was unpacked from it.
                if first != file and first.read() != file.read():
                    raise WsimilError(f"{first} and {file} both annotate {slide_id}. Remove one.")
                break
    return suffixed | exact


def _members(path: Path) -> Iterator[DrawnFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield from (DrawnFile(path, name) for name in sorted(archive.namelist()))
    except zipfile.BadZipFile as error:
        raise WsimilError(f"{path} is truncated, damaged or not a zip archive. Download it again.") from error
