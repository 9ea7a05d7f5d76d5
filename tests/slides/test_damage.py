import os
import signal

import numpy as np
import psutil
import pytest

import wsimil
from tests.builders import attributes, read_h5, tissue_image, write_slide
from tests.scanners import damage_tiles
from wsimil import limits
from wsimil.slides import process
from wsimil.slides.reader import ReferenceReader, fastest_reader
from wsimil.slides.slide import Slide

FEATURES = "work/features/timm-test_resnet"
IMAGE = tissue_image((11 * 256, 10 * 256))


@pytest.mark.parametrize("reader_of", [fastest_reader, ReferenceReader])
def test_only_the_squares_on_a_damaged_tile_are_lost(tmp_path, reader_of):
    path = write_slide(tmp_path / "a.tif", IMAGE[:1024, :1024])
    corners = np.array([(0, 0), (256, 0), (200, 100), (512, 0), (512, 512)])
    sound, read = np.zeros((2, 5, 256, 256, 3), np.uint8)
    with Slide(path) as slide:
        reader_of(slide, 0, corners, 256).read(0, sound)
    damage_tiles(path, [1])
    with Slide(path) as slide:
        assert reader_of(slide, 0, corners, 256).read(0, read).keys() == {1, 2}
    assert np.array_equal(read[[0, 3, 4]], sound[[0, 3, 4]])


@pytest.mark.parametrize(("reader", "downsamples"), [("auto", (1, 4)), ("openslide", (1, 4)), ("auto", (1,))])
def test_a_damaged_tile_is_dropped_and_counted_and_over_1_percent_fail_the_slide(
    here, tiny_encoder, caplog, reader, downsamples
):
    for name, numbers in (("sound", []), ("one", [12]), ("two", [12, 90])):
        damage_tiles(write_slide(here / f"slides/{name}.tif", IMAGE, downsamples=downsamples), numbers)
    assert wsimil.tile().tiles == 330
    report = wsimil.extract(**tiny_encoder, reader=reader, precision="fp32")
    assert report.tiles == 219 and "over 1% of its 110 tiles, first at x=256, y=256" in report.failed["two"]
    assert "1 damaged tile of 110 dropped" in caplog.text and not (here / FEATURES / "two.h5").exists()
    assert attributes(here / FEATURES / "one.h5")["damaged_tiles"] == 1
    for name in ("coords", "features"):
        kept, whole = (read_h5(here / FEATURES / f"{slide}.h5", name) for slide in ("one", "sound"))
        assert np.allclose(kept, np.delete(whole, 12, 0), atol=1e-5)
    assert wsimil.extract(**tiny_encoder, reader=reader).skipped == ["one", "sound"]


def test_damage_in_the_overview_level_hides_no_tissue(here):
    image = tissue_image((4096, 3072), (512, 512, 2560, 2048))
    write_slide(here / "slides/sound.tif", image)
    damage_tiles(write_slide(here / "slides/hit.tif", image), [0, 5], page=1)
    wsimil.tile()
    assert np.array_equal(*(read_h5(here / f"work/tiles/{name}.h5", "coords") for name in ("sound", "hit")))


@pytest.fixture
def reader_that(monkeypatch):
    """Makes the reader process run a statement where it would read the slide `bad`."""

    def patch(statement):
        program = (
            "import ctypes, time\n"
            "from wsimil.slides.formats import server, openslide_file as f\n"
            "read = f.OpenSlideFile.read\n"
            "def faulty(self, *arguments):\n"
            f"    if self._path.stem == 'bad': {statement}\n"
            "    return read(self, *arguments)\n"
            "f.OpenSlideFile.read = faulty\n"
            "server.serve()"
        )
        process.stop_idle_readers()
        monkeypatch.setattr(process, "ARGUMENTS", ["-c", program])
        monkeypatch.setattr(limits, "READER_SECONDS", 3)

    yield patch
    process.stop_idle_readers()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("ctypes.string_at(0)", "crashed (Segmentation fault"), ("time.sleep(1000)", "gave no answer in 3 s")],
)
def test_a_reader_that_crashes_or_hangs_fails_only_its_slide(here, tiny_encoder, reader_that, statement, cause):
    for name in ("a", "bad", "c"):
        write_slide(here / f"slides/{name}.tif", IMAGE[:512, :1024], coding="zlib")
    wsimil.tile()
    reader_that(statement)
    for report in (wsimil.extract(**tiny_encoder), wsimil.tile(overwrite=True)):
        assert report.done == ["a", "c"] and cause in report.failed["bad"]


def test_a_reader_that_is_killed_from_outside_costs_nothing(tmp_path):
    process.stop_idle_readers()
    with Slide(write_slide(tmp_path / "a.tif", IMAGE[:512, :512], coding="zlib")) as slide:
        (reader,) = (child for child in psutil.Process().children() if "server" in child.cmdline()[-1])
        os.kill(reader.pid, signal.SIGKILL)
        assert np.array_equal(slide.read((0, 0), 0, 256), IMAGE[:256, :256])
