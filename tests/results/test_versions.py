import json

import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.results.reading import read_json

MIGRATIONS = {1: lambda old: old | {"b": old["a"] + 1}, 2: lambda old: old | {"c": 2 * old["b"]}}


def opened(tmp_path, version, **content):
    (tmp_path / "thing.json").write_text(
        json.dumps({"format": "lyapswitch thing", "format_version": version} | content)
    )
    return read_json(tmp_path, "thing", 3, 1000, MIGRATIONS)


@pytest.mark.parametrize(("version", "content"), [(1, {}), (2, {"b": 2}), (3, {"b": 2, "c": 4})])
def test_a_document_takes_each_step_from_its_own_version_on(tmp_path, version, content):
    today = {"format": "lyapswitch thing", "format_version": 3, "a": 1, "b": 2, "c": 4}
    assert opened(tmp_path, version, a=1, **content) == today


@pytest.mark.parametrize(
    ("version", "message"),
    [(4, "version 4.*upgrade"), (1, "not valid at"), *((odd, "whole number") for odd in (0, True, "1", 1.5, None))],
)
def test_a_newer_or_malformed_document_is_refused(tmp_path, version, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, version)
