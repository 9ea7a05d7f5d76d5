"""Random features for the stages that follow extraction, as files that `wsimil import` takes."""

from pathlib import Path

import h5py
import numpy as np

WIDTH = 1024


def write_bags(slide_ids: list[str], coords: np.ndarray, seed: int, width: int = WIDTH) -> None:
    """Writes features/ and labels.csv. Every second slide is a tumour, which shows in a twentieth of its tiles."""
    rng = np.random.default_rng(seed)
    Path("features").mkdir()
    for number, slide_id in enumerate(slide_ids):
        features = rng.standard_normal((len(coords), width), np.float32)
        features[: len(coords) // 20, :8] += number % 2
        with h5py.File(f"features/{slide_id}.h5", "w") as file:
            file.update(coords=coords, features=features)
    rows = [f"{name},{name},{('normal', 'tumor')[number % 2]}" for number, name in enumerate(slide_ids)]
    Path("labels.csv").write_text("\n".join(["slide_id,case_id,label", *rows]))


def grid(tiles: int) -> np.ndarray:
    return 256 * np.column_stack(np.divmod(np.arange(tiles), 100))


def dataset(path: Path, name: str) -> np.ndarray:
    with h5py.File(path) as file:
        return file[name][:]


def tiles_in(folder: Path) -> int:
    return sum(len(dataset(path, "coords")) for path in folder.glob("*.h5"))


def lowest_cosine(folder: Path, reference: Path) -> float:
    """Of any tile's features, over the slides that `reference` has."""
    lowest = []
    for path in reference.glob("*.h5"):
        a, b = dataset(path, "features"), dataset(folder / path.name, "features")
        lowest.append(((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min())
    return float(np.min(lowest))
