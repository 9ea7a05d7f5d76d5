"""Workers on a dask.distributed cluster. They need this wsimil, and the same files under the same paths."""

import logging
import math
import os
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from importlib.metadata import version
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from distributed import Client, KilledWorker, get_worker

from wsimil.errors import WsimilError, first_line, portable
from wsimil.resources import limit_own_share
from wsimil.workers.contract import Workers, WorkersError
from wsimil.workers.tls import isolate_tls_errors

log = logging.getLogger(__name__)

isolate_tls_errors()  # on import, since that is all that the scheduler does with this module

_CONNECT_SECONDS = 4
_MOST_AT_ONCE = 256  # each holds a lease here, which is an open file
_INSTALL = "Install the same wsimil and dask for the scheduler and every worker."


class Cluster(Workers):
    """`folder` must exist. With `one_each`, a worker gets one task at a time, which has all of its threads."""

    at_once = _MOST_AT_ONCE

    def __init__(self, address: str, folder: Path, one_each: bool = False) -> None:
        self._address, self._folder, self._one_each = address, folder.absolute(), one_each
        self._running: set[Any] = set()
        self._queueing = threading.Lock()
        self._client = _connected(address)
        if not self._client.nthreads():
            log.warning("The scheduler at %s has no workers yet. Waiting for them.", address)

    def call[T](self, task: Callable[[], T]) -> T:
        # As bytes, so that nothing but a worker that runs it has to import torch.
        arguments = pickle.dumps(task), version("wsimil"), self._folder, self._one_each
        try:
            with self._queueing:
                while len(self._running) >= self._room():
                    time.sleep(0.1)
                future = self._client.submit(_on_worker, *arguments, pure=False)
                self._running.add(future)
            try:
                result, error, warnings = future.result()
            finally:
                self._running.remove(future)
        except KilledWorker as killed:
            raise WsimilError("Each worker that tried it died. Give the workers more memory.") from killed
        except (ImportError, pickle.UnpicklingError) as failure:
            raise WorkersError(f"The cluster cannot run wsimil ({first_line(failure)}). {_INSTALL}") from failure
        except (Exception, CancelledError) as failure:  # the task's own errors come as values, so this one is dask's
            if self._client.status == "running" and isinstance(failure, RuntimeError):
                raise WorkersError(f"The scheduler cannot load wsimil ({first_line(failure)}). {_INSTALL}") from failure
            raise WorkersError(
                f"The scheduler at {self._address} was lost. Run the same command again: finished work is kept."
            ) from failure
        for record in warnings:
            logging.getLogger(record.name).handle(record)
        if error:
            raise error
        return result

    def _room(self) -> float:
        # dask would give a worker a task for each of its threads, and leave the workers that come later with none.
        return max(len(self._client.nthreads()), 1) if self._one_each else math.inf

    def close(self) -> None:
        self._client.close(timeout=_CONNECT_SECONDS)


def _connected(address: str) -> Client:
    # In a thread, since dask's timeout leaves out its handshake, which a port such as the dashboard's never answers.
    outcome: Future[Client] = Future()

    def connect() -> None:
        try:
            outcome.set_result(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="wsimil"))
        except Exception as error:  # raised again below
            outcome.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return outcome.result(_CONNECT_SECONDS + 1)
    except Exception as error:  # whatever is at a wrong address may answer anything
        cause = first_line(error) if outcome.done() else "the port is open, but silent"
        raise WorkersError(
            f"No dask scheduler answers at {address} ({cause}). "
            "Give --scheduler the address that it printed, as in tcp://HOST:8786."
        ) from error


_warnings: SimpleQueue[logging.LogRecord] = SimpleQueue()
_collector = QueueHandler(_warnings)
_collector.setLevel(logging.WARNING)
_importing, _alone = threading.Lock(), threading.Lock()


def _on_worker(pickled: bytes, wanted: str, folder: Path, alone: bool) -> tuple[Any, Any, list[logging.LogRecord]]:
    logging.getLogger("wsimil").addHandler(_collector)
    result = error = None
    try:
        worker = get_worker()
        name = f"The worker {worker.address}"
        if version("wsimil") != wanted:
            raise WorkersError(f"{name} has wsimil {version('wsimil')}, not {wanted}. {_INSTALL}")
        if not os.access(folder, os.W_OK):
            raise WorkersError(f"{name} cannot write to {folder}. Give --work a folder that all machines share.")
        limit_own_share(worker.state.nthreads, worker.memory_manager.memory_limit)
        with _importing:
            task = pickle.loads(pickled)
        if alone:
            with _alone:
                result = task()
        else:
            result = task()
    except Exception as failure:  # raised again in the caller
        log.debug("On a worker:", exc_info=True)
        error = portable(failure)
    with _importing:
        return result, error, [_warnings.get() for _ in range(_warnings.qsize())]
