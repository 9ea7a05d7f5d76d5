"""Kills, full disks, and other jobs."""

import contextlib
import fcntl
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import wsimil
from tests.builders import add_slides, contents, options_of, read_h5, run_cli, start, write_cohort
from wsimil import WsimilError
from wsimil.features.engine import Engine
from wsimil.store import jobs
from wsimil.training import checkpoint
from wsimil.training.fit import Fitter

FEATURES = "work/features/timm-test_resnet"


def test_after_sigkill_nothing_half_written_is_taken_or_left(here, tiny_encoder):
    add_slides(here, 12, 2560)
    wsimil.tile(), wsimil.tile(work="calm")
    with start("extract", *options_of(tiny_encoder)) as process:
        while not (any((here / FEATURES).glob("*.h5")) and any((here / FEATURES).glob(".*.part"))):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    kept = len(list((here / FEATURES).glob("*.h5")))
    assert any((here / FEATURES).glob(".job-*")) and len(wsimil.extract(**tiny_encoder).skipped) == kept < 12
    wsimil.extract(**tiny_encoder, work="calm")
    assert contents(here / "work") == contents(here / "calm")


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "options",
    [{"cia": "random"}, {"model": "mhim"}, {"model": "ibmil"}, {"model": "acmil"}, {"bag_size": 8}, {"finetune": True}],
    ids=str,
)
def test_training_goes_on_from_its_last_epoch_to_the_same_end(here, tiny_encoder, monkeypatch, options):
    if "finetune" in options:
        add_slides(here, 8, 512), wsimil.tile()
        rows = (f"{n},{n % 2},{('train', 'train', 'val', 'test')[n // 2]}\n" for n in range(8))
        (here / "labels.csv").write_text("slide_id,label,split\n" + "".join(rows))
        options = options | tiny_encoder | {"bag_size": 2, "batch_size": 4}
    else:
        write_cohort(here, split=True)
    options = options | {"epochs": 5, "lr": 1e-3, "device": "cpu"}
    calm = wsimil.train(**options, name="calm")

    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", True)
    train_epoch, begun = Fitter._train_epoch, []

    def dying(*arguments):
        begun.append(arguments[-1])
        if len(begun) % 3 == 0:
            raise Killed
        return train_epoch(*arguments)

    monkeypatch.setattr(Fitter, "_train_epoch", dying)
    for _ in range(6):
        with contextlib.suppress(Killed):
            resumed = wsimil.train(**options, name="resumed")
    assert begun[:7] == [0, 1, 2, 2, 3, 4, 4]
    assert contents(resumed.folder) == contents(calm.folder)


def test_a_checkpoint_of_other_settings_is_not_used(here, monkeypatch):
    write_cohort(here, split=True)
    calm = wsimil.train(epochs=3, name="calm", device="cpu")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(checkpoint.Checkpoint, "is_due", True)
        patch.setattr("wsimil.training.folds.write_model", lambda *_: 1 / 0)
        wsimil.train(epochs=3, lr=0.01, name="run", device="cpu")
    assert contents(wsimil.train(epochs=3, name="run", device="cpu").folder) == contents(calm.folder)


@pytest.mark.parametrize("command", ["tile", "extract", "train"])
def test_a_full_disk_stops_the_command_and_loses_nothing(here, tiny_encoder, command):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    add_slides(here, 3), write_cohort(here, split=True)
    words = {"tile": [], "extract": options_of(tiny_encoder), "train": ["--epochs=1", "--encoder=toy"]}[command]
    if command != "tile":
        wsimil.tile()
    before = set((here / "work").rglob("*.h5"))
    result = run_cli(command, *words, preexec_fn=small_files)
    assert result.returncode == 2 and result.stderr.count("Free some space") == 1
    assert "Traceback" not in result.stderr and "Exception" not in result.stderr
    assert set((here / "work").rglob("*.h5")) == before and not any((here / "work").rglob(".*.part"))
    assert run_cli(command, *words).returncode == 0


def test_two_jobs_share_the_slides(here, tiny_encoder):
    add_slides(here, 16, 2560)
    wsimil.tile()
    both = [start("extract", "--workers=1", *options_of(tiny_encoder)) for _ in range(2)]
    outputs = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert sum(int(output.split()[1]) for output in outputs) == 16
    assert len(list((here / FEATURES).iterdir())) == 16


def test_two_jobs_with_other_settings_never_mix(here):
    add_slides(here, 6)
    both = [start("tile", "--size", size) for size in (256, 128)]
    errors = [process.communicate()[1] for process in both]
    assert sorted(process.returncode for process in both) == [0, 2] and "one tiling" in "".join(errors)
    assert len({len(read_h5(path, "coords")) for path in (here / "work/tiles").glob("*.h5")}) == 1


def test_a_second_training_waits_for_the_first(here):
    write_cohort(here, split=True)
    with jobs.working_in(here / "work/runs/toy-abmil"):
        second = start("train", "--epochs=1")
        assert any("Another job" in line for line in second.stderr)
        assert not any((here / "work/runs").rglob("*.csv"))
    second.communicate()
    assert second.returncode == 0


def test_the_lease_of_a_job_that_died_elsewhere_runs_out(here, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 1)
    monkeypatch.setattr(fcntl, "flock", None)  # as on a file system without locks
    add_slides(here, 2, 512)
    program = (
        "import os, socket, pathlib; socket.gethostname = lambda: 'elsewhere'\n"
        "from wsimil.store import jobs; jobs.LEASE_SECONDS = 1\n"
        "with jobs.working_in(pathlib.Path('work/tiles')), jobs.slide_lease(pathlib.Path('work/tiles'), '0'):\n"
        "    os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert all("elsewhere" in path.read_text() for path in (here / "work/tiles").iterdir())
    assert wsimil.tile().done == ["0", "1"] and not any((here / "work/tiles").glob(".*"))


def test_a_gpu_that_runs_out_of_memory_gets_smaller_batches(here, tiny_encoder, monkeypatch, caplog):
    add_slides(here, 2)
    wsimil.tile()
    options = tiny_encoder | {"batch_size": 16, "precision": "fp32", "overwrite": True}
    wsimil.extract(**options)
    expected, run_part, room = read_h5(here / FEATURES / "0.h5", "features"), Engine._run_part, 5

    def cramped(self, model, precision, tiles, reduction):
        if len(tiles) > room:
            raise torch.OutOfMemoryError
        return run_part(self, model, precision, tiles, reduction)

    monkeypatch.setattr(Engine, "_run_part", cramped)
    assert wsimil.extract(**options).tiles == 50 and "cut to 4 tiles" in caplog.text
    assert np.allclose(read_h5(here / FEATURES / "0.h5", "features"), expected, atol=1e-5)
    room = 0
    with pytest.raises(WsimilError, match=r"out of memory.*--device"):
        wsimil.extract(**options)


def test_training_out_of_memory_names_the_ways_out(here, monkeypatch):
    def too_large(*_):
        raise torch.OutOfMemoryError

    write_cohort(here)
    monkeypatch.setattr(Fitter, "_train_epoch", too_large)
    with pytest.raises(WsimilError, match=r"out of memory.*--device.*--bag-size"):
        wsimil.train(workers=1)
