"""Certificates that have been saved, opened and checked."""

import json

import pytest

import lyapswitch as ls
from small_models import certify


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(certificate, **changes):
        (tmp_path / "certificate.json").write_text(json.dumps(json.loads(certificate.to_json()) | changes))
        return ls.Certificate.load(tmp_path)

    return reloaded


@pytest.fixture
def proved(reloaded):
    def proved(problem, **settings):
        result = certify(problem, **settings)
        assert result.verdict == "certified", result.summary()
        certificate = reloaded(result.certificate)
        assert certificate.to_json() == result.certificate.to_json()
        assert certificate.check(workers=0).verdict == "certified"
        return certificate

    return proved
