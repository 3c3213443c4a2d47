import gc
from unittest import mock

import pytest

from rlsweep import importing


@pytest.mark.parametrize("ours", [False, True])
def test_only_a_process_of_our_own_freezes_its_objects(monkeypatch, ours):
    monkeypatch.setattr(importing, "_process_is_ours", False)
    monkeypatch.setattr(gc, "freeze", freeze := mock.Mock())
    if ours:
        importing.own_process()
    with importing.uncollected():
        assert not gc.isenabled()
    assert gc.isenabled() and freeze.called == ours


def test_a_collector_that_the_user_turned_off_stays_off(request):
    request.addfinalizer(gc.enable)
    gc.disable()
    with importing.uncollected():
        pass
    assert not gc.isenabled()
