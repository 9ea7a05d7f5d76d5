"""Importing torch and its kin in less time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_stay_frozen = False


def never_collect_imports() -> None:
    """For a process of wsimil's own, which would spend most of a second on them at its exit.

    What it makes later must still be collected: HDF5 can crash at exit over an object that was left open.
    """
    global _stay_frozen
    _stay_frozen = True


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
        if not _stay_frozen:
            gc.unfreeze()  # which has put them all in the oldest generation
        gc.enable()
