"""The processes that run `formats/server.py`. They are kept between slides, since one takes 0.1 s to start."""

import atexit
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any, cast

from wsimil import limits

log = logging.getLogger(__name__)

COMMAND = [sys.executable, "-P", "-m", "wsimil.slides.formats.server"]

_idle: list["ReaderProcess"] = []


class ReaderDiedError(Exception):
    """The text says how: it completes `The reader ...`."""


class ReaderProcess:
    """For one thread at a time."""

    def __init__(self) -> None:
        # It looks for modules where this process does, and so runs this very wsimil.
        self._process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OMP_NUM_THREADS": "1"},
        )
        self._requests, self._replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    @staticmethod
    def take() -> "ReaderProcess":
        try:
            return _idle.pop()
        except IndexError:
            return ReaderProcess()

    def give_back(self) -> None:
        with suppress(ReaderDiedError):
            self.call("close")
            _idle.append(self)

    @property
    def is_alive(self) -> bool:
        return not self._replies.closed

    def call(self, method: str, *arguments: object) -> Any:
        hung = threading.Event()

        def give_up() -> None:
            hung.set()
            self._process.kill()

        watchdog = threading.Timer(limits.READER_SECONDS, give_up)
        watchdog.daemon = True
        try:
            watchdog.start()
            pickle.dump((method, arguments), self._requests)
            self._requests.flush()
            reply = pickle.load(self._replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            code = self.stop()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            how = f"gave no answer in {limits.READER_SECONDS:g} s" if hung.is_set() else f"crashed ({cause})"
            raise ReaderDiedError(how) from error
        except BaseException:
            self.stop()  # interrupted: the next caller would get this call's answer
            raise
        finally:
            watchdog.cancel()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def stop(self) -> int:
        self._process.kill()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        return self._process.wait()


@atexit.register
def stop_idle_readers() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):  # a forked copy must not talk on its parent's pipes
    os.register_at_fork(after_in_child=_idle.clear)
