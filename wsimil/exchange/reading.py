"""Reading one slide's files, whichever tool wrote them."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsimil import limits
from wsimil.errors import WsimilError, listing, require
from wsimil.exchange import clam, stamp, trident
from wsimil.exchange.finding import Files
from wsimil.exchange.marks import own_geometry
from wsimil.store.features import IMPORTED
from wsimil.store.foreign import ForeignHeader, read_foreign, require_bag_size
from wsimil.store.tiles import Geometry

_SAFE_NAMES = threading.Lock()  # torch keeps one list of them for all threads


@dataclass(frozen=True)
class Incoming:
    source: Path
    tool: str
    features: np.ndarray | None
    coords: np.ndarray | None  # in level-0 pixels; STAMP's are in micrometres
    geometry: Geometry  # as far as the files state it
    encoder: str = ""

    @property
    def weights_hash(self) -> str:
        return f"{IMPORTED} {self.encoder}".strip()


def read_incoming(files: Files, with_features: bool) -> Incoming:
    path = files.main
    features: np.ndarray | None
    if path.suffix.lower() == ".pt":
        header = ForeignHeader(datasets=["features"], features_name="features", attributes={})
        features, coords = _read_tensor(path), None
    else:
        header, features, coords = read_foreign(path)
    needed, name = (features, "features") if with_features else (coords, "coords")
    held = listing(header.datasets) or "nothing"
    require(needed is not None, f"{path} has no dataset named {name}, only {held}. Check the folder.")
    features = _checked_features(path, np.asarray(features)) if with_features else None

    tool, geometry = _stated(path, header)
    if files.patches and not geometry:
        tool, geometry, listed = _read_patches(files.patches)
        is_as_long = listed.shape[:1] == np.asarray(features).shape[:1]
        require(
            is_as_long and (coords is None or np.array_equal(listed, coords)),
            f"{files.patches} has other tiles than {path}. Give --patches the folder it was extracted from.",
        )
        coords = listed
    if coords is not None:
        coords = _checked_coords(path, coords, None if features is None else len(features), whole=tool != "stamp")
        coords = stamp.in_micrometres(path, coords, header.attributes) if tool == "stamp" else coords.astype(np.int64)
    return Incoming(path, tool, features, coords, geometry or Geometry(), stated_encoder(header))


def stated_encoder(header: ForeignHeader) -> str:
    return str(header.attributes.get("encoder", header.attributes.get("extractor", "")))


def _read_patches(path: Path) -> tuple[str, Geometry, np.ndarray]:
    header, _, coords = read_foreign(path)
    tool, geometry = _stated(path, header)
    if coords is None or geometry is None:
        raise WsimilError(f"{path} does not state its tiles' size. Give --patches the folder that CLAM wrote.")
    return tool, geometry, coords


def _stated(path: Path, header: ForeignHeader) -> tuple[str, Geometry | None]:
    """The tool that wrote the file, and what it says of its tiles."""
    stated = header.attributes
    geometry: Geometry | None
    try:
        if header.features_name in stamp.FEATURE_NAMES:
            tool, geometry = "stamp", stamp.stated_geometry(stated)
        elif geometry := trident.stated_geometry(stated):
            tool = "trident"
        else:
            tool, geometry = "clam", clam.stated_geometry(stated)
        geometry = own_geometry(stated) or geometry
        if geometry and not all(0 <= value <= limits.SLIDE_SIDE for value in vars(geometry).values()):
            raise ValueError("out of range")
    except (TypeError, ValueError, KeyError, IndexError, ArithmeticError) as error:
        raise WsimilError(f"{path} states a tile size or scale that makes no sense. Write it again.") from error
    return tool, geometry


def _checked_features(path: Path, features: np.ndarray) -> np.ndarray:
    if features.shape == (0,):  # TRIDENT's empty slide
        features = features.reshape(0, 0)
    require(
        features.ndim == 2 and (features.size > 0 or len(features) == 0) and features.dtype.kind == "f",
        f"{path} does not hold one row of floating-point features per tile. Check the folder.",
    )
    with np.errstate(over="ignore"):
        features = features.astype(np.float16 if features.dtype.itemsize == 2 else np.float32, copy=False)
    require(bool(np.isfinite(features).all()), f"{path} holds NaN or infinity. Extract that slide again, in fp32.")
    return features


def _checked_coords(path: Path, coords: np.ndarray, count: int | None, whole: bool) -> np.ndarray:
    coords = coords.reshape(0, 2) if coords.size == 0 else coords
    fit = coords.ndim == 2 and coords.shape[1] == 2 and count in (None, len(coords)) and coords.dtype.kind in "iuf"
    require(
        fit and bool((np.abs(coords) <= 10 * limits.SLIDE_SIDE).all()) and not (whole and (coords % 1).any()),
        f"{path} does not hold a whole (x, y) for each of its tiles. Extract that slide again.",
    )
    return coords


def _read_tensor(path: Path) -> np.ndarray:
    import torch  # takes seconds to load, and .h5 files do not need it

    # TRIDENT pickles a NumPy array. These few names rebuild one, and can run nothing else.
    rebuild = np.empty(0).__reduce__()[0]
    array_parts = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    array_parts += [type(np.dtype(name)) for name in ("float16", "float32", "float64")]
    try:
        with _SAFE_NAMES, torch.serialization.safe_globals(array_parts):  # type: ignore[arg-type]
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler and the zip reader each have their own errors
        raise WsimilError(f"{path} is damaged, or holds pickled code, which is not run. Save a bare tensor.") from error
    is_array = isinstance(content, torch.Tensor | np.ndarray)
    require(is_array, f"{path} holds a {type(content).__name__}. Save a bare tensor.")
    require_bag_size(path, content.shape)
    require(
        content.nbytes <= limits.HDF5_EXPANSION * path.stat().st_size,
        f"{path} declares far more than it holds. Save a bare tensor.",
    )
    if isinstance(content, np.ndarray):
        return content
    return (content.float() if content.dtype == torch.bfloat16 else content).detach().numpy()
