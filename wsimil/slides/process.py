"""The processes that run `formats/server.py`. They are kept between slides, since one takes 0.1 s to start."""

import atexit
import os
import threading
from contextlib import suppress
from typing import Any

from wsimil import limits
from wsimil.workers.pipes import Child, messages, send

ARGUMENTS = ["-m", "wsimil.slides.formats.server"]

_idle: list[ReaderProcess] = []


class ReaderDiedError(Exception):
    """The text says how: it completes `The reader ...`."""


class ReaderProcess:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._child = Child(ARGUMENTS, {"OMP_NUM_THREADS": "1"})

    @staticmethod
    def take() -> ReaderProcess:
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
        return not self._child.replies.closed

    def call(self, method: str, *arguments: object) -> Any:
        hung = threading.Event()

        def give_up() -> None:
            hung.set()
            self._child.kill()

        watchdog = threading.Timer(limits.READER_SECONDS, give_up)
        watchdog.daemon = True
        try:
            watchdog.start()
            send(self._child.requests, (method, arguments))
            reply = next(messages(self._child.replies))
        except (StopIteration, OSError, ValueError) as error:
            cause = self.stop()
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

    def stop(self) -> str:
        return self._child.stop()


@atexit.register
def stop_idle_readers() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):  # a forked copy must not talk on its parent's pipes
    os.register_at_fork(after_in_child=_idle.clear)
