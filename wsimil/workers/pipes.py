"""A child process that runs one of wsimil's modules, and exchanges pickles with its parent over pipes.

Unlike multiprocessing's, it does not run the user's script again, opens no socket, and learns of its parent's death.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, cast

log = logging.getLogger(__name__)


class Child:
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        """`arguments` are Python's, as in -m MODULE."""
        # It looks for modules where this process does, and so runs this very wsimil.
        self._process = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), **environment},
        )
        self.requests, self.replies = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)

    def kill(self) -> None:
        """Any thread may call it. Whoever waits for a reply then meets the end of the pipe."""
        self._process.kill()

    def stop(self) -> str:
        """Returns how it ended."""
        self.kill()
        for pipe in (self.requests, self.replies):
            with suppress(OSError):
                pipe.close()
        code = self._process.wait()
        return str(signal.strsignal(-code)) if code < 0 else f"exit status {code}"


def pipes_to_parent() -> tuple[IO[bytes], IO[bytes]]:
    """In the child: its requests, and where its replies go."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the replies
    return sys.stdin.buffer, replies


def send(pipe: IO[bytes], message: object) -> None:
    """One write, so that several threads' messages do not mix."""
    pipe.write(pickle.dumps(message))
    pipe.flush()


def messages(pipe: IO[bytes]) -> Iterator[Any]:
    """Until the other side ends, be it in the middle of one."""
    with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
