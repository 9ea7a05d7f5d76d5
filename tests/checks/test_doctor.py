import os

import wsimil
from tests.builders import run_cli
from wsimil.slides import process


def test_this_machine_is_ready_but_for_gated_weights(here):
    no_account = {name: value for name, value in os.environ.items() if name != "HF_TOKEN"} | {"HF_HOME": str(here)}
    result = run_cli("doctor", "--encoder", "virchow2", env=no_account)
    assert result.returncode == 0 and "reads a sample slide" in result.stdout
    assert "huggingface.co/paige-ai/Virchow2" in result.stdout and not (here / "work").exists()


def test_what_is_broken_is_named_with_its_fix(here, monkeypatch):
    (here / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    (here / "file").touch()
    monkeypatch.setenv("PYTHONPATH", str(here))
    process.stop_idle_readers()
    monkeypatch.setattr(process, "ARGUMENTS", ["-c", "raise SystemExit(3)"])
    fixes = {each.subject: each.fix for each in wsimil.doctor(work="file/work") if each.verdict == "problem"}
    assert fixes.keys() == {"Libraries", "Slide reader", "Work folder"}
    assert (
        "headless" in fixes["Libraries"]
        and "openslide-bin" in fixes["Slide reader"]
        and "--work" in fixes["Work folder"]
    )
