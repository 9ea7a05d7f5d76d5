"""Shards, and workers on this machine."""

import logging
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest

import wsimil
from tests.builders import add_slides, attributes, contents, options_of, read_h5, start, write_cohort
from wsimil import WsimilError
from wsimil.errors import require
from wsimil.shards import Shard
from wsimil.workers.processes import Processes


def test_every_slide_is_in_one_shard_and_they_are_about_even():
    names = [f"TCGA-{number}" for number in range(3000)]
    for count in (1, 3, 8):
        shards = [[name for name in names if name in Shard.parse(f"{n + 1}/{count}")] for n in range(count)]
        assert sorted(sum(shards, [])) == sorted(names)  # noqa: RUF017
        assert all(abs(len(shard) * count / 3000 - 1) < 0.15 for shard in shards)


@pytest.mark.parametrize("text", ["0/3", "4/3", "1", "1/0", "a/b", "-1/3", "1/3/5", ""])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(WsimilError, match="I from 1 to N"):
        Shard.parse(text)


def test_three_shards_at_once_do_each_slide_once(here, tiny_encoder):
    add_slides(here, 12, 512)
    for words in (["tile"], ["extract", "--overwrite", *options_of(tiny_encoder)]):
        jobs = [start(*words, f"--shard={number}/3") for number in (1, 2, 3)]
        done = [int(job.communicate()[0].split()[1]) for job in jobs]
        assert done == [sum(str(slide) in Shard(number, 3) for slide in range(12)) for number in (1, 2, 3)]
    wsimil.tile(work="whole"), wsimil.extract(work="whole", **tiny_encoder)
    assert contents(here / "work") == contents(here / "whole")
    assert "12 slides" in (here / "work/tiles/contact_sheet.html").read_text()


def test_a_shard_can_be_extracted_before_the_others_are_tiled(here, tiny_encoder):
    add_slides(here, 6, 512)
    done = []
    for shard in ("1/2", "2/2"):
        tiled = wsimil.tile(shard=shard).done
        assert wsimil.extract(shard=shard, **tiny_encoder).done == tiled
        done += tiled
    assert sorted(done) == list("012345")


def test_results_errors_and_warnings_come_back_and_a_dead_worker_is_replaced(caplog):
    with Processes(["3", "5"], 1) as workers:
        seen = [partial(subprocess.getoutput, "sleep 0.3; echo $CUDA_VISIBLE_DEVICES")] * 2
        assert sorted(workers.each(seen)) == ["3", "5"]
        workers.call(partial(logging.getLogger("wsimil.test").warning, "from %s", "afar"))
        assert "from afar" in caplog.text
        with pytest.raises(WsimilError, match=r"^no$"):
            workers.call(partial(require, False, "no"))
        with pytest.raises(WsimilError, match=r"died \(exit status 7\)"):
            workers.call(partial(os._exit, 7))
        survivor = workers.call(os.getpid)
    assert not psutil.pid_exists(survivor)


def test_workers_end_with_a_killed_parent():
    program = (
        "import os, time, functools; from wsimil.workers.processes import Processes\n"
        "workers = Processes([''], 1); print(workers.call(os.getpid), flush=True)\n"
        "workers.call(functools.partial(time.sleep, 100))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        time.sleep(0.2)
        parent.kill()
    for _ in range(200):
        try:
            if worker.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.05)
    pytest.fail("the worker lives on")


def test_a_process_for_each_gpu_gives_the_features_of_one(here, tiny_encoder, monkeypatch):
    add_slides(here, 6, 768)
    wsimil.tile()
    (here / "slides/5.tif").unlink()
    wsimil.extract(**tiny_encoder, device="cpu")
    alone = contents(here / "work")
    monkeypatch.setattr("wsimil.features.stage.every_gpu", lambda _: ["0", "1"])
    monkeypatch.setattr("wsimil.features.stage.Extractor", None)  # so that only the workers can do it
    report = wsimil.extract(**tiny_encoder, device="cpu", workers=2, overwrite=True)
    assert (report.done, report.tiles) == (list("01234"), 45) and "no longer there" in report.failed["5"]
    assert contents(here / "work") == alone
    assert attributes(here / "work/features/timm-test_resnet/0.h5")["workers"] == 1


def test_folds_side_by_side_equal_folds_in_turn(here, caplog, monkeypatch):
    write_cohort(here)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")  # the same rounding
    options = {"folds": 3, "epochs": 3, "cia": "random", "device": "cpu"}
    in_turn = wsimil.train(**options, name="in-turn")
    monkeypatch.setattr("wsimil.training.fit.Fitter.fit", None)
    with caplog.at_level("INFO", "wsimil"):
        together = wsimil.train(**options, name="together", workers=2)
    assert contents(together.folder) == contents(in_turn.folder) and caplog.text.count("kept epoch") == 3
    first, second = (read_h5(together.folder / f"repeat_0/fold_{n}/model.h5", "history/val_loss") for n in (0, 1))
    assert not np.array_equal(first, second)
