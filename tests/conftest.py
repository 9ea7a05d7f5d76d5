import os
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not os.environ.get("WSIMIL_SHARED"):
        pytest.skip("WSIMIL_SHARED does not name the folder of public test data")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture
def shared():
    return Path(os.environ["WSIMIL_SHARED"])


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty folder as the working directory, so that the default paths apply."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The arguments of `extract` for a small ResNet with random weights."""
    import timm
    import torch

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "tiny.pt"
    torch.save(timm.create_model("test_resnet", zero_init_last=False).state_dict(), path)
    return {"encoder": "timm:test_resnet", "weights": path}
