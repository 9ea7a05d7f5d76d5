"""Where each file lives in the work folder."""

import os
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.names import folder_name, slide_id_of
from wsimil.store.hdf5 import if_readable
from wsimil.store.tiles import TilesOrigin

PathLike = str | os.PathLike[str]


def as_paths(places: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(places)] if isinstance(places, str | os.PathLike) else list(map(Path, places))


def slide_file(folder: Path, slide_id: str) -> Path:
    return folder / f"{slide_id}.h5"


def slide_files(folder: Path) -> dict[str, Path]:
    """A folder's HDF5 files by slide id."""
    return {slide_id_of(path.name, (".h5",)): path for path in sorted(folder.glob("[!.]*.h5"))}


def slide_headers[Header](reader: Callable[[Path], Header], folder: Path) -> dict[str, Header | None]:
    """By slide id, with None for a damaged file."""
    return {slide_id: if_readable(reader, path) for slide_id, path in slide_files(folder).items()}


def kept_headers[Header](
    reader: Callable[[Path], Header], folder: Path, redone: Container[str] = ()
) -> dict[str, Header]:
    """Those of the slides whose files are neither damaged nor about to be `redone`."""
    return {key: header for key, header in slide_headers(reader, folder).items() if header and key not in redone}


@dataclass(frozen=True)
class FoldFolder:
    path: Path

    @property
    def title(self) -> str:
        return ", ".join([self.path.parts[-3], *(part.replace("_", " ") for part in self.path.parts[-2:])])

    @property
    def model(self) -> Path:
        return self.path / "model.h5"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.h5"

    def checkpoint(self, stage: str) -> Path:
        return self.path / f"checkpoint_{stage}.h5"

    @property
    def checkpoints(self) -> list[Path]:
        return sorted(self.path.glob("checkpoint_*.h5"))

    @property
    def evaluation(self) -> Path:
        return self.path / "evaluation.h5"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def splits(self) -> Path:
        return self.path / "splits.csv"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def heatmaps(self) -> Path:
        return self.path / "heatmaps"

    def fold(self, repeat: int, fold: int) -> FoldFolder:
        return FoldFolder(self.path / f"repeat_{repeat}" / f"fold_{fold}")

    def existing_folds(self) -> list[FoldFolder]:
        return [FoldFolder(path) for path in sorted(self.path.glob("repeat_*/fold_*"))]


class Work:
    def __init__(self, root: PathLike) -> None:
        self.root = Path(root)
        require(not self.root.is_file(), f"{root} is a file. Give --work a folder.")
        self.tiles = self.root / "tiles"
        self.contact_sheet = self.tiles / "contact_sheet.html"
        self.report = self.root / "report.html"

    @property
    def folders(self) -> list[Path]:
        """Those that wsimil writes. Their pictures are not slides."""
        return [self.tiles, *(self.root / name for name in ("features", "runs", "studies"))]

    def slide_paths(self, slide: Path) -> tuple[str, str]:
        """In full, and from here: one holds when this folder moves alone, the other when the slides move with it."""
        return str(slide.absolute()), os.path.relpath(slide.parent.resolve() / slide.name, self.root.resolve())

    def slide_places(self, origin: TilesOrigin) -> list[Path]:
        return [self.root.resolve() / origin.slide_path_from_work, Path(origin.slide_path)]

    def preview(self, slide_id: str) -> Path:
        return self.tiles / "previews" / f"{slide_id}.jpg"

    def features(self, encoder: str) -> Path:
        return self.root / "features" / folder_name(encoder)

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.root / "runs" / folder_name(name))

    def study(self, name: str) -> Path:
        return self.root / "studies" / folder_name(name)

    def comparison(self, run: RunFolder, baseline: RunFolder) -> Path:
        return self.root / "comparisons" / f"{run.path.name}--{baseline.path.name}.json"

    def encoders(self) -> list[str]:
        """The folders that hold features."""
        return [folder.name for folder in sorted(self.root.glob("features/*")) if any(folder.glob("[!.]*.h5"))]

    def find_features(self, encoder: str | None) -> Path:
        """The named encoder's features, or the only ones there are."""
        found = self.encoders()
        require(bool(found), f"{self.root} holds no features. Run `wsimil extract` or `import`, or pass --work.")
        if encoder is None and len(found) > 1:
            raise WsimilError(f"{self.root} holds features from {listing(found)}. Choose one with --encoder.")
        if encoder is not None and folder_name(encoder) not in found:
            raise WsimilError(
                f"{self.root} holds no features from {encoder}, only from {listing(found)}. "
                f"Run `wsimil extract --encoder {encoder}` first."
            )
        return self.features(encoder or found[0])

    def runs(self) -> list[RunFolder]:
        return [RunFolder(splits.parent) for splits in sorted(self.root.glob("runs/*/splits.csv"))]

    def find_runs(self, name: str | None) -> list[RunFolder]:
        """The named run, or all of them."""
        found = self.runs()
        require(bool(found), f"{self.root} holds no trained run. Run `wsimil train` first, or pass --work.")
        if name is None:
            return found
        names = listing(run.path.name for run in found)
        require(self.run(name) in found, f"{self.root} has no run named {name}. Give --run one of: {names}.")
        return [self.run(name)]

    def find_run(self, name: str | None) -> RunFolder:
        """The named run, or the only one there is."""
        found = self.find_runs(name)
        names = listing(run.path.name for run in found)
        require(len(found) == 1, f"{self.root} holds the runs {names}. Choose one with --run.")
        return found[0]


def output_folders_in(folder: Path) -> list[Path]:
    """What any call of wsimil has written here: as a work folder, a copied run, or the output of `predict`."""
    work, run = Work(folder), RunFolder(folder)
    is_work = os.path.lexists(work.contact_sheet) or work.runs()  # which a forbidden folder does not fail
    return [*(work.folders if is_work else ()), *([run.heatmaps] if run.predictions.exists() else ())]
