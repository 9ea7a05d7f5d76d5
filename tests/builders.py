"""Slides, features and annotations made from parameters."""

import csv
import io
import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import h5py
import imagecodecs
import numpy as np
import openslide
import tifffile
from PIL import Image

from wsimil.outlines.files import DrawnFile
from wsimil.outlines.reading import TUMOUR_ROLES, read_region
from wsimil.store.features import FeaturesOrigin, write_features
from wsimil.store.tiles import Geometry

GLASS = (242, 241, 243)

SCANNERS = {
    "generic40": {"mpp": 0.243, "downsamples": (1, 2, 4, 8), "tile": 512},
    "aperio40": {"mpp": 0.2525, "downsamples": (1, 4, 16), "tile": 240, "aperio": True},
    "aperio20": {"mpp": 0.499, "downsamples": (1, 4), "tile": 256, "aperio": True},
    "aperio20-rgb": {"mpp": 0.499, "downsamples": (1,), "tile": 240, "aperio": True, "coding": "rgb"},
}


def tissue_image(size, box=None, seed=0):
    """Glass with a mottled pink rectangle at `box` (left, top, right, bottom); by default it covers everything."""
    left, top, right, bottom = box or (0, 0, *size)
    image = np.full((size[1], size[0], 3), GLASS, np.uint8)
    noise = np.random.default_rng(seed).normal(0, 1, ((bottom - top) // 10 + 1, (right - left) // 10 + 1, 1))
    texture = np.clip((200, 120, 180) + noise * (28, 34, 22), 0, 255).astype(np.uint8)
    image[top:bottom, left:right] = cv2.resize(texture, (right - left, bottom - top), interpolation=cv2.INTER_CUBIC)
    return image


def write_slide(
    path, image, mpp=0.5, downsamples=(1, 4), tile=256, aperio=False, power=None, coding="ycbcr", absent=()
):
    """`coding` is ycbcr, rgb (with shared tables and no colour marker, as Aperio writes it) or zlib."""
    path.parent.mkdir(parents=True, exist_ok=True)
    description = (
        "Aperio Image Library\ntest" + (f"|MPP = {mpp}" if mpp else "") + (f"|AppMag = {power}" if power else "")
    )
    with tifffile.TiffWriter(path) as tiff:
        for downsample in downsamples:
            size = (image.shape[1] // downsample, image.shape[0] // downsample)
            level = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            options = {"tile": (tile, tile), "metadata": None, "description": description if aperio else None}
            if not aperio:
                options["subfiletype"] = int(downsample > 1)
                if mpp:
                    options |= {"resolution": (1e4 / mpp / downsample,) * 2, "resolutionunit": "centimeter"}
            if coding == "zlib":
                tiff.write(level, compression="zlib", photometric="rgb", **options)
                continue
            streams = [jpeg(part, coding) for part in stored_tiles(level, tile)]
            if coding == "rgb":
                options |= {"jpegtables": _jpeg_tables(), "compressionargs": {"outcolorspace": "rgb"}}
            tiles = (b"" if downsample == 1 and n in absent else stream for n, stream in enumerate(streams))
            subsampling = (1, 1) if coding == "rgb" else (2, 2)
            layout = {"shape": level.shape, "dtype": "uint8", "photometric": coding, "subsampling": subsampling}
            tiff.write(tiles, compression="jpeg", **layout, **options)
    return path


def stored_tiles(level, tile):
    padded = np.pad(level, ((0, -level.shape[0] % tile), (0, -level.shape[1] % tile), (0, 0)))
    return [
        padded[y : y + tile, x : x + tile] for y in range(0, len(padded), tile) for x in range(0, padded.shape[1], tile)
    ]


def jpeg(pixels, coding="ycbcr"):
    if coding == "ycbcr":
        return imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), 85, subsampling="420")
    # Passing RGB off as YCbCr stores it unconverted. Cutting the JFIF marker leaves nothing to say which it is.
    stream = _pillow_jpeg(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes()), streamtype=2)
    return stream[:2] + stream[stream.index(b"\xff\xc0") :]


def _jpeg_tables():
    return _pillow_jpeg(Image.new("YCbCr", (16, 16)), streamtype=1)


def _pillow_jpeg(image, streamtype):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85, subsampling=0, streamtype=streamtype)
    return buffer.getvalue()


