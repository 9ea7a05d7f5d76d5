"""The examples, but for those that follow the demo, in cli/test_commands.py."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wsimil
from tests.builders import add_slides, options_of

EXAMPLES = Path(__file__).parents[1] / "examples"


def with_commands(*folders):
    return os.environ | {"PATH": os.pathsep.join(map(str, [*folders, Path(sys.executable).parent, os.environ["PATH"]]))}


def test_a_users_own_model_learns_with_cia(cohort, monkeypatch, capsys):
    (features,) = (cohort / "work/features").iterdir()
    monkeypatch.setattr(sys, "argv", ["example", str(features)])
    runpy.run_path(str(EXAMPLES / "own_attention_model.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith("5 of 5 held-out slides")


def test_imported_features_are_trained_on_and_localised(here, trained):
    wsimil.export("theirs", format="clam", work=trained / "work")
    shutil.copy(trained / "labels.csv", here)
    shutil.copytree(trained / "annotations", here / "annotations")
    command = ["sh", EXAMPLES / "imported_features.sh", "theirs", "mine", "--folds=2", "--epochs=2"]
    result = subprocess.run(command, capture_output=True, text=True, env=with_commands())
    assert result.returncode == 0, result.stderr
    metrics = json.loads((here / "work/runs/mine-abmil-cia-random/metrics.json").read_text())
    assert metrics["classification"]["auc"]["n"] == 12
    assert metrics["faithfulness"]["contribution"]["aopcr_millet"]["n"] == 12
    assert metrics["localization"]["contribution"]["pg@5"]["n"] == 6


def test_the_job_array_does_every_slide(here, tiny_encoder):
    add_slides(here, 3, 512)
    (here / "slides/broken.svs").write_bytes(b"no slide")
    tasks = [
        subprocess.Popen(
            ["sh", EXAMPLES / "slurm_array.sh", *options_of(tiny_encoder)],
            env=with_commands() | {"SLURM_ARRAY_TASK_ID": task, "SLURM_ARRAY_TASK_COUNT": "2"},
        )
        for task in "12"
    ]
    assert [task.wait() for task in tasks] == [0, 0]
    assert sorted(path.stem for path in (here / "work/features").glob("*/*.h5")) == list("012")


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid, and a loopback interface named lo")
def test_the_cluster_runs_on_the_jobs_that_it_submits(here, tiny_encoder):
    add_slides(here, 3, 512)
    (here / "bin").mkdir()
    # In place of SLURM's own, these run a job on this machine. dask-jobqueue deletes the script once it is submitted.
    (here / "bin/sbatch").write_text('#!/bin/sh\ncp "$1" job.sh\nsetsid bash job.sh >job.log 2>&1 &\necho $!')
    (here / "bin/scancel").write_text('#!/bin/bash\nkill -9 -- "-$1"')
    for script in (here / "bin").iterdir():
        script.chmod(0o755)
    command = [sys.executable, EXAMPLES / "slurm_cluster.py", "--jobs=1", "--interface=lo", *options_of(tiny_encoder)]
    result = subprocess.run(command, capture_output=True, text=True, env=with_commands(here / "bin"), timeout=200)
    assert result.stdout == "3 slides encoded, and 0 failed.\n", result.stderr
    assert "tls://127.0.0.1:" in (here / "job.sh").read_text()
