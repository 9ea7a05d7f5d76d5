"""The report, the comparison, the contact sheet and the viewer, in a browser."""

import http.client
import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import wsimil
from tests.builders import GLASS, read_csv, read_h5, tissue_image, write_bag, write_cohort, write_slide
from wsimil.tables.cells import csv_text
from wsimil.tables.table import read_table

ATTACK = "<img src=x onerror=alert(1)>"


def column(page, number, table="#slides"):
    return page.locator(f"{table} tbody td:nth-child({number})").all_inner_texts()


def width_of(image):
    return image.evaluate("async image => { await image.decode(); return image.naturalWidth }")


def test_the_report_has_the_runs_figures_and_leads_to_its_mistakes(cohort, page):
    rows = (cohort / "labels.csv").read_text().replace("s7,c7,tumor", "s7,c7,normal")
    (cohort / "labels.csv").write_text(rows), (cohort / "annotations/s7.xml").unlink()
    wsimil.train(folds=3, epochs=12, lr=3e-3, name="run", overwrite=True)
    metrics = wsimil.evaluate(perturb=True)["run"]
    shutil.copy("work/runs/run/report.html", "alone.html")
    predictions = read_csv(cohort / "work/runs/run/predictions.csv")
    shutil.rmtree("work")
    page.goto((cohort / "alone.html").as_uri())

    auc = metrics["classification"]["auc"]
    expect(page.locator("#metrics tbody tr").first).to_contain_text(f"{auc['ci95'][0]:.1f} to {auc['ci95'][1]:.1f}")
    titles = [
        "ROC curve",
        "Precision and recall",
        "Calibration",
        "Loss",
        "Validation AUC",
        "Removal: normal",
        "Removal: tumor",
    ]
    assert page.locator("figure:has(svg) h3").all_inner_texts() == titles
    pairs = [(row["label"], row["predicted"]) for row in predictions]
    counts = [str(pairs.count((label, called))) for label in ("normal", "tumor") for called in ("normal", "tumor")]
    assert page.locator("#confusion td.number").all_inner_texts() == counts
    assert (
        sum(int(text.split()[0]) for text in page.locator("#splits tbody tr").first.locator("td").all_inner_texts()[:3])
        == 12
    )

    wrong = [row for row in predictions if row["label"] != row["predicted"]]
    worst = min(wrong, key=lambda row: float(row[f"p_{row['label']}"]))["slide_id"]
    assert column(page, 1)[0] == worst and width_of(page.locator("#picture img")) == 1300
    page.get_by_role("button", name="Slide").click()
    assert column(page, 1) == [f"s{n}" for n in range(12)]
    for _ in range(2):
        page.get_by_role("button", name="p(label)").click()
    assert column(page, 5) == sorted(column(page, 5), reverse=True)
    page.locator("#slides td", has_text="s11").click()
    expect(page.locator("#picture figcaption")).to_contain_text("s11: contribution for tumor")


