import gc
import weakref

import pytest

from wsimil.importing import without_collections


class Loop:
    def __init__(self):
        self.itself = self


def test_the_callers_garbage_is_still_collected_even_after_a_failed_import():
    loop = weakref.ref(Loop())
    with pytest.raises(ImportError), without_collections():
        raise ImportError
    gc.collect()
    assert gc.isenabled() and loop() is None


def test_a_caller_who_manages_the_collector_is_left_alone():
    gc.disable()
    with without_collections():
        pass
    was_enabled = gc.isenabled()
    gc.enable()
    gc.freeze()
    with without_collections():
        pass
    frozen = gc.get_freeze_count()
    gc.unfreeze()
    assert frozen and not was_enabled
