import json

import numpy as np
import pytest
from scipy.stats import spearmanr

import wsimil
from tests.builders import read_h5, run_cli, write_cohort
from wsimil import WsimilError


def attention_by_slide(run):
    found = {}
    for path in run.folder.glob("*/*/predictions.h5"):
        parts = np.split(read_h5(path, "tiles/attention")[:, 0], read_h5(path, "tile_offsets")[1:-1])
        found |= {int(slide[1:]): part for slide, part in zip(read_h5(path, "slide_id"), parts, strict=True)}
    return found


def test_differences_and_agreement(here):
    write_cohort(here, 36)
    a, b = (wsimil.train(folds=3, epochs=1, lr=3e-5, seed=n, split_seed=0, name=name) for n, name in enumerate("ab"))
    comparison, metrics = wsimil.compare("a", "b", perturb=True), wsimil.evaluate()
    assert comparison == json.loads((here / "work/comparisons/a--b.json").read_text())
    auc = comparison["difference"]["classification"]["auc"]
    assert auc["mean"] == pytest.approx(np.subtract(*(metrics[n]["classification"]["auc"]["mean"] for n in "ab")))
    assert auc["ci95"][0] < auc["mean"] < auc["ci95"][1]

    name = "faithfulness/attention/aupc"
    areas = [np.concatenate([read_h5(p, name) for p in sorted(run.folder.glob("*/*/evaluation.h5"))]) for run in (a, b)]
    aupc, gaps = comparison["difference"]["faithfulness"]["attention"]["aupc"], areas[0] - areas[1]
    assert (aupc["mean"], aupc["n"]) == pytest.approx((np.nanmean(gaps), np.isfinite(gaps).sum())) and aupc["n"] < 36

    first, second = attention_by_slide(a), attention_by_slide(b)
    for subset, slides, tiles in (
        ("all_slides", range(36), None),
        ("positive_slides", range(1, 36, 2), None),
        ("positive_tiles", range(1, 36, 2), 3),
    ):
        values = [100 * spearmanr(first[n][:tiles], second[n][:tiles]).statistic for n in slides]
        figure = comparison["spearman"][subset]
        assert (figure["mean"], figure["std"], figure["n"]) == pytest.approx(
            (np.mean(values), np.std(values), len(values))
        )

    itself = wsimil.compare("a", "a")  # pairing cancels all that the draws of patients add
    assert itself["difference"]["classification"]["auc"]["ci95"] == [0, 0]
    assert "Spearman, tumour tiles" in run_cli("compare", "a", "b").stdout


def test_only_what_both_runs_have_on_the_same_slides_is_compared(here):
    write_cohort(here, split=True)
    wsimil.train(epochs=1, name="a")
    wsimil.train(epochs=1, name="mean", model="mean", repeats=2)
    comparison = wsimil.compare("a", "mean")
    assert comparison["spearman"] is comparison["difference"]["localization"]["attention"] is None
    assert comparison["difference"]["localization"]["contribution"]["auprc"]["mean"] is not None

    (here / "labels.csv").write_text((here / "labels.csv").read_text().replace("c23,tumor", "c23,normal"))
    wsimil.train(epochs=1, name="relabelled")
    with pytest.raises(WsimilError, match=r"cannot be paired.*s23"):
        wsimil.compare("a", "relabelled")
