import os
import shutil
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


@pytest.fixture
def through_onednn(monkeypatch):
    """Takes the route of CPUs with AVX-512 on any that can run it."""
    import torch

    from wsimil.features.fusion import can_fuse

    monkeypatch.setattr("wsimil.models.products._HAS_AVX512", can_fuse(torch.float32))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The arguments of `extract` for a small ResNet with random weights."""
    import timm
    import torch

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "tiny.pt"
    torch.save(timm.create_model("test_resnet", zero_init_last=False).state_dict(), path)
    return {"encoder": "timm:test_resnet", "weights": path}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny_encoder):
    """A folder with slides from three scanners, whose tumours are a dark patch, and a run of three folds."""
    import wsimil
    from tests.builders import write_drawn_cohort

    folder = tmp_path_factory.mktemp("trained")
    write_drawn_cohort(folder)
    work = {"work": folder / "work"}
    wsimil.tile(folder / "slides", min_tissue=0.6, **work)
    wsimil.extract(**tiny_encoder, device="cpu", **work)
    wsimil.train(labels=folder / "labels.csv", folds=3, epochs=12, lr=3e-3, name="run", device="cpu", **work)
    return folder


@pytest.fixture
def cohort(here, trained):
    """A copy of it as the working directory."""
    shutil.copytree(trained, here, dirs_exist_ok=True)
    return here


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("neither chromium nor google-chrome is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails its test on a console error, a dialog or a request that would leave this machine, which it blocks."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_page(viewport={"width": 1200, "height": 800}) as opened:
        opened.set_default_timeout(15_000)
        opened.route(lambda url: not url.startswith(("file:", "data:", "http://127.0.0.1:")), refuse)
        opened.on("console", lambda message: faults.append(message.text))
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield opened
    assert faults == []
