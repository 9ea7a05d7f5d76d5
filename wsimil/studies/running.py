"""Training a study's runs side by side, on this machine's GPUs or cores or on a cluster."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from wsimil.cohort.split_files import means_camelyon16
from wsimil.devices import use_cores
from wsimil.evaluation.evaluator import Evaluator
from wsimil.resources import cache_bytes, worker_count
from wsimil.settings import DEFAULT_LABELS
from wsimil.store.runs import finished_folds_of
from wsimil.store.work import Work
from wsimil.studies.file import Options
from wsimil.training.parallel import Load, training_processes
from wsimil.training.stage import TrainedRun, train
from wsimil.workers.connect import connect
from wsimil.workers.contract import Workers

log = logging.getLogger(__name__)

_PATHS = ("work", "labels", "splits", "weights", "slides")


def train_runs(
    runs: Sequence[tuple[Options, TrainedRun]], perturb: bool, workers: int | None, scheduler: str | None
) -> None:
    """Each comes with the arguments of `train`, and with what a dry run of them found."""
    pending = [options for options, planned in runs if planned.trained]
    if scheduler and pending:
        with connect(scheduler, Path(pending[0]["work"]), one_each=True) as cluster:
            _train_elsewhere(cluster, pending, perturb)
    elif pending and (processes := _processes(runs, workers)):
        shares = [cache_bytes(options.get("cache_gb")) / processes.at_once / 1e9 for options in pending]
        with processes:
            _train_elsewhere(processes, [o | {"cache_gb": gb} for o, gb in zip(pending, shares, strict=True)], perturb)
    else:
        for number, options in enumerate(pending, 1):
            log.info("Run %d of %d: %s", number, len(pending), options["name"])
            train(**options, workers=workers)


def _processes(runs: Sequence[tuple[Options, TrainedRun]], workers: int | None) -> Workers | None:
    """None if there is more to gain from training each run's folds side by side."""
    by_fold = [planned.loads for _, planned in runs]
    if len(runs) < min(max(map(len, by_fold)), worker_count(workers)):
        return None
    return training_processes(list(map(Load.of_all, by_fold)), runs[0][0]["device"], workers)


def _train_elsewhere(workers: Workers, runs: Sequence[Options], perturb: bool) -> None:
    tasks = [partial(_train_on_worker, _absolute(options), perturb) for options in runs]
    for number, name in enumerate(workers.each(tasks), 1):
        log.info("Trained %d of %d runs: %s", number, len(runs), name)


def _absolute(options: Options) -> Options:
    """A cluster's workers have other working directories."""
    options = {"labels": DEFAULT_LABELS} | options
    is_official = means_camelyon16(Path(options.get("splits") or ""))
    places = [key for key in _PATHS if options.get(key) and not (key == "splits" and is_official)]
    return options | {key: Path(options[key]).absolute() for key in places}


def _train_on_worker(options: Options, perturb: bool) -> str:
    use_cores(worker_count(None))  # dask starts its workers with one, and extraction leaves them so
    work = Work(options["work"])
    run = work.run(train(**options, workers=1).name)
    if perturb:  # the curves are stored, and are most of what evaluation costs
        Evaluator(work, perturb, device=options["device"]).measure(run, finished_folds_of(run))
    return run.path.name