def write_h5(path, attrs=(), root=(), **datasets):
    """As another tool would; `attrs` go on the coordinates."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(root)
        if attrs:
            file["coords"].attrs.update(attrs)


def read_h5(path, name):
    with h5py.File(path) as file:
        return file[name][()]


def attributes(path, name="/"):
    with h5py.File(path) as file:
        return dict(file[name].attrs)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def plain_tiles(slide_path, h5_path):
    """The tiles of a tiles or features file, as CLAM reads them."""
    geometry = attributes(h5_path, "coords")
    with openslide.OpenSlide(slide_path) as slide:
        return [
            slide.read_region(corner, int(geometry["patch_level"]), (int(geometry["patch_size"]),) * 2).convert("RGB")
            for corner in read_h5(h5_path, "coords").tolist()
        ]


def write_bag(work, slide_id, features, encoder="toy", weights_hash="w", mpp=0.5):
    """Tile i of the bag is at (256 i, 0)."""
    coords = np.column_stack([256 * np.arange(len(features)), np.zeros(len(features), int)])
    geometry = Geometry(256, 0, 256, mpp, mpp, 256, 0, mpp, 256 * len(features), 256)
    origin = FeaturesOrigin(encoder, weights_hash, slide_id, slide_id, "direct", "fp32", "cpu", 4, 1)
    path = work / "features" / encoder / f"{slide_id}.h5"
    count, width = features.shape
    write_features(path, [features.astype(np.float32)], width, "float32", count, coords, geometry, origin)


def bag_headers(slide_ids, copies=()):
    """What `build_cohort` needs to know of the features. The slides in `copies` are all one file."""
    origins = {slide: SimpleNamespace(slide_fingerprint="same" if slide in copies else slide) for slide in slide_ids}
    return {slide: SimpleNamespace(count=1, origin=origin) for slide, origin in origins.items()}


def write_cohort(folder, slides=24, classes=("normal", "tumor"), slides_per_case=1, split=False):
    """Bags of 16 noisy features in which the first three tiles show the class, with labels and annotations."""
    rng = np.random.default_rng(0)
    lines = ["slide_id,case_id,label" + ",split" * split]
    for n in range(slides):
        case = n // slides_per_case
        label = case % len(classes)
        bag = rng.normal(0, 1, (rng.integers(12, 30), 16))
        if label:
            bag[:3, 2 * label : 2 * label + 2] += 6
            write_asap(folder / "annotations" / f"s{n}.xml", [("Tumor", rectangle(10, 10, 700, 200))])
        write_bag(folder / "work", f"s{n}", bag)
        lines.append(f"s{n},c{case},{classes[label]}" + f",{'train' if n < slides * 2 / 3 else 'test'}" * split)
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")


TUMOUR = (70, 30, 110)


def write_drawn_cohort(folder):
    """Twelve slides of 5 x 3 tiles. The odd ones have a tumour of two tiles, and the first two are one patient's."""
    lines = ["slide_id,case_id,label"]
    for n in range(12):
        name, scanner = list(SCANNERS.items())[n % 3]
        side = 512 if name.endswith("40") else 256
        image = tissue_image((7 * side + 33, 5 * side + 17), (side, side, side * 25 // 4, 4 * side), seed=n)
        if n % 2:
            left, top, right, bottom = (side * edge for edge in (1 + n % 4, 1 + n % 3, 3 + n % 4, 2 + n % 3))
            image[top:bottom, left:right] = image[top:bottom, left:right] // 8 + np.uint8(TUMOUR)
            write_asap(folder / f"annotations/s{n}.xml", [("Tumor", rectangle(left, top, right, bottom))])
        write_slide(folder / f"slides/s{n}.tif", image, **scanner)
        lines.append(f"s{n},c{max(n, 1)},{'tumor' if n % 2 else 'normal'}")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")


def rectangle(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def write_asap(path, outlines, kind="Polygon"):
    annotations = "".join(
        f'<Annotation Name="a" Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>\n' for order, (x, y) in enumerate(points))
        + "</Coordinates></Annotation>"
        for group, points in outlines
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<ASAP_Annotations><Annotations>{annotations}</Annotations></ASAP_Annotations>")
    return path


def read_tumour(path, groups=None, bounds_corner=(0, 0)):
    return read_region(DrawnFile(path), TUMOUR_ROLES.with_given(groups), bounds_corner)


def run_cli(*words, **options):
    return subprocess.run([sys.executable, "-m", "wsimil", *map(str, words)], capture_output=True, text=True, **options)


def add_slides(here, count, side=1280):
    for number in range(count):
        write_slide(here / f"slides/{number}.tif", tissue_image((side, side), seed=number))


def start(*words):
    return subprocess.Popen(
        [sys.executable, "-m", "wsimil", *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def options_of(encoder):
    return [f"--{name}={value}" for name, value in encoder.items()]


def contents(folder):
    """Every dataset of every HDF5 file, and the names of all other files."""
    found = {}
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        found[path.relative_to(folder)] = own = {}
        if path.suffix == ".h5":
            with h5py.File(path) as file:
                file.visititems(
                    lambda name, node, own=own: own.update({name: node[()].tolist()} if hasattr(node, "shape") else {})
                )
    return json.dumps({str(name): found[name] for name in sorted(found)}, default=repr)
