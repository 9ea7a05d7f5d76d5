"""A file whose name is not valid UTF-8 fails alone, and says what to do."""

import logging
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import wsimil
from tests.builders import read_csv, run_cli, tissue_image, write_cohort, write_h5, write_slide

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")

LATIN_1 = os.fsdecode(b"caf\xe9")


def test_tiling_goes_on_under_shards_and_forgets_it_once_renamed(here):
    shutil.copy(write_slide(here / "slides/a.tif", tissue_image((512, 256))), f"slides/{LATIN_1}.tif")
    calls = [run_cli("tile", "--shard", shard) for shard in ("1/2", "2/2")]
    assert sorted(call.returncode for call in calls) == [0, 1]
    assert "not valid UTF-8. Rename it." in "".join(call.stderr for call in calls)
    assert "Rename it." in run_cli("status").stdout
    Path(f"slides/{LATIN_1}.tif").rename("slides/cafe.tif")
    report = wsimil.tile()
    assert (report.done, report.skipped, wsimil.status()[0].by_state["failed"]) == (["cafe"], ["a"], {})


def test_import_and_predict_go_on(here, caplog):
    caplog.set_level(logging.CRITICAL, "wsimil")  # pytest-xdist cannot pass on a log with such a name
    write_cohort(here, split=True)
    wsimil.train(epochs=1, device="cpu")
    write_h5(here / "clam/a.h5", features=np.ones((2, 16)))
    for source, folder in (("clam/a.h5", "clam"), ("work/features/toy/s0.h5", "own")):
        Path(folder).mkdir(exist_ok=True)
        shutil.copy(source, f"{folder}/{LATIN_1}.h5")
    shutil.copy("work/features/toy/s1.h5", "own/a.h5")
    for report in (wsimil.import_features("clam", encoder="x"), wsimil.predict("own", device="cpu", heatmaps=False)):
        assert report.done == ["a"] and "Rename it." in report.failed[LATIN_1]
    assert [row["slide_id"] for row in read_csv(here / "predictions/predictions.csv")] == ["a"]
