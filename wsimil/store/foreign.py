"""Other tools' HDF5 files: a few plain datasets, and attributes on them or on the root."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wsimil import limits
from wsimil.errors import WsimilError, require
from wsimil.store import hdf5

Attributes = Mapping[str, Any]

_FEATURE_NAMES = ("features", "feats", "patch_embeddings")


@dataclass(frozen=True)
class ForeignHeader:
    datasets: list[str]
    features_name: str | None
    attributes: Attributes  # those of the root, the features and the coordinates together


def read_foreign_header(path: Path) -> ForeignHeader:
    with _open(path) as file:
        return _header(file)


def read_foreign(path: Path) -> tuple[ForeignHeader, np.ndarray | None, np.ndarray | None]:
    """With the features and the coordinates, where it has them."""
    with _open(path) as file:
        header = _header(file)
        features, coords = (
            file[name] if name in header.datasets else None for name in (header.features_name, "coords")
        )
        for dataset in (features, coords):
            if dataset is not None:
                require_bag_size(path, dataset.shape or ())
                _require_filters(path, dataset)
        return header, *(None if dataset is None else np.asarray(dataset[()]) for dataset in (features, coords))  # type: ignore[return-value]


def require_bag_size(path: Path, shape: tuple[int, ...]) -> None:
    require(
        all(length <= most for length, most in zip(shape, (limits.BAG_TILES, limits.FEATURE_WIDTH), strict=False)),
        f"{path} is over the limit of {limits.BAG_TILES:,} tiles or {limits.FEATURE_WIDTH:,} features. Check the file.",
    )


def write_foreign(path: Path, root: Attributes, **datasets: tuple[np.ndarray, Attributes]) -> None:
    with hdf5.create_plain(path) as file:
        file.attrs.update(root)
        for name, (values, attributes) in datasets.items():
            file.create_dataset(name, data=values).attrs.update(attributes)


def _require_filters(path: Path, dataset: h5py.Dataset) -> None:
    """h5py lacks Blosc, Zstandard and others, and raises for them what it raises for a damaged file."""
    layout = dataset.id.get_create_plist()
    for number, *_ in map(layout.get_filter, range(layout.get_nfilters())):
        require(
            h5py.h5z.filter_avail(number),
            f"{path} is compressed with HDF5 filter {number}, which is not installed. Save it again, uncompressed.",
        )


def _header(file: h5py.File) -> ForeignHeader:
    datasets = [name for name in file if isinstance(file.get(name), h5py.Dataset)]
    features_name = next((name for name in _FEATURE_NAMES if name in datasets), None)
    nodes = [file, *(file[name] for name in (features_name, "coords") if name in datasets)]
    attributes = {key: value for node in nodes for key, value in node.attrs.items()}
    return ForeignHeader(datasets, features_name, attributes)


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    try:
        with hdf5.open_checked(path) as file:
            yield file
    except PermissionError:
        raise
    except hdf5.READ_ERRORS as error:
        raise WsimilError(f"{path} is truncated, damaged or not HDF5. Copy it again.") from error
