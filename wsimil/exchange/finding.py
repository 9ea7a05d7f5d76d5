"""Finding one set of features, or of coordinates, in another tool's output folder."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wsimil.errors import WsimilError, listing, require
from wsimil.exchange import stamp, trident
from wsimil.names import FEATURE_EXTENSIONS, name_key, slide_id_of
from wsimil.slides.discovery import by_slide_id
from wsimil.store.fingerprint import file_fingerprint, fingerprint
from wsimil.store.foreign import read_foreign_header

_CLAM_FOLDERS = ("h5_files", "pt_files")

Sets = dict[Path, list[Path]]  # files, by the folder that makes them one set


@dataclass(frozen=True)
class Files:
    """Of one slide."""

    main: Path
    patches: Path | None = None  # beside features

    @property
    def fingerprint(self) -> str:
        return fingerprint(*(file_fingerprint(path) for path in (self.main, self.patches) if path))


@dataclass(frozen=True)
class Found:
    by_slide: dict[str, Files]
    has_features: bool
    encoder: str = ""  # where the folder's name says


def find_files(folder: Path, encoder: str | None, patches: Path | None, coords_only: bool, work: Path) -> Found:
    """The features if there are any and they are wanted, else the coordinates."""
    require(folder.is_dir(), f"{folder} is not a folder. Give the one that CLAM, TRIDENT or STAMP wrote.")
    features, coordinates = _sets(folder, work)
    require(
        bool(features or coordinates),
        f"{folder} holds no .h5 or .pt files. Give the one that CLAM, TRIDENT or STAMP wrote.",
    )
    if features and not coords_only:
        return _found_features(_one_set(folder, features, encoder), features, patches)
    sets = coordinates or features
    by_slide = _by_id(sets[_one_set(folder, sets, encoder)])
    return Found({slide_id: Files(path) for slide_id, path in by_slide.items()}, has_features=False)


def feature_files(places: Iterable[Path], leave_out: Path) -> dict[str, Files]:
    """Among these files, and in these folders."""
    found: list[tuple[str, Files]] = []
    for place in places:
        require(place.exists(), f"{place} does not exist. Name the slides or feature files, or their folder.")
        if place.is_dir():
            features, _ = _sets(place, leave_out)
            require(bool(features), f"{place} holds neither slides nor features. Check the path.")
            found += _found_features(_one_set(place, features), features).by_slide.items()
        else:
            found += ((slide_id, Files(path)) for slide_id, path in _by_id([place]).items())
    by_slide_id((slide_id, files.main) for slide_id, files in found)  # which refuses two files with one id
    return dict(found)


def _one_set(folder: Path, sets: Sets, encoder: str | None = None) -> Path:
    """The one that is named after the encoder, else the only one."""
    named = [place for place in sets if encoder and name_key(_encoder_of(place)) == name_key(encoder)]
    candidates = named or list(sets)
    require(len(candidates) == 1, f"{folder} holds several sets: {listing(candidates)}. Give one of them.")
    return candidates[0]


def _found_features(place: Path, sets: Sets, patches: Path | None = None) -> Found:
    """Each with its file of coordinates, from `patches` or from beside the set."""
    by_slide = _by_id(sets[place])
    beside = (place.parent if place.name.startswith(trident.FEATURES_PREFIX) else place) / "patches"
    patch_folder = (patches / "patches" if (patches / "patches").is_dir() else patches) if patches else beside
    patch_files = _by_id(patch_folder.glob("[!.]*.h5"))
    require(
        not patches or not by_slide.keys().isdisjoint(patch_files),
        f"{patches} holds no .h5 file named like any of these slides. Give --patches CLAM's folder patches.",
    )
    files = {slide_id: Files(path, patch_files.get(slide_id)) for slide_id, path in by_slide.items()}
    return Found(files, has_features=True, encoder=_encoder_of(place))


def _sets(folder: Path, work: Path) -> tuple[Sets, Sets]:
    """Those of features, and those of coordinates."""
    features: Sets = defaultdict(list)
    coordinates: Sets = defaultdict(list)
    for path in _tile_level_files(folder, work):
        parent = path.parent
        if parent.name == "patches":
            coordinates[parent].append(path)
        elif parent.name in _CLAM_FOLDERS and parent != folder:
            features[parent.parent].append(path)
        else:  # STAMP repeats the slides' own folders within its own
            above = [place for place in path.parents if place.is_relative_to(folder)]
            features[next((place for place in above if _encoder_of(place)), parent)].append(path)
    if not any(map(_encoder_of, features)) and _state_one_extractor(features):
        features = {folder: [path for paths in features.values() for path in paths]}
    for place in [place for place, paths in features.items() if not any(map(_may_hold_features, paths))]:
        coordinates[place] = features.pop(place)
    return features, coordinates


def _tile_level_files(folder: Path, work: Path) -> Iterator[Path]:
    """Not TRIDENT's features of whole slides, nor those of a work folder that lies within `folder`."""
    own = None if folder.resolve().is_relative_to(work.resolve()) else work.resolve()
    for path in sorted(folder.rglob("[!.]*")):
        is_bag = path.suffix.lower() in FEATURE_EXTENSIONS and not path.parent.name.startswith(("slide_features_", "."))
        if is_bag and not (own and path.parent.resolve().is_relative_to(own)):
            yield path


def _state_one_extractor(sets: Sets) -> bool:
    """As the parts of one of STAMP's sets do, whatever their folder has been renamed to."""

    def stated(path: Path) -> str:
        try:
            return str(read_foreign_header(path).attributes.get("extractor", ""))
        except WsimilError:
            return ""

    names = {stated(paths[0]) for paths in sets.values()}
    return len(names) == 1 and all(names)


def _may_hold_features(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".pt" or read_foreign_header(path).features_name is not None
    except WsimilError:
        return True  # its own job reports it


def _encoder_of(place: Path) -> str:
    if hashed := stamp.FOLDER_NAME.fullmatch(place.name):
        return hashed[1]
    return place.name.removeprefix(trident.FEATURES_PREFIX) if place.name.startswith(trident.FEATURES_PREFIX) else ""


def _by_id(paths: Iterable[Path]) -> dict[str, Path]:
    """Of a slide's .h5 and .pt, the former, which has coordinates."""
    paths = list(paths)
    found: dict[str, Path] = {}
    for suffix in (".pt", ".h5"):
        endings = (f"{trident.PATCHES_SUFFIX}{suffix}", suffix)
        # Some scripts keep the slide's own extension, as in a.svs.pt.
        named = ((slide_id_of(slide_id_of(p.name, endings)), p) for p in paths if p.suffix.lower() == suffix)
        found |= by_slide_id(named)
    return dict(sorted(found.items()))
