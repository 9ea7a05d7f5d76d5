"""Workers on this machine: a process for each GPU, or for each share of the cores."""

import logging
import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from itertools import count
from typing import Any

from wsimil.errors import WsimilError
from wsimil.workers.contract import Workers
from wsimil.workers.pipes import Child, messages, send


class Processes(Workers):
    """One for each of `gpus`, which is all that it sees; an empty name hides them all. They start on demand."""

    def __init__(self, gpus: Sequence[str], cores_each: int, tasks_each: int = 1) -> None:
        self.at_once = len(gpus) * tasks_each
        self._settings = [{"CUDA_VISIBLE_DEVICES": gpu, "OMP_NUM_THREADS": str(cores_each)} for gpu in gpus]
        self._started: dict[int, _Process] = {}
        self._choosing, self._is_closed = threading.Lock(), False

    def call[T](self, task: Callable[[], T]) -> T:
        pickled = pickle.dumps(task)
        with self._choosing:
            if self._is_closed:
                raise CancelledError
            living = self._started = {key: process for key, process in self._started.items() if not process.ending}
            idlest = min(range(len(self._settings)), key=lambda key: len(living[key].waiting) if key in living else 0)
            if idlest not in living:
                living[idlest] = _Process(self._settings[idlest])
            process = living[idlest]
            number, outcome = process.expect()
        process.ask(number, pickled)
        return outcome.result()

    def close(self) -> None:
        with self._choosing:
            self._is_closed = True
        for process in self._started.values():
            process.close()


class _Process:
    def __init__(self, environment: dict[str, str]) -> None:
        self._child, self._numbers = Child(["-m", "wsimil.workers.server"], environment), count()
        self.waiting: dict[int, Future[Any]] = {}
        self.ending = ""  # how it died
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def expect(self) -> tuple[int, Future[Any]]:
        number = next(self._numbers)
        return number, self.waiting.setdefault(number, Future())

    def ask(self, number: int, task: bytes) -> None:
        with suppress(OSError, ValueError):  # it has died, which the listener reports
            send(self._child.requests, (number, task, logging.getLogger("wsimil").getEffectiveLevel()))
        if self.ending:
            self._fail_the_rest()

    def close(self) -> None:
        self._child.kill()
        self._listener.join()

    def _listen(self) -> None:
        for message in messages(self._child.replies):
            if isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).handle(message)
            else:
                number, result, error = message
                outcome = self.waiting.pop(number)
                outcome.set_exception(error) if error else outcome.set_result(result)
        self.ending = self._child.stop()
        self._fail_the_rest()

    def _fail_the_rest(self) -> None:
        fix = "If memory ran out, lower --workers. Run the same command again: finished work is kept."
        with suppress(KeyError):
            while True:
                self.waiting.popitem()[1].set_exception(WsimilError(f"A worker process died ({self.ending}). {fix}"))
