"""What every HDF5 file shares: a format version, safe writing, and records kept as attributes."""

import dataclasses
import io
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wsimil import limits
from wsimil.errors import WsimilError, require
from wsimil.store.atomic import replacing

FORMAT_VERSION = 1
_WSIMIL_VERSION = version("wsimil")
READ_ERRORS = (OSError, KeyError, RuntimeError, TypeError, ValueError)  # h5py maps HDF5's errors to all of these


class DamagedFileError(WsimilError):
    """One of wsimil's own files cannot be read. The stage that wrote it does it again."""


class NewerFormatError(WsimilError):
    """The file is sound, so it must be neither passed over nor made again."""


@contextmanager
def create(path: Path, kind: str) -> Iterator[h5py.File]:
    with create_plain(path) as file:
        file.attrs.update(format_version=FORMAT_VERSION, kind=kind, wsimil_version=_WSIMIL_VERSION)
        yield file


@contextmanager
def create_plain(path: Path) -> Iterator[h5py.File]:
    with replacing(path) as temporary, _PatientFile(temporary, "w+") as raw:
        try:
            with h5py.File(raw, "w") as file:
                yield file
        finally:
            if raw.error:
                raise raw.error


class _PatientFile(io.FileIO):
    """Keeps a failed write to itself until HDF5 has closed the file. Told of a full disk, HDF5 crashes the process."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        left = whole = memoryview(content).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


@contextmanager
def read(path: Path, kind: str) -> Iterator[h5py.File]:
    try:
        with open_checked(path) as file:
            if file.attrs.get("kind") != kind:
                raise WsimilError(f"{path} is not a wsimil {kind} file. Move it out of the work folder.")
            yield file
    except PermissionError:
        raise
    except READ_ERRORS as error:
        raise DamagedFileError(f"{path} is missing or damaged. Run the command that wrote it again.") from error


def require_not_newer(path: Path) -> None:
    """For a file that may be removed unread. One that is missing or damaged passes."""
    with suppress(*READ_ERRORS), _open_unless_newer(path):
        pass


@contextmanager
def _open_unless_newer(path: Path) -> Iterator[h5py.File]:
    """The version comes before any other check, since a newer format may break any of this one's rules."""
    # No locks: network file systems may lack them, and a file never changes once it has its name.
    # HDF5 refuses that for a file that the caller has open with locks, unless the driver is another.
    path.open("rb").close()  # this driver's errors do not tell a forbidden file from a damaged one
    with h5py.File(path, "r", driver="stdio", locking=False) as file:
        if "wsimil_version" in file.attrs and file.attrs["format_version"] > FORMAT_VERSION:
            raise NewerFormatError(f"{path} was written by a newer wsimil. Upgrade wsimil to read it.")
        yield file


@contextmanager
def open_checked(path: Path) -> Iterator[h5py.File]:
    """Files come from other people too. One may neither make wsimil read another, nor declare more than it holds."""
    with _open_unless_newer(path) as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
        declared = 0
        for name, kind in links:
            points_out = kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT)
            if kind == h5py.h5l.TYPE_HARD and isinstance(node := h5py.h5o.open(file.id, name), h5py.h5d.DatasetID):
                layout = node.get_create_plist()
                points_out = layout.get_external_count() > 0 or layout.get_layout() == h5py.h5d.VIRTUAL
                declared += math.prod(node.shape or ()) * node.get_type().get_size()
            require(not points_out, f"{path} points to data in other files, which are not read. Save the data in it.")
        require(
            declared <= limits.HDF5_EXPANSION * path.stat().st_size,
            f"{path} declares {declared:,} bytes, over the limit of {limits.HDF5_EXPANSION} times its own size. "
            "Save it again, uncompressed.",
        )
        yield file


def if_readable[T](reader: Callable[[Path], T], path: Path) -> T | None:
    """What `reader` finds, or None where the work has to be done (again)."""
    try:
        return reader(path)
    except DamagedFileError:
        return None


def write_record(node: h5py.HLObject, record: Any) -> None:
    """Store a dataclass as attributes: scalars as they are, dicts and lists as JSON."""
    for name, value in dataclasses.asdict(record).items():
        if isinstance(value, str):  # h5py refuses a path that is not UTF-8, but gives one back from its bytes
            node.attrs.create(name, value.encode(errors="surrogateescape"), dtype=h5py.string_dtype())
        else:
            node.attrs[name] = json.dumps(value) if isinstance(value, dict | list) else value


def read_record[T](node: h5py.HLObject, record_type: type[T]) -> T:
    values = {}
    for field in dataclasses.fields(record_type):  # type: ignore[arg-type]
        value = node.attrs[field.name]
        if isinstance(value, np.generic):
            value = value.item()
        elif field.type is not str:
            value = json.loads(value)
        values[field.name] = value
    return record_type(**values)
