import shutil
from pathlib import Path

import pytest

from tests.formats.writing import write_encoder


@pytest.fixture
def format_1(here):
    """A copy of the kept folder as the working directory."""
    shutil.copytree(Path(__file__).with_name("format-1"), here, dirs_exist_ok=True)
    return here


@pytest.fixture(scope="session")
def kept_weights(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("weights") / "encoder.pt")
