import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wsimil
from tests.builders import read_csv, read_h5, run_cli, write_bag, write_cohort
from wsimil import WsimilError
from wsimil.studies.file import read_study
from wsimil.studies.grid import plan_pairs, plan_panels

GRID = """
baseline = "ABMIL"
metrics = ["auc", "aupc", "pg@5", "all_slides"]
[train]
epochs = 1
lr = 3e-5
folds = 2
[[grid]]
model = "mean"
[[grid]]
cia = ["none", "random"]
cia-weight = [0.2, 1]
seed = [1, 2]
"""


def study(text, **options):
    Path("my.toml").write_text(text, encoding="utf-8")
    return wsimil.study("my.toml", device="cpu", **options)


def test_a_grid_shares_its_splits_pools_its_seeds_and_resumes(here):
    write_cohort(here)
    assert study(GRID, dry_run=True).trained == 14 and not (here / "work/runs").exists()
    done = study(GRID)
    runs = read_csv(done.folder / "runs.csv")
    assert [run["model"] for run in runs] == ["MeanMIL", *np.repeat(["ABMIL", "CIA-MIL", "CIA-MIL (weight 1)"], 2)]
    assert len({(here / "work/runs" / run["run"] / "splits.csv").read_text() for run in runs}) == 1

    aucs = [
        json.loads((here / "work/runs" / r["run"] / "metrics.json").read_text())["classification"]["auc"] for r in runs
    ]
    results = {(row["model"], row["metric"], row["score"]): row for row in read_csv(done.folder / "results.csv")}
    abmil = float(results["ABMIL", "auc", ""]["mean"])
    assert abmil == pytest.approx((aucs[1]["mean"] + aucs[2]["mean"]) / 2) and aucs[1] != aucs[2]
    assert ("MeanMIL", "aupc", "attention") not in results and ("MeanMIL", "pg@5", "contribution") in results
    difference = read_csv(done.folder / "differences.csv")[0]
    assert (difference["model"], float(difference["mean"])) == (
        "MeanMIL − ABMIL",
        pytest.approx(aucs[0]["mean"] - abmil),
    )
    assert f"| ABMIL | attention | {abmil:.1f} ± " in (done.folder / "results.md").read_text(encoding="utf-8")
    assert f"ABMIL & {abmil:.1f} $\\pm$ " in (done.folder / "results.tex").read_text()
    assert len(read_csv(done.folder / "agreement.csv")) == 2
    assert all(np.asarray(Image.open(done.folder / name)).std() > 10 for name in ("removal.png", "auc-aupc.png"))

    tables = {path: path.read_bytes() for path in done.folder.glob("*.csv")}
    shutil.rmtree(here / "work/runs" / runs[3]["run"] / "repeat_0/fold_1")
    assert study(GRID).trained == 1 and all(path.read_bytes() == content for path, content in tables.items())
    (done.folder / "notes.md").write_text("mine")
    assert study('metrics = ["auc"]' + GRID[GRID.index("\n[train]") :].replace("[1, 2]", "2")).trained == 0
    assert {path.stem for path in done.folder.iterdir()} == {"notes", "report", "results", "runs"}


def test_rows_are_titled_by_what_their_grid_varies(tmp_path):
    (tmp_path / "s.toml").write_text(
        "[train]\ncia_weight = 1\nvote = true\n[grid]\ncia = ['none', 'uniform']\nbag_size = 8\ncentre = [true, false]"
    )
    assert list(plan_panels(read_study(tmp_path / "s.toml"), {})[0].rows) == [
        "ABMIL (bag size 8)",
        "ABMIL (bag size 8, no centre)",
        "CIA-MIL (uniform, bag size 8)",
        "CIA-MIL (uniform, bag size 8, no centre)",
    ]


def test_cohorts_and_encoders_stand_side_by_side_and_names_stay_text(here):
    for folder in ("one", "two"):
        write_cohort(here / folder, split=True)
        for path in (here / folder / "work/features/toy").iterdir():
            write_bag(here / folder / "work", path.stem, read_h5(path, "features")[:, :8], encoder="half")
    text = """
        train = {epochs = 1}
        grid = {name = '<b>|50% $\\x$', encoder = ["toy", "half"]}
        cohort = [
            {name = "=1+1", work = "one/work", labels = "one/labels.csv", annotations = "one/annotations"},
            {name = "../two", work = "two/work", labels = "two/labels.csv"},
        ]
    """
    (here / "my.toml").write_text(text, encoding="utf-16")
    result = run_cli("study", "my.toml")
    assert result.returncode == 0 and result.stderr.count("24 slides of 24 patients") == 1, result.stderr
    folder = here / "work/studies/my"
    assert result.stdout.count(r"| \<b\>\|50% \$\\x\$ |") == 4 and result.stdout.count("PG@5") == 2
    assert read_csv(folder / "results.csv")[0]["cohort"] == "'=1+1" and len(list(folder.glob("removal-*.png"))) == 4
    *_, groups, titles, _, row, _, _ = (folder / "results.tex").read_text().splitlines()
    assert groups.count(r"\multicolumn{10}") == groups.count(r"\multicolumn{6}") == 2
    assert row.startswith(r"$<$b$>$$|$50\% \$\textbackslash{}x\$ &") and row.count("&") == titles.count("&") == 32

    (here / "two/work/features/half/s3.h5").unlink()
    with pytest.raises(WsimilError, match="do not have the same slides"):
        study(text, overwrite=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"no \[grid\]"),
        ("[grid]\nmodel = abmil", "not valid TOML.*line 2"),
        ("[grid]\nmodels = 'abmil'", "Did you mean model"),
        ("[grid]\nfolds = [3, 5]", r"Put it in \[cohort\]"),
        ("[grid]\nseed = ['1']", "valid integer"),
        ("[grid]\nseed = []", "at least 1 item"),
        ("[grid]\nmodel = ['abmil', 'max']\ncia = 'random'", "--cia does not apply to --model max"),
        ("[grid]\nencoder = ['toy', 'uni']", "no features from uni"),
        ("[grid]\nname = 'x'\nlr = [0.1, 0.2]", "Two rows .* called x"),
        ("baseline = 'CLAM'\n[grid]\nseed = 1", "no row CLAM.*ABMIL"),
        ("metrics = ['auroc']\n[grid]\nseed = 1", "auroc is not known"),
        ("metrics = ['all_slides']\n[grid]\nseed = 1", "needs two rows"),
        ("metrics = ['froc']\n[grid]\nseed = 1", "needs outlines"),
        (f"[grid]\nseed = {list(range(999))}\nepochs = {list(range(1, 999))}", "over the limit"),
    ],
    ids=range(14),
)
def test_a_wrong_study_is_refused_before_any_work(here, text, message):
    write_cohort(here)
    shutil.rmtree(here / "annotations")
    with pytest.raises(WsimilError, match=f"my.toml.*{message}"):
        study(text)
    assert not (here / "work/runs").exists()


def test_a_bad_annotation_stops_a_study_before_any_training(here):
    write_cohort(here)
    (here / "annotations/s1.xml").write_text("<ASAP_Annotations>")
    with pytest.raises(WsimilError, match=r"s1\.xml is not well-formed"):
        study(GRID)
    assert not (here / "work/runs").exists()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("examples/studies/*.toml")), ids=lambda p: p.stem
)
def test_the_examples_are_valid(path):
    asked = read_study(path)
    panels = plan_panels(asked, {})
    assert panels and bool(plan_pairs(asked, panels)) == bool(asked.baseline or asked.compare)
