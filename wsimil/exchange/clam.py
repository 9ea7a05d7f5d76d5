"""Finding CLAM's feature files, and reading one slide's as a checked bag."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsimil.errors import WsimilError, require
from wsimil.names import slide_id_of
from wsimil.slides.discovery import by_slide_id
from wsimil.store.clam import read_clam_features, read_clam_patches
from wsimil.store.tiles import Geometry


@dataclass(frozen=True)
class ClamFiles:
    features: Path
    patches: Path | None


@dataclass(frozen=True)
class ImportedBag:
    features: np.ndarray
    coords: np.ndarray | None
    geometry: Geometry


def find_clam_files(folder: Path, patches: Path | None) -> dict[str, ClamFiles]:
    """`folder` holds h5_files/ or pt_files/, or is one of them. Of two files of a slide, the .h5 has coordinates."""
    require(folder.is_dir(), f"{folder} is not a folder. Give the one that holds CLAM's h5_files or pt_files.")
    inner = [place for place in (folder / "pt_files", folder / "h5_files") if place.is_dir()] or [folder]
    found = {key: path for suffix in (".pt", ".h5") for place in inner for key, path in _by_id(place, suffix).items()}
    require(bool(found), f"{folder} holds no .h5 or .pt files. Give the one that holds CLAM's h5_files or pt_files.")

    named = patches and (patches / "patches" if (patches / "patches").is_dir() else patches)
    patch_files = _by_id(named or folder / "patches", ".h5")
    require(
        not named or not found.keys().isdisjoint(patch_files),
        f"{patches} holds no .h5 file named like any of these slides. Give --patches CLAM's folder patches.",
    )
    return {slide_id: ClamFiles(path, patch_files.get(slide_id)) for slide_id, path in sorted(found.items())}


def read_bag(files: ClamFiles, tile_side: int | None) -> ImportedBag:
    path = files.features
    features, coords = (_read_tensor(path), None) if path.suffix.lower() == ".pt" else read_clam_features(path)
    require(
        np.ndim(features) == 2 and features.shape[1] > 0 and features.dtype.kind == "f",
        f"{path} does not hold one row of floating-point features per tile. Check the folder.",
    )
    with np.errstate(over="ignore"):
        features = features.astype(np.float16 if features.dtype.itemsize == 2 else np.float32, copy=False)
    require(bool(np.isfinite(features).all()), f"{path} holds NaN or infinity. Extract that slide again, in fp32.")

    geometry = None
    if files.patches:
        listed, geometry = read_clam_patches(files.patches)
        same = len(listed) == len(features) and (coords is None or np.array_equal(listed, coords))
        require(same, f"{files.patches} has other tiles than {path}. Give --patches the folder it was extracted from.")
        coords = listed
    if coords is None:
        return ImportedBag(features, None, Geometry())
    require(
        np.shape(coords) == (len(features), 2) and coords.dtype.kind in "iuf" and bool((coords % 1 == 0).all()),
        f"{path} does not hold a whole (x, y) for each of its {len(features)} tiles. Extract that slide again.",
    )
    coords = coords.astype(np.int64)
    return ImportedBag(features, coords, geometry or Geometry(patch_size_level0=tile_side or grid_step(coords)))


def grid_step(coords: np.ndarray) -> int:
    """The commonest gap between neighbours in a row or column; 0 if no tile has such a neighbour."""
    gaps = []
    for along, across in (coords.T, coords.T[::-1]):
        order = np.lexsort((along, across))
        gaps.append(np.diff(along[order])[np.diff(across[order]) == 0])
    steps, counts = np.unique(np.concatenate(gaps), return_counts=True)
    return int(steps[counts.argmax()]) if len(steps) else 0


def _by_id(folder: Path, suffix: str) -> dict[str, Path]:
    paths = (path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == suffix)
    # Some scripts keep the slide's own extension, as in a.svs.pt.
    return by_slide_id((slide_id_of(slide_id_of(path.name, (suffix,))), path) for path in paths)


def _read_tensor(path: Path) -> np.ndarray:
    import torch  # takes seconds to load, and .h5 files do not need it

    try:
        tensor = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler and the zip reader each have their own errors
        raise WsimilError(f"{path} is damaged, or holds pickled code, which is not run. Save a bare tensor.") from error
    require(isinstance(tensor, torch.Tensor), f"{path} holds a {type(tensor).__name__}. Save a bare tensor.")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()
