"""The examples that start from features. Those that start from slides follow the demo, in cli/test_commands.py."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import wsimil

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_users_own_model_learns_with_cia(cohort, monkeypatch, capsys):
    (features,) = (cohort / "work/features").iterdir()
    monkeypatch.setattr(sys, "argv", ["example", str(features)])
    runpy.run_path(str(EXAMPLES / "own_attention_model.py"), run_name="__main__")
    assert capsys.readouterr().out.startswith("5 of 5 held-out slides")


def test_imported_features_are_trained_on_and_localised(here, trained):
    wsimil.export("theirs", format="clam", work=trained / "work")
    shutil.copy(trained / "labels.csv", here)
    shutil.copytree(trained / "annotations", here / "annotations")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", EXAMPLES / "imported_features.sh", "theirs", "mine", "--folds=2", "--epochs=2"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert result.returncode == 0, result.stderr
    metrics = json.loads((here / "work/runs/mine-abmil-cia-random/metrics.json").read_text())
    assert metrics["classification"]["auc"]["n"] == 12
    assert metrics["faithfulness"]["contribution"]["aopcr_millet"]["n"] == 12
    assert metrics["localization"]["contribution"]["pg@5"]["n"] == 6