def test_names_stay_text_in_pages_tables_and_paths_without_any_slide(here, page):
    slides = ["<script>alert(1)<", "=1+1", ATTACK, "a#b%20?c", "'=2", "x\"y'z", "-", "@a"]
    classes, rng = ["=1+1", "../x", "</script>" + ATTACK], np.random.default_rng(0)
    ids = [f"{slide}{n or ''}" for n in range(3) for slide in slides]
    for slide in ids:
        write_bag(here / "work", slide, rng.normal(0, 1, (6, 4)))
    rows = [(slide, f"../{slide}", classes[n % 3]) for n, slide in enumerate(ids)]
    (here / "labels.csv").write_text(csv_text(("slide_id", "case_id", "label"), rows))
    run = wsimil.train(folds=2, epochs=1, name="../<b>run").folder
    wsimil.train(folds=2, epochs=1, model="mean"), wsimil.evaluate(perturb=True)
    for name in classes:
        assert wsimil.heatmap(ids[:3], run=run.name, class_name=name).failed == {}
    assert wsimil.predict("work/features/toy", run=run.name, heatmaps=False).failed == {}

    assert sorted(path.name for path in here.iterdir()) == ["labels.csv", "predictions", "work"]
    assert len(list((run / "heatmaps").glob("[!.]*.png"))) == 9
    for path in (run / "splits.csv", run / "predictions.csv", here / "predictions/predictions.csv"):
        assert {row[0] for row in read_table(path).rows} == set(ids)
        assert not any(cell[:1] in "=+@" for row in read_csv(path) for cell in (*row, *row.values()))
    assert sorted((row[0], row[1], row[4]) for row in read_table(run / "predictions.csv").rows) == sorted(rows)

    page.goto((here / "work/report.html").as_uri())
    page.get_by_role("link", name=run.name).first.click()
    expect(page.locator("h1")).to_have_text(run.name)
    assert sorted(zip(*(column(page, n) for n in (1, 2, 3)), strict=True)) == sorted(rows)
    assert page.locator("img").count() == 1 and width_of(page.locator("img")) == 440
    with wsimil.view(port=0) as viewer:
        page.goto(viewer.url)
        page.select_option("#slide", ATTACK)
        expect(page.locator("#problem")).to_contain_text(f"The slide {ATTACK} is missing")
        expect(page.locator("#verdict")).to_contain_text("Labelled </script>")


def test_runs_share_a_table_only_if_they_had_the_same_test(here, page):
    write_cohort(here)
    for name in ("a", "b"):
        wsimil.train(folds=2, epochs=1, name=name, seed=ord(name))
    (here / "fewer.csv").write_text("".join((here / "labels.csv").read_text().splitlines(True)[:-2]))
    wsimil.train(labels="fewer.csv", folds=2, epochs=1, name="c")
    metrics = wsimil.evaluate()
    page.goto((here / "work/report.html").as_uri())
    assert [table.locator("a").all_inner_texts() for table in page.locator("table.compared").all()] == [
        ["a", "b"]
    ] * 2 + [["c"]] * 2
    expect(page.locator("td.number").first).to_contain_text(f"{metrics['a']['classification']['auc']['mean']:.1f}")


def test_a_study_gets_a_page(here, page):
    write_cohort(here)
    Path("my.toml").write_text('baseline = "ABMIL"\n[train]\nepochs = 1\nfolds = 2\n[grid]\ncia = ["none", "random"]')
    page.goto((here / wsimil.study("my.toml").folder / "report.html").as_uri())
    assert page.locator("h2").all_inner_texts()[:2] == ["Results", "Differences"]
    assert [width_of(image) > 500 for image in page.locator("img").all()] == [True, True]
    page.get_by_role("link", name="CIA-MIL").first.click()
    expect(page.locator("#slides tbody tr")).to_have_count(24)


def test_the_contact_sheet_puts_suspicious_slides_first(here, page):
    for name in ("a", f"b#{ATTACK}", "c"):
        write_slide(here / f"slides/{name}.tif", tissue_image((2048, 2048), (256, 256, 1792, 1792)))
    write_slide(here / "slides/crumb.tif", tissue_image((2048, 2048), (256, 256, 768, 512)))
    write_slide(here / "slides/full.tif", tissue_image((1536, 1536)))
    write_slide(here / "slides/glass.tif", np.full((512, 512, 3), GLASS, np.uint8))
    (here / "slides/z.svs").touch()
    wsimil.tile()
    page.goto((here / "work/tiles/contact_sheet.html").as_uri())
    assert page.locator("strong").all_inner_texts() == ["z", "glass", "crumb", "full", "a", f"b#{ATTACK}", "c"]
    assert page.locator(".suspicious").count() == 4 and "empty file" in page.locator("figure").first.inner_text()
    assert [width_of(image) > 500 for image in page.locator("img").all()] == [True] * 6
    (here / "slides/z.svs").unlink()
    wsimil.tile(), page.reload()
    assert page.locator("strong").first.inner_text() == "glass"


