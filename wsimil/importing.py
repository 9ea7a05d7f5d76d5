"""Importing torch and its kin in less time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """They make a million objects and free none, which the garbage collector would go through again and again."""
    if not gc.isenabled() or gc.get_freeze_count():  # the caller manages the collector
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which has put them all in the oldest generation
        gc.enable()
