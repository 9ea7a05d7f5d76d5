"""A worker process. It runs each of its parent's tasks in a thread, and ends when its parent does."""

import logging
import os
import pickle
import threading
from functools import partial
from logging.handlers import QueueHandler
from types import SimpleNamespace
from typing import IO, Any, cast

from wsimil.errors import portable
from wsimil.importing import without_collections
from wsimil.resources import limit_own_share
from wsimil.workers.pipes import messages, pipes_to_parent, send

log = logging.getLogger("wsimil")


def serve() -> None:
    requests, replies = pipes_to_parent()
    log.addHandler(QueueHandler(cast(Any, SimpleNamespace(put_nowait=partial(send, replies)))))
    limit_own_share(int(os.environ["OMP_NUM_THREADS"]))
    importing = threading.Lock()
    for number, task, log_level in messages(requests):
        log.setLevel(log_level)
        threading.Thread(target=_run, args=(number, task, replies, importing)).start()
    os._exit(0)  # without waiting for the threads: another job may be about to take their work over


def _run(number: int, pickled: bytes, replies: IO[bytes], importing: threading.Lock) -> None:
    try:
        # Unpickling imports torch, whose circular imports do not bear two threads at once.
        with importing, without_collections():
            task = pickle.loads(pickled)
        send(replies, (number, task(), None))
    except Exception as error:  # raised again in the parent
        log.debug("In a worker process:", exc_info=True)
        send(replies, (number, None, portable(error)))


if __name__ == "__main__":
    serve()
