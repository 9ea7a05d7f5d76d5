import json
import shutil

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

import wsimil
from tests.builders import read_csv, read_h5, rectangle, write_asap, write_cohort
from tests.reference import curve_by_forward_passes
from wsimil import WsimilError

RUN = "toy-abmil"


@pytest.fixture
def folds(here):
    """A barely trained run, so that no figure is 100 whatever the code does."""
    write_cohort(here, 36)
    return sorted(wsimil.train(folds=3, epochs=1, lr=1e-4, device="cpu").folder.glob("repeat_0/*"))


def test_classification_equals_scikit_learn_on_predictions_csv(here, folds):
    metrics = wsimil.evaluate()[RUN]
    assert metrics == json.loads((here / f"work/runs/{RUN}/metrics.json").read_text())
    assert metrics["faithfulness"] is None
    rows, expected = read_csv(here / f"work/runs/{RUN}/predictions.csv"), []
    for fold in "012":
        own = [row for row in rows if row["fold"] == fold]
        y, called = ([row[column] == "tumor" for row in own] for column in ("label", "predicted"))
        by_calls = [score(y, called) for score in (sk.f1_score, sk.accuracy_score, sk.balanced_accuracy_score)]
        expected.append([sk.roc_auc_score(y, [float(row["p_tumor"]) for row in own]), *by_calls])
    for name, values in zip(("auc", "f1", "accuracy", "balanced_accuracy"), 100 * np.array(expected).T, strict=True):
        figure = metrics["classification"][name]
        assert (figure["mean"], figure["std"], figure["n"]) == pytest.approx((values.mean(), values.std(), 36))
        assert figure["ci95"][0] < figure["mean"] < figure["ci95"][1]


def test_faithfulness_equals_running_the_saved_models(here, folds):
    metrics = wsimil.evaluate(perturb=True)[RUN]
    areas, random = {"attention": [], "contribution": []}, []
    for fold in folds:
        model, kept = wsimil.load_model(fold / "model.h5"), []
        for row, slide in enumerate(read_h5(fold / "evaluation.h5", "faithfulness/slide_id")):
            bag = torch.from_numpy(read_h5(here / f"work/features/toy/{slide.decode()}.h5", "features"))
            label, output = int(slide[1:]) % 2, model(bag)
            if output.logits.softmax(0)[label] > 0.5:
                tile_logits = model.head.layer(output.values)
                shares = output.attention[0].softmax(0) * (tile_logits[:, label] - tile_logits[:, 1 - label])
                for score, values in (("attention", output.attention[0]), ("contribution", shares)):
                    curve = curve_by_forward_passes(model, bag, values.tolist(), label)
                    stored = read_h5(fold / "evaluation.h5", f"faithfulness/{score}/curves")[row]
                    assert np.abs(stored - curve).max() < 1e-5
                    areas[score].append(100 * np.mean(curve / curve[0]))
                kept.append(row)
        random.extend(read_h5(fold / "evaluation.h5", "faithfulness/random/curves")[kept])

    random = np.array(random)
    for score, values in areas.items():
        aupc, aopcr = (metrics["faithfulness"][score][name] for name in ("aupc", "aopcr"))
        assert (aupc["mean"], aupc["std"]) == pytest.approx((np.mean(values), np.std(values)), abs=1e-3)
        assert aopcr["mean"] == pytest.approx(100 * np.mean(random / random[..., :1]) - np.mean(values), abs=1e-3)
        assert aupc["n"] == len(values) == sum(c[score]["aupc"]["n"] for c in metrics["faithfulness_by_class"].values())
    assert wsimil.evaluate()[RUN] == metrics


def test_localisation_equals_scikit_learn_and_leaves_out_the_unannotated(here, folds, caplog):
    (here / "annotations/s1.xml").unlink()
    (here / "annotations/s3.xml").rename(here / "annotations/s3.svs.XML")
    write_asap(here / "annotations/s5.xml", [("Tumor", rectangle(0, 900, 50, 950))])  # beside every tile
    metrics = wsimil.evaluate()[RUN]["localization"]
    assert "1 slide (s1)" in caplog.text and "tumour of s5, which counts as a miss" in caplog.text

    for score, figures in metrics.items():
        expected = []
        for fold in folds:
            names = ("slide_id", "tile_offsets", f"tiles/{score}")
            slides, offsets, stored = (read_h5(fold / "predictions.h5", name) for name in names)
            scores = {int(slide[1:]): stored[offsets[row] : offsets[row + 1]] for row, slide in enumerate(slides)}
            numbers = scores.keys() - {1}
            scores = {n: values[:, -1] for n, values in scores.items()}
            truths = {n: (np.arange(len(scores[n])) < 3) & (n % 2 == 1 and n != 5) for n in numbers}
            tumours = [n for n in numbers if n % 2]
            pooled = [
                sk.average_precision_score(*(np.concatenate([values[n] for n in pool]) for values in (truths, scores)))
                for pool in (tumours, numbers)
            ]
            each = np.mean([sk.average_precision_score(truths[n], scores[n]) for n in tumours if n != 5])
            expected.append([*pooled, each, np.mean([truths[n][np.argsort(scores[n])[-5:]].any() for n in tumours])])
        names = ("auprc", "auprc_all_slides", "auprc_per_slide", "pg@5")
        assert [figures[name]["mean"] for name in names] == pytest.approx(100 * np.mean(expected, axis=0))
        assert [figures[name]["n"] for name in names] == [17, 35, 16, 17]


def test_localisation_never_guesses_the_positive_class(here, caplog):
    write_cohort(here, classes=("zero", "lesion"), split=True)
    wsimil.train(epochs=8, lr=1e-3, device="cpu")
    shutil.rmtree(here / "work/features")  # evaluation needs only the run
    assert wsimil.evaluate()[RUN]["localization"] is None and "--positive" in caplog.text
    assert wsimil.evaluate(positive="Lesion")[RUN]["localization"]["contribution"]["pg@5"]["mean"] == 100


def test_with_no_annotated_slide_the_figures_are_null(here, folds):
    (here / "none").mkdir()
    figure = wsimil.evaluate(annotations="none")[RUN]["localization"]["attention"]["pg@5"]
    assert figure == {"mean": None, "std": None, "ci95": None, "n": 0}


def test_three_classes_get_macro_figures(here):
    write_cohort(here, 36, "abc", split=True)
    rows = read_csv(wsimil.train(epochs=1, device="cpu").folder / "predictions.csv")
    figures = wsimil.evaluate(perturb=True)[RUN]["classification"]
    y, called = ([row[column] for row in rows] for column in ("label", "predicted"))
    probabilities = [[float(row[f"p_{name}"]) for name in "abc"] for row in rows]
    assert figures["auc"]["mean"] == pytest.approx(100 * sk.roc_auc_score(y, probabilities, multi_class="ovr"))
    assert figures["f1"]["mean"] == pytest.approx(100 * sk.f1_score(y, called, average="macro"))


def test_wrong_calls(folds):
    for options, message in (
        ({"run": "nope"}, RUN),
        ({"annotations": "nope"}, "nope is not a folder"),
        ({"positive": "nope"}, "normal, tumor"),
        ({"groups": {"a": "b"}}, "tumor, exclude, ignore"),
        ({"work": "nope"}, "wsimil train"),
    ):
        with pytest.raises(WsimilError, match=message):
            wsimil.evaluate(**options)
