import os

import psutil
import pytest

from wsimil import cgroups, resources
from wsimil.training import parallel
from wsimil.training.parallel import Load, training_processes

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores and 500 GB. Call it with /proc/self/cgroup's text and the groups' files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 500 * GB}))
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path), monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "own")
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)

    def limit(own, files):
        for name, text in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return limit


def test_without_limits_the_machine_counts(machine):
    assert (resources.worker_count(None), resources.free_memory()) == (64, 500 * GB)
    machine("0::/user", {"user/cpu.max": "max 100000", "user/memory.max": "max"})
    assert (resources.worker_count(None), resources.free_memory()) == (64, 500 * GB)


def test_a_job_above_the_process_limits_it(machine):
    job = {"cpu.max": "250000 100000", "memory.max": 16 * GB, "memory.stat": f"anon {2 * GB}\nfile {13 * GB}"}
    machine("0::/job/step/task", {f"job/{name}": text for name, text in job.items()} | {"job/step/cpu.max": "max 1"})
    assert (resources.worker_count(None), resources.cache_bytes(None)) == (3, 7 * GB)
    assert resources.worker_count(8) == 8


def test_version_1_in_a_container_that_sees_only_its_own_group(machine):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": 400000, "cpu,cpuacct/cpu.cfs_period_us": 100000}
    files |= {"memory/memory.limit_in_bytes": 8 * GB, "memory/memory.stat": f"cache 5\ntotal_rss {GB}"}
    machine("4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/", files)
    assert (resources.worker_count(None), resources.free_memory()) == (4, 7 * GB)


def test_slurm_is_taken_at_its_word(machine, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "12")
    assert resources.worker_count(None) == 12
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6"), monkeypatch.setenv("SLURM_MEM_PER_CPU", "4096")
    assert resources.worker_count(None) == 6
    assert resources.free_memory() + psutil.Process().memory_info().rss == pytest.approx(24 * 2**30, rel=0.01)


@pytest.mark.parametrize(
    ("cores", "folds", "load", "processes"),
    [
        (64, 5, Load(10**6, 10**8, 10_000), 5),
        (2, 5, Load(10**6, 10**8, 10_000), 3),
        (2, 10, Load(10**6, 10**8, 10_000), 2),
        (2, 5, Load(10**4, 10**8, 10_000), None),  # two cores share such a step well
        (64, 5, Load(10**4, 10**8, 10_000), 5),
        (1, 5, Load(10**6, 10**8, 10_000), None),
        (64, 1, Load(10**6, 10**8, 10_000), None),
        (64, 5, Load(100, 10**4, 100), None),  # over before a process has started
        (64, 5, Load(10**6, 10**8, 0), None),  # fine-tuning
        (64, 50, Load(10**6, 10**8, 10**6), 3),  # 81 GB each, in half of 500
    ],
)
def test_how_many_folds_go_side_by_side(machine, monkeypatch, cores, folds, load, processes):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", str(cores))
    assert getattr(training_processes([load] * folds, "cpu", None), "at_once", None) == processes


def test_each_visible_gpu_gets_one_process(machine, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6,GPU-a1")
    assert parallel.every_gpu("auto") == ["4", "6", "GPU-a1"]
    counts = [training_processes([Load(1, 1, 1)] * 5, device, None) for device in ("cuda", "cuda:1")]
    assert (counts[0].at_once, counts[1]) == (3, None)
