"""The demo's cohort: slides/, annotations/ and labels.csv, as a user would have them."""

from pathlib import Path

import cv2
import numpy as np

from wsimil.demo.drawing import draw_slide
from wsimil.demo.files import write_asap, write_pyramid
from wsimil.errors import require
from wsimil.progress import progress
from wsimil.settings import DEFAULT_ANNOTATIONS, DEFAULT_LABELS, DEFAULT_SLIDES
from wsimil.store.atomic import write_bytes
from wsimil.tables.cells import csv_text

_SIDE_AT_20X = 2816


def draw_cohort(folder: Path, count: int) -> None:
    """Half the slides have a lesion, a third are for testing, and a quarter are scanned at 40x."""
    rows = [
        (f"synthetic_{n:03}", f"case_{n:03}", ("normal", "tumor")[n % 2], "test" if n % 3 == 2 else "train")
        for n in range(count)
    ]
    labels, table = folder / DEFAULT_LABELS, csv_text(("slide_id", "case_id", "label", "split"), rows).encode()
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))
    require(
        is_new or (labels.is_file() and labels.read_bytes() == table),
        f"{folder} holds files that are not this demo's. Name a new folder: wsimil demo DIR.",
    )
    write_bytes(labels, table)
    with progress("draw", count, "slides") as advance:
        for number, (slide_id, _, label, _) in enumerate(rows):
            path = folder / DEFAULT_SLIDES / f"{slide_id}.tif"
            if not path.exists():
                drawing = draw_slide(np.random.default_rng(number), _SIDE_AT_20X, label == "tumor")
                zoom = 2 if number % 8 < 2 else 1
                if drawing.lesions:
                    write_asap(folder / DEFAULT_ANNOTATIONS / f"{slide_id}.xml", [zoom * x for x in drawing.lesions])
                write_pyramid(path, cv2.resize(drawing.rgb, None, fx=zoom, fy=zoom), 0.5 / zoom)
            advance(1)
