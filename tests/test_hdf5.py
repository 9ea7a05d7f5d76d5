"""Where h5py does not behave as plain files do."""

import os
import sys

import h5py
import numpy as np
import pytest

import wsimil
from tests.builders import tissue_image, write_h5, write_slide
from wsimil import WsimilError
from wsimil.store.foreign import read_foreign

IMAGE = tissue_image((512, 256))


def test_a_file_that_the_caller_has_open_is_not_taken_for_damaged(here):
    write_slide(here / "slides/a.tif", IMAGE)
    wsimil.tile()
    with h5py.File("work/tiles/a.h5"):
        assert wsimil.tile().skipped == ["a"]


def test_an_attribute_with_a_damaged_type_is_damage(here):
    write_slide(here / "slides/a.tif", IMAGE)
    wsimil.tile()
    write_h5(here / "other.h5", root={"kind": "x"}, features=np.ones((2, 2)))
    for path in (here / "work/tiles/a.h5", here / "other.h5"):
        text_in_utf8, text_in_no_encoding = b"\x19\x01\x01\x00", b"\x19\x01\x07\x00"
        path.write_bytes(path.read_bytes().replace(text_in_utf8, text_in_no_encoding))
    assert wsimil.tile().done == ["a"]
    with pytest.raises(WsimilError, match="damaged"):
        read_foreign(here / "other.h5")


def test_a_missing_filter_is_not_taken_for_damage(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        features = file.create_dataset("features", (2, 2), "f4", compression=32015, allow_unknown_filter=True)
        features.id.write_direct_chunk((0, 0), bytes(16))
    with pytest.raises(WsimilError, match="filter 32015"):
        read_foreign(tmp_path / "a.h5")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_folder_of_slides_may_be_named_in_latin_1(here, tiny_encoder):
    folder = here / os.fsdecode(b"H\xf4pital")
    write_slide(folder / "a.tif", IMAGE)
    assert wsimil.tile(folder).done == ["a"]
    assert wsimil.extract(**tiny_encoder).done == ["a"]
