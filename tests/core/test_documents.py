"""YAML as people save it, and files that would be misread or would blow up."""

import numpy as np
import pytest

from lyapswitch.core import documents, yaml_files
from lyapswitch.core.errors import InputError

TEXT = "on: 1e-3\nθ: [no, 0.10, 010, ~]\n2: {y: null}\n"


def read(tmp_path, content):
    path = tmp_path / "my file (1).yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return yaml_files.read(path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "  # note\n\n"),
        f"---\n{TEXT}...",
    ],
)
def test_every_scalar_stays_the_text_that_was_written(tmp_path, content):
    assert read(tmp_path, content).plain() == {"on": "1e-3", "θ": ["no", "0.10", "010", "~"], "2": {"y": "null"}}


def test_aliases_and_merges(tmp_path):
    document = read(tmp_path, "a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}\nc: *base")
    assert document.plain() == {"a": {"x": "1", "y": "2"}, "b": {"x": "1", "y": "3"}, "c": {"x": "1", "y": "2"}}


def test_python_values_mean_their_shortest_decimal():
    data = {"a": np.array([[0.1, 2]]), 3: (1e-20, None)}
    assert documents.wrap(data, "test").plain() == {"a": [["0.1", "2.0"]], "3": ["1e-20", None]}
    with pytest.raises(InputError, match="too large"):
        documents.wrap([10**5000], "test")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3, a: 'a' is given twice"),
        ("a:\n\tb: 1", "line 2: not valid YAML"),
        ("a: 1\n---\na: 2", "line 2: not valid YAML"),
        ("a: 1\nb: ! x > 0", "line 2: '!' is a YAML tag"),
        ("a: !!python/object/apply:os.getcwd []", "is a YAML tag"),
        ("a: é".encode("latin-1"), "save it as UTF-8"),
        ("{a: 0,5}", "decimal comma"),
        ("{a:1}", "space after the colon"),
        ("{a: max(x, y))}", "put quotes round"),
        ("", "found nothing"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=r"my file \(1\)\.yaml") as caught:
        read(tmp_path, content).mapping()
    assert message in str(caught.value)


BOMBS = {
    "size": "a: " + "x" * documents.MAX_BYTES,
    "nesting": "[" * 500,
    "aliases": "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(12)),
    "repeated rows": f"a: &a [{'1, ' * 3}{'1' * 50_000}, {'1, ' * 99}]\nb: [{'*a, ' * 2000}]",
    "cycle": "a: &a [*a]",
    "repeated text": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]",
}


@pytest.mark.parametrize("name", BOMBS)
def test_limits(tmp_path, name):
    with pytest.raises(InputError, match="the limit of"):
        read(tmp_path, BOMBS[name])


def test_a_long_key_is_not_copied_into_each_of_its_values():
    (child,) = documents.wrap({"k" * 100_000: [1]}, "test").mapping().values()
    assert len(child.items()[0].key) < 100
