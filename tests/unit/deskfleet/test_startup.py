import gc
import weakref

import pytest

from deskfleet.startup import lasting_imports


class Cycle:
    def __init__(self):
        self.itself = self


def test_the_collector_skips_what_was_imported_and_works_again_even_after_a_failure(request):
    request.addfinalizer(gc.unfreeze)
    with pytest.raises(ImportError), lasting_imports():
        assert not gc.isenabled()
        early = weakref.ref(Cycle())
        raise ImportError
    late = weakref.ref(Cycle())
    assert gc.isenabled()
    gc.collect()
    assert early() is not None
    assert late() is None
