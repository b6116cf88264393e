"""What the user is told when dReal's interpreter does not serve."""

import sys

import pytest

import lyapswitch as ls
from lyapswitch.backends import dreal


@pytest.mark.parametrize(
    ("named", "script", "cause"),
    [
        ("", None, r"No module named 'dreal'\); LYAPSWITCH_DREAL_PYTHON is not set"),
        (sys.executable, None, r"No module named 'dreal'\); LYAPSWITCH_DREAL_PYTHON names"),
        ("{}/missing", None, "No such file.*missing"),
        ("{}", None, "Permission denied"),
        ("{}/python", "exit 1", "ended with no answer"),
        ("{}/python", "sleep 60", "no answer in 0.2 s"),
    ],
)
def test_the_error_has_the_cause_and_the_fix(named, script, cause, tmp_path, monkeypatch):
    if script:
        (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "python").chmod(0o755)
    if script == "sleep 60":
        monkeypatch.setattr(dreal, "START_SECONDS", 0.2)
    (tmp_path / "dreal.py").touch()  # a package of our own interpreter, which dReal's must not see
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv(dreal.INTERPRETER, named.format(tmp_path))
    dreal._server.close()
    with pytest.raises(ls.InputError, match=rf"{cause}.*IBEX.*set LYAPSWITCH_DREAL_PYTHON=DIR/bin/python"):
        ls.certify(ls.load("pendulum"), verifier="dreal", workers=0)
    assert dreal._server._link is None
