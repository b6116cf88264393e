import sys

import pytest

import lyapswitch as ls
from lyapswitch.core.errors import InputError


def test_without_dreal_the_error_says_what_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "dreal", None)
    monkeypatch.delitem(sys.modules, "lyapswitch.backends.dreal", raising=False)
    with pytest.raises(InputError, match=r"does not import here.*IBEX.*github.com/dreal/dreal4"):
        ls.certify(ls.load("pendulum"), verifier="dreal", workers=0)
