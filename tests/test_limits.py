"""Each input past a limit is refused by the command itself, with 2 GB of address space and 20 s of processor."""

import os
import resource
import struct
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import pytest
import tifffile

import wsimil
from tests.builders import rectangle, run_cli, tissue_image, write_asap, write_cohort, write_slide

ASAP = '<ASAP_Annotations><Annotations><Annotation PartOfGroup="Tumor">{}</Annotation></Annotations></ASAP_Annotations>'
ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "x"}">' for n in range(10))


def refusal(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    result = run_cli(*words, "--workers=1", preexec_fn=cap, env=one_thread)
    assert result.returncode in (1, 2) and "Unexpected" not in result.stderr, result.stderr
    return result.stderr


def retagged(path, tile, **tags):
    tifffile.imwrite(path, np.zeros((64, 64, 3), np.uint8), tile=tile, compression="zlib", metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value, dtype="I")


def vast_png(path):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))))


def test_vast_slides(here):
    (here / "slides").mkdir()
    retagged(here / "slides/wide.tif", (64, 64), ImageWidth=2_000_000_000, ImageLength=2_000_000_000)
    retagged(
        here / "slides/tile.tif", (64, 64), ImageWidth=60_000, ImageLength=60_000, TileWidth=60_000, TileLength=60_000
    )
    retagged(here / "slides/strip.tif", None, ImageWidth=90_000, ImageLength=90_000, RowsPerStrip=90_000)
    tifffile.imwrite(here / "slides/film.tif", np.zeros((1200, 4, 4, 3), np.uint8))
    vast_png(here / "slides/flat.png")
    assert refusal("tile", "--slide-mpp=0.5").count("over the limit") == 5


def polygon(vertices):
    return '[{"type": "Polygon", "coordinates": [[' + vertices + "[0,0]]]}]"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", lambda: f"<!DOCTYPE a [{ENTITIES}]>" + ASAP.format("&e9;"), "XML entities"),
        ("a.xml", lambda: ASAP.format("<a>" * 200_000 + "</a>" * 200_000), "levels of nesting"),
        ("a.xml", lambda: ASAP.format('<Coordinate X="1" Y="2"/>' * 3_000_000), "1,000,000 vertices"),
        ("a.xml", lambda: " " * 100_000_001, "limit of 100 MB"),
        ("a.geojson", lambda: "[" * 300_000 + "]" * 300_000, "nested too deeply"),
        ("a.geojson", lambda: polygon("[1,2]," * 5_000_000), "1,000,000 vertices"),
        ("a.geojson", lambda: polygon("[1,2]," * 1_000_001), "1,000,000 vertices"),
        (
            "a.geojson",
            lambda: polygon("".join(f"[{n * 7919 % 997},{n * 104729 % 991}]," for n in range(50_000))),
            "scribble",
        ),
        ("a.geojson", lambda: polygon("[1e300,1],[1,1e300],"), "fit numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_vast_annotations(here, name, content, cause):
    write_slide(here / "slides/a.tif", tissue_image((512, 512)))
    with zipfile.ZipFile(here / "outlines.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, content())
    assert cause in refusal("tile", "--regions=outlines.zip")


def test_too_many_outlines(here):
    write_slide(here / "slides/a.tif", tissue_image((512, 512)))
    write_asap(here / "a.xml", [("Tumor", rectangle(0, 0, 9, 9))] * 200_001)
    assert "200,000 outlines" in refusal("tile", "--regions=a.xml")


def test_vast_tables(here):
    write_slide(here / "slides/a.tif", tissue_image((512, 512)))
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "slide_id", "stray"
    book.save(here / "stray.xlsx")
    (here / "long.csv").write_text("slide_id,mpp\n" + "a,1\n" * 5_000_000)
    (here / "ragged.csv").write_text("slide_id,mpp" + ",x" * 100_000 + "\n" + "a,1\n" * 100_000)
    (here / "large.csv").touch(), os.truncate(here / "large.csv", 10**10)
    for name in ("stray.xlsx", "long.csv", "ragged.csv", "large.csv"):
        assert "over the limit" in refusal("tile", "--slide-mpp", name)


def test_feature_files_neither_reach_into_others_nor_fill_the_memory(here):
    (here / "clam").mkdir()
    with h5py.File(here / "secret.h5", "w") as file:
        file["rows"] = np.ones((4, 4))
    layout = h5py.VirtualLayout((4, 4), float)
    layout[:] = h5py.VirtualSource(here / "secret.h5", "rows", (4, 4))
    ways = {
        "link": lambda file: file.update(features=h5py.ExternalLink(here / "secret.h5", "rows")),
        "virtual": lambda file: file.create_virtual_dataset("features", layout),
        "raw": lambda file: file.create_dataset("features", (4, 4), "f4", external=[(here / "secret.h5", 0, 64)]),
        "vast": lambda file: file.create_dataset("features", (10**6, 10**4), "f4", chunks=(1, 1024)),
        "wide": lambda file: file.update(features=np.ones((1, 20_000), "f4")),
    }
    for name, write in ways.items():
        with h5py.File(here / f"clam/{name}.h5", "w") as file:
            write(file)
    errors = refusal("import", "clam", "--encoder=x")
    assert (errors.count("points to data in other files"), errors.count("over the limit")) == (3, 2)


def test_a_model_file_is_held_to_the_same(here):
    write_cohort(here, split=True)
    path = wsimil.train(epochs=1, device="cpu").folder / "repeat_0/fold_0/model.h5"
    with h5py.File(path, "r+") as file:
        file.attrs["feature_set"] = '{"width": 1000000000}'
    with pytest.raises(wsimil.WsimilError, match="over the limit"):
        wsimil.load_model(path)
    with h5py.File(path, "r+") as file:
        file["weights/more"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(wsimil.WsimilError, match="other files"):
        wsimil.load_model(path)
