"""A real dask cluster, whose workers are processes with another working directory."""

import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import Client, LocalCluster

import wsimil
from tests.builders import add_slides, contents, write_cohort
from wsimil import WsimilError

FEATURES = "work/features/timm-test_resnet"
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(2, threads_per_worker=1, **ON_LOOPBACK) as cluster, Client(cluster, set_as_default=False) as own:
        yield own


def test_tiles_and_features_equal_a_local_run_though_a_worker_is_killed_in_mid_slide(client, here, tiny_encoder):
    add_slides(here, 8, 3072)
    (here / "slides/broken.svs").write_bytes(b"no slide")
    on_cluster = {"scheduler": client.scheduler.address}
    assert wsimil.tile(**on_cluster).failed.keys() == wsimil.tile(work="local").failed.keys() == {"broken"}
    wsimil.extract(**tiny_encoder, work="local")

    workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(wsimil.extract, **tiny_encoder, **on_cluster)
        while not kill_one_that_writes(workers):
            assert not running.done(), running.result()
            time.sleep(0.01)
        assert (running.result().done, running.result().failed) == (list("01234567"), {})
    assert contents(here / "work/features") == contents(here / "local/features")

    client.wait_for_workers(2)
    client.run(exec, COUNT_LOADS)
    for _ in range(2):
        wsimil.extract(**tiny_encoder, **on_cluster, dtype="float16", overwrite=True)
    assert max(client.run(eval, "__import__('sys').loads").values()) == 1


COUNT_LOADS = """
import sys
from wsimil.features import on_worker
sys.loads, on_worker.real_load = 0, on_worker._load
def counting(extraction, sys=sys, on_worker=on_worker):
    sys.loads += 1
    return on_worker.real_load(extraction)
on_worker._load = counting
"""


def kill_one_that_writes(workers):
    def writes(worker):
        return any(file.path.endswith(".part") for file in worker.open_files())

    for worker in filter(writes, workers):
        worker.suspend()
        if writes(worker):
            worker.send_signal(signal.SIGKILL)
            return True
        worker.resume()
    return False


def test_a_study_on_the_cluster_equals_a_local_one(client, here, monkeypatch):
    write_cohort(here)
    (here / "s.toml").write_text('[train]\nepochs = 2\nfolds = 2\n[grid]\nmodel = ["abmil", "dsmil", "mean"]')
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")  # the same rounding
    local = wsimil.study("s.toml", device="cpu")
    runs = contents(here / "work/runs")
    monkeypatch.setattr("wsimil.training.fit.Fitter.fit", None)
    monkeypatch.setattr("wsimil.evaluation.evaluator.removal_results", None)
    for where in ({"scheduler": client.scheduler.address}, {"workers": 2}):
        assert wsimil.study("s.toml", device="cpu", overwrite=True, **where) == local
        assert contents(here / "work/runs") == runs


def test_a_worker_that_cannot_start_ends_the_command(client, here, tiny_encoder):
    add_slides(here, 3, 512), wsimil.tile()
    with pytest.raises(WsimilError, match=r"A worker cannot start\. --device cuda:63 is not there"):
        wsimil.extract(**tiny_encoder, device="cuda:63", scheduler=client.scheduler.address)
    assert wsimil.extract(**tiny_encoder).done == list("012")


def test_no_scheduler_or_no_dask_gets_a_clear_error(here, monkeypatch):
    add_slides(here, 1, 512)
    monkeypatch.setattr("wsimil.workers.cluster._CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (*(f"tcp://127.0.0.1:{each.getsockname()[1]}" for each in (silent, closed)), "nope://127.0.0.1"):
            with pytest.raises(WsimilError, match=f"No dask scheduler answers at {address}"):
                wsimil.tile(scheduler=address)
    monkeypatch.delitem(sys.modules, "wsimil.workers.cluster"), monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(WsimilError, match=r"needs dask.*\[cluster\]"):
        wsimil.tile(scheduler="tcp://127.0.0.1:1")