def screen(page):
    expect(page.locator("canvas")).to_have_attribute("aria-busy", "false")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return np.asarray(Image.open(io.BytesIO(page.locator("canvas").screenshot())).convert("RGB"), int)


def test_the_viewer_shows_the_slide_with_its_scores_down_to_full_resolution(cohort, page):
    with wsimil.view(port=0) as viewer:
        page.goto(f"{viewer.url}#slide=s3")
        expect(page.locator("#verdict")).to_contain_text("Labelled tumor; predicted tumor")
        shown = screen(page)
        rows, columns = np.nonzero((shown[..., 0] > 150) & (shown[..., 2] < 70))
        x, y = np.percentile(columns, 25).round(), np.median(rows)  # in the left of the tumour's two tiles
        page.mouse.move(270 + x, y)
        scores = viewer.content.scores("s3", "run", "contribution", "tumor")
        value = scores["values"][list(zip(scores["xs"], scores["ys"], strict=True)).index((2048, 512))]
        expect(page.locator("#value")).to_have_text(f"Tile at x=2048, y=512: contribution {value:g}")

        page.select_option("#target", "normal")
        expect(page.locator("#ends")).to_contain_text("for normal")
        assert np.subtract(*screen(page)[int(y), int(x), [2, 0]]) > 80
        page.select_option("#score", "attention")
        expect(page.locator("#ends")).to_contain_text("attention")
        page.locator("#opacity").fill("0")
        assert (screen(page)[:-60].max(-1) < 20).any()
        page.uncheck("#outlines")
        bare = screen(page)
        assert not (bare[:-60].max(-1) < 20).any() and np.abs(bare[int(y), int(x)] - (95, 45, 132)).max() < 15

        for _ in range(3):
            page.mouse.dblclick(270 + x, y)
        expect(page.locator("canvas")).to_have_attribute("data-level", "0")
        assert np.abs(screen(page)[int(y), int(x)] - (95, 45, 132)).max() < 15
        page.select_option("#slide", "s2")
        expect(page.locator("#verdict")).to_contain_text("Labelled normal")
        assert (screen(page)[..., 2] > 100).mean() > 0.99


def test_the_server_answers_only_to_its_own_name_and_for_its_own_slides(cohort):
    write_slide(cohort / "slides/other.tif", tissue_image((512, 512)))
    with subprocess.Popen(
        [sys.executable, "-m", "wsimil", "view", "--port=0"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            address = process.stdout.readline().split()[1].removeprefix("http://").rstrip("/")

            def get(path, host=address):
                connection = http.client.HTTPConnection(address)
                connection.request("GET", path, headers={"Host": host})
                answer = connection.getresponse()
                return answer.status, answer.read()

            assert address.startswith("127.0.0.1:")
            assert [get("/", host)[0] for host in (address, "localhost:1", "example.org", "localhost.example.org")] == [
                200,
                200,
                403,
                403,
            ]
            refused = [
                "/slide?slide=other",
                "/slide?slide=../slides/s1.tif",
                "/../labels.csv",
                "/report.html",
                "/close",
            ]
            refused += [
                f"/picture?slide=s2&{where}&row=0" for where in ("level=99&column=0", "level=0&column=-1", "level=x")
            ]
            assert {get(path)[0] for path in refused} == {404}
            assert (
                "no such run" in json.loads(get("/scores?slide=s1&run=..&score=attention&target=tumor")[1])["problem"]
            )
            full = np.asarray(Image.open(io.BytesIO(get("/picture?slide=s2&level=0&column=1&row=1")[1])), int)
            drawn = tissue_image((1825, 1297), (256, 256, 1600, 1024), seed=2)
            assert np.abs(full - drawn[512:1024, 512:1024]).mean() < 3
            with pytest.raises(wsimil.WsimilError, match="another --port"):
                wsimil.view(port=int(address.split(":")[1]))
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0 and len(read_h5(cohort / "work/tiles/s2.h5", "coords")) == 15
