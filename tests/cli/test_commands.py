import inspect
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import h5py
import pytest

import wsimil
from tests.builders import run_cli, tissue_image, write_slide

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_demo_then_the_examples_on_its_cohort(here, monkeypatch, capsys):
    result = run_cli("demo", "--slides", 12)
    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stdout and "PG@5" in result.stdout and "\x1b" not in result.stderr
    assert Path(result.stdout.split()[-1]).read_text().startswith("<!doctype html>")
    monkeypatch.chdir("wsimil-demo")
    metrics = json.loads(Path("work/runs/resnet50-abmil-cia-random/metrics.json").read_text())
    assert metrics["classification"]["auc"]["n"] == 4
    assert metrics["localization"]["contribution"]["pg@5"]["mean"] == 100

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", EXAMPLES / "four_commands.sh", "resnet50"]
    again = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path}, check=True)
    assert again.stdout.count("already done") == 3

    runpy.run_path(str(EXAMPLES / "python_api.py"), run_name="__main__")
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "resnet50-abmil",
        "resnet50-abmil-cia-random",
    ]


def test_demo_leaves_a_users_folder_alone(here):
    (here / "labels.csv").write_text("mine")
    assert run_cli("demo", ".").returncode == 2
    assert [path.read_text() for path in here.iterdir()] == ["mine"]


def test_bad_files_are_named_and_the_rest_are_done(here):
    whole = write_slide(here / "slides/good.svs", tissue_image((2048, 2048)), aperio=True).read_bytes()
    bad = {"empty": b"", "half": whole[: len(whole) // 2], "tail": whole[:-100], "stub": whole[:20], "[b]text": b"hi"}
    for name, content in bad.items():
        (here / f"slides/{name}.svs").write_bytes(content)
    result = run_cli("tile")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    errors = [line for line in result.stderr.splitlines() if not line.startswith("tile:")]
    assert len(errors) == len(bad)
    for name in bad:
        (line,) = [line for line in errors if f"{name}.svs" in line]
        assert ("empty file" if name == "empty" else "truncated") in line
    assert [path.name for path in (here / "work/tiles").glob("*.h5")] == ["good.h5"]

    for name in bad:
        (here / f"slides/{name}.svs").write_bytes(whole)
    result = run_cli("tile")
    assert result.returncode == 0 and "Tiled 5 slides" in result.stdout and "1 already done" in result.stdout


def test_a_wrong_call_gets_one_line_and_debug_gets_the_traceback(here):
    result = run_cli("tile")
    assert result.returncode == 2 and result.stderr.startswith("error: slides does not exist")
    assert len(result.stderr.splitlines()) == 1
    assert "Traceback" in run_cli("tile", "--debug").stderr and "Traceback" in run_cli("--debug", "tile").stderr


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["tile"], ["status"]])
def test_no_torch_where_none_is_needed(here, words):
    write_slide(here / "slides/a.tif", tissue_image((512, 512)))
    result = run_cli(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and "typer" in result.stderr and "torch" not in result.stderr


@pytest.mark.parametrize(
    "verb",
    [
        "tile",
        "extract",
        "import_features",
        "export",
        "train",
        "evaluate",
        "compare",
        "study",
        "doctor",
        "heatmap",
        "predict",
    ],
)
def test_every_option_reaches_the_api(verb, monkeypatch):
    expected = inspect.signature(getattr(wsimil, verb)).parameters
    command = getattr(import_module(f"wsimil.cli.{verb.removesuffix('features')}"), verb)
    own = inspect.signature(command).parameters
    given = {name: name for name in own if name != "group"}

    def api(**received):
        assert received.keys() == expected.keys()
        assert all(value == name for name, value in received.items() if name != "groups")
        assert all(
            str(own[name].default) == str(expected[name].default) for name in received.keys() - {"groups", "slides"}
        )
        raise StopIteration

    monkeypatch.setattr(wsimil, verb, api)
    with pytest.raises(StopIteration):
        command(**given)


def test_ctrl_c_leaves_only_whole_files_and_the_same_command_goes_on(here, tiny_encoder):
    path = write_slide(here / "slides/0.tif", tissue_image((2560, 2560)))
    for name in range(1, 40):
        (here / f"slides/{name}.tif").symlink_to(path)
    wsimil.tile()
    options = [f"--{name}={value}" for name, value in tiny_encoder.items()]
    features = here / "work/features/timm-test_resnet"
    with subprocess.Popen(
        [sys.executable, "-m", "wsimil", "extract", *options],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    ) as process:
        while process.poll() is None and not any(features.glob("*.h5")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    kept = list(features.iterdir())
    assert process.returncode == 130 and 0 < len(kept) < 40 and {path.suffix for path in kept} == {".h5"}
    report = wsimil.extract(**tiny_encoder)
    assert (len(report.skipped), len(report.done)) == (len(kept), 40 - len(kept))


def test_a_file_from_a_newer_format_is_refused_not_replaced(here):
    write_slide(here / "slides/a.tif", tissue_image((512, 512)))
    wsimil.tile()
    with h5py.File(here / "work/tiles/a.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(wsimil.WsimilError, match="newer wsimil"):
        wsimil.tile()


def test_an_option_without_its_value_says_what_it_takes(here):
    result = run_cli("train", "--cia")
    assert result.returncode == 2 and all(choice in result.stderr for choice in ("random", "uniform", "none"))
